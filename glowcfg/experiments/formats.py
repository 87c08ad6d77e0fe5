"""The JSON documents that glowcfg stores. Each names its format and version, and has a TypedDict's shape."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Generic, NamedTuple, TypeVar, cast, get_args, get_origin, is_typeddict

from glowcfg.errors import SettingsError
from glowcfg.files import replacing
from glowcfg.phrases import abridge
from glowcfg.sources.text_file import read_bytes

Shape = TypeVar("Shape", bound=Mapping[str, object])

MAX_BYTES = 64 * 2**20
_WORDS = {
    str: "text",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    NoneType: "null",
}


class Format(NamedTuple, Generic[Shape]):
    name: str
    version: int
    shape: type[Shape]

    def write(self, path: Path, document: Shape) -> None:
        write_json(path, {"format": self.name, "version": self.version, **document})

    def read(self, path: Path) -> Shape:
        """Fields that the shape does not know are let through, so that adding one needs no new version."""
        document = self._parse(path)
        if not isinstance(document, dict) or document.get("format") != self.name:
            raise SettingsError(f'{path} is not a {self.name}: it lacks "format": "{self.name}".')
        version = document.get("version")
        if type(version) is not int or version < 1:
            raise SettingsError(f"{path}: version is {_shown(version)}; expected an integer from 1.")
        if version > self.version:
            raise SettingsError(
                f"{path} is in version {version} of the format, which is newer than this glowcfg reads "
                f"({self.version}). Upgrade glowcfg."
            )
        if fault := misfit(document, self.shape):
            raise SettingsError(f"{path}: {fault}")
        return cast(Shape, document)

    def _parse(self, path: Path) -> object:
        content = read_bytes(path, MAX_BYTES, self.name)
        try:
            return json.loads(content, object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            cause = error if content.strip() else "the file is empty"
            raise SettingsError(f"{path} is truncated, damaged or not a {self.name}: {cause}.") from None


def write_json(path: Path, document: object) -> None:
    with replacing(path) as stream:
        stream.write(f"{json.dumps(document, indent=2, allow_nan=False)}\n".encode())


def misfit(value: object, shape: Any, place: str = "") -> str | None:
    """What keeps a JSON value from having a shape, if anything does."""
    if shape is Any:
        return None
    options = get_args(shape) if get_origin(shape) is UnionType else (shape,)
    kinds = [dict if is_typeddict(option) else get_origin(option) or option for option in options]
    kind = float if type(value) is int and int not in kinds else type(value)
    if kind not in kinds:
        return f"{place} is {_shown(value)}; expected {' or '.join(_WORDS[each] for each in kinds)}."
    shape, prefix = options[kinds.index(kind)], f"{place}." if place else ""
    parts: list[tuple[object, Any, str]] = []
    if isinstance(value, list):
        parts = [(item, get_args(shape)[0], f"{place}[{index}]") for index, item in enumerate(value)]
    elif isinstance(value, dict) and not is_typeddict(shape):
        parts = [(item, get_args(shape)[1], prefix + abridge(key)) for key, item in value.items()]
    elif isinstance(value, dict):
        if missing := [key for key in shape.__annotations__ if key not in value]:
            return f"{prefix}{missing[0]} is missing."
        parts = [(value[key], part, prefix + key) for key, part in shape.__annotations__.items()]
    return next(filter(None, (misfit(*part) for part in parts)), None)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {_shown(key)} appears twice")
        members[key] = value
    return members


def _shown(value: object) -> str:
    return _WORDS[type(value)] if isinstance(value, list | dict) else abridge(json.dumps(value), 60)
