"""Files in formats of our own, each stated as dataclasses and read by the same binder as settings."""

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar, cast

from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.annotations import build_definition
from glowcfg.schema.binder import Binder
from glowcfg.schema.containers import OPEN, Listing, Record
from glowcfg.schema.definition import REQUIRED, Definition, Scalar, Statement, caller
from glowcfg.schema.node import TreeNode, node_of
from glowcfg.sources.document import read_document

T = TypeVar("T")

#: How far within a stored document the settings may start.
_STORED_LEVELS = 4
_JSON_WORDS: dict[type, str] = {
    str: "text",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


class PlacedText(NamedTuple):
    text: str
    origin: Origin


class _Placed(Scalar):
    name, holds, expected = "string", PlacedText, "one word"

    def read(self, node: TreeNode) -> PlacedText:
        return PlacedText(str(node.content), node.origin)


class _Unread(Scalar):
    name, holds, expected = "any", TreeNode, "any value"
    reads_containers = True

    def read(self, node: TreeNode) -> TreeNode:
        return node


class KnownWord(Scalar):
    """One of some words, in any letter case."""

    name, holds = "string", str

    def __init__(self, words: Iterable[str], expected: str = "") -> None:
        self.words = {word.lower(): word for word in words}
        self._expected = expected or f"one of {', '.join(self.words.values())}"

    @property
    def expected(self) -> str:
        return self._expected

    def convert(self, value: object) -> str:
        written = str(value).strip()
        if written.lower() not in self.words:
            raise self.error(did_you_mean(written[:100], self.words.values()))
        return self.words[written.lower()]


#: A field whose text is checked later, and so must keep its line.
Placed = Annotated[PlacedText, _Placed()]
#: A field that has a grammar of its own.
Unread = Annotated[TreeNode, _Unread()]


def read_data(path: Path, shape: type[T]) -> T:
    return bind_data(read_document(path).root, shape)


def bind_data(node: TreeNode, shape: type[T], name: str = "") -> T:
    """One error lists every mistake, each with its line. It calls the whole `name`, as in `devices[1]`."""
    problems = Problems()
    value = _DataBinder(problems).bind(_root(cast(Any, shape), name), node)
    problems.refuse()
    return cast(T, value)


@functools.cache
def _root(shape: object, name: str) -> Definition:
    definition = build_definition("file", shape, Statement(REQUIRED, "", {}, caller()))
    return definition._replace(path=(name,) if name else (), key=name)


class _DataBinder(Binder):
    def field_named(self, flag: Definition, kind: Record, name: str, node: TreeNode) -> str | None:
        """A key may be written in any letter case."""
        return next((field for field in kind.fields if field.lower() == name.strip().lower()), None)


def bind_stored(data: object, shape: type[T], origin: Origin, name: str = "") -> T:
    """For JSON that glowcfg wrote itself, in which every value has exactly its field's type.

    Keys that the shape lacks are let through, so that adding a field needs no new version.
    """
    problems = Problems()
    try:
        node = node_of(data, origin, depth=-_STORED_LEVELS)
    except SettingsError as error:
        raise SettingsError(f"{origin}: {error}") from None
    value = _StoredBinder(problems).bind(_root(cast(Any, shape), name), node)
    problems.refuse()
    return cast(T, value)


def json_misfit(value: object, kind: type) -> str | None:
    """What was expected, if a value from JSON is not of that kind."""
    fits = type(value) is kind or (kind is float and type(value) is int)
    return None if fits else _JSON_WORDS[kind]


class _StoredBinder(Binder):
    def bind(self, flag: Definition, node: TreeNode) -> object:
        kind = flag.type
        if kind is OPEN or (node.content is None and kind.nullable):
            return node.written()
        container = list if isinstance(kind, Listing) else dict
        holds = kind.holds if isinstance(kind, Scalar) else container
        if expected := json_misfit(node.content, holds):
            shown = _JSON_WORDS[type(node.content)] if node.is_container else json.dumps(node.content)
            expected += " or null" if kind.nullable else ""
            self.problems.add(node.origin, f"{flag.label} is {abridge(shown, 60)}; expected {expected}.")
            return REQUIRED
        if isinstance(kind, Record):
            node = node.holding({name: it for name, it in node.children() if name in kind.fields})
        return node.content if isinstance(kind, Scalar) else super().bind(flag, node)
