"""A tree of plain values as JSON holds it, and the way back."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from typing import Any

from glowcfg.schema.node import key_text, typed_as_word

#: The paths of the `keys` and of the `values` that JSON can only hold as text, such as `1` and `inf`.
NotText = Mapping[str, Sequence[Sequence[str]]]


def as_stored(value: Any) -> Any:
    if isinstance(value, dict):
        return {key_text(key): as_stored(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [as_stored(item) for item in value]
    is_plain = isinstance(value, str | int | None) or (isinstance(value, float) and isfinite(value))
    return value if is_plain else str(value)


def not_text_in(tree: object) -> dict[str, list[list[str]]]:
    paths: dict[str, list[list[str]]] = {}
    for kind, path in _lost_types(tree, []):
        paths.setdefault(kind, []).append(path)
    return paths


def restored(stored: object, not_text: NotText) -> Any:
    keys, values = ({tuple(path) for path in not_text.get(kind, ())} for kind in ("keys", "values"))

    def restore(value: object, path: tuple[str, ...]) -> object:
        if isinstance(value, dict):
            members = {}
            for key, member in value.items():
                inner = (*path, key_text(key))
                members[typed_as_word(inner[-1]) if inner in keys else key] = restore(member, inner)
            return members
        if isinstance(value, list):
            return [restore(item, (*path, str(position))) for position, item in enumerate(value)]
        return typed_as_word(value) if isinstance(value, str) and path in values else value

    return restore(stored, ())


def _lost_types(value: object, path: list[str]) -> Iterator[tuple[str, list[str]]]:
    if isinstance(value, dict):
        for key, member in value.items():
            if isinstance(key, int | float):
                yield "keys", [*path, key_text(key)]
            yield from _lost_types(member, [*path, key_text(key)])
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from _lost_types(item, [*path, str(position)])
    elif isinstance(value, float) and not isfinite(value):
        yield "values", path
