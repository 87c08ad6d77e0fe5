"""A value as a source gave it: not yet converted, and with its place."""

import functools
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any

from glowcfg.errors import SettingsError
from glowcfg.limits import MAX_DEPTH
from glowcfg.origin import Origin

MISSING = "???"

_WHOLE = r"(?:0|[1-9](?:_?[0-9])*)"
_DIGITS = r"[0-9](?:_?[0-9])*"
_POINTED = rf"(?:{_WHOLE}\.|{_WHOLE}?\.{_DIGITS})"
_WORD_INTEGER = re.compile(rf"[+-]?{_WHOLE}")
_WORD_FLOAT = re.compile(rf"(?i)[+-]?(?:{_POINTED}|(?:{_WHOLE}|{_POINTED})e[+-]?{_DIGITS}|inf|nan)")
#: OmegaConf reads these as numbers, though YAML 1.1 wants both a point and a sign.
_YAML_EXPONENT = re.compile(r"[+-]?[0-9]+(?:_[0-9]+)*(?:\.[0-9_]*)?[eE][+-]?[0-9]+")
_LONGEST_NUMBER = 400


class Style(Enum):
    """How a value was written.

    That decides whether `${...}` acts in it, and its type where none is declared.
    """

    YAML = auto()  # without quotes, in a file
    QUOTED = auto()  # in a file, or in Hydra's spelling
    ARGUMENT = auto()  # all that follows `key=`
    WORD = auto()  # an item within an argument's brackets
    TEXT = auto()  # all of `--name=text`, or of a variable
    TEXT_WORD = auto()  # an item within such a text
    VALUE = auto()  # a Python object, or text that stands for itself


_INTERPOLATING = (Style.YAML, Style.QUOTED, Style.ARGUMENT, Style.WORD)


class TreeNode:
    """`content` is a list of nodes, a dict of nodes by the text of their keys, or else a single value."""

    __slots__ = ("content", "key", "line", "source", "style")

    def __init__(self, content: Any, style: Style, source: Origin, line: int = 0) -> None:
        self.content, self.style, self.source, self.line = content, style, source, line
        #: The key that it stands under, where that need not be text. `1: a` has the number for its key.
        self.key: TreeNode | None = None

    @property
    def origin(self) -> Origin:
        return self.source.at(self.line) if self.line else self.source

    @property
    def is_container(self) -> bool:
        return type(self.content) in (dict, list)

    @property
    def is_template(self) -> bool:
        return type(self.content) is str and "${" in self.content and self.style in _INTERPOLATING

    @property
    def is_missing(self) -> bool:
        return self.content == MISSING and self.style in _INTERPOLATING

    @property
    def natural(self) -> object:
        """A single value, typed as Hydra would type it."""
        content = self.content
        if type(content) is not str or self.style in (Style.QUOTED, Style.VALUE):
            return content
        if len(content) > _LONGEST_NUMBER:
            return content
        return _typed_as_yaml(content) if self.style is Style.YAML else typed_as_word(content)

    def children(self) -> "list[tuple[str, TreeNode]]":
        """What a container holds, by key or by position."""
        if type(self.content) is list:
            return [(str(position), item) for position, item in enumerate(self.content)]
        return list(self.content.items()) if type(self.content) is dict else []

    def child(self, name: str) -> "TreeNode | None":
        """What a container holds under a key or at a position."""
        if type(self.content) is dict:
            found: TreeNode | None = self.content.get(name)
        elif type(self.content) is list and is_position(name) and int(name) < len(self.content):
            found = self.content[int(name)]
        else:
            found = None
        return found

    def walk(self) -> "Iterator[TreeNode]":
        yield self
        for _, child in self.children():
            yield from child.walk()

    def written(self) -> object:
        """Plain data, in which `${...}` is still text."""
        if type(self.content) is list:
            return [item.written() for item in self.content]
        if type(self.content) is dict:
            return {
                child.key.natural if child.key else key: child.written() for key, child in self.children()
            }
        return self.natural

    def holding(self, content: object, style: Style | None = None) -> "TreeNode":
        """Other content from the same place."""
        node = TreeNode(content, style or self.style, self.source, self.line)
        node.key = self.key
        return node


def node_of(value: object, source: Origin, text_style: Style = Style.VALUE, depth: int = 0) -> TreeNode:
    """The node for Python data. Its strings get `text_style`."""
    if type(value) in (bool, int, float) or value is None:
        return TreeNode(value, Style.VALUE, source)
    if isinstance(value, str):
        return TreeNode(value, text_style, source)
    if depth > MAX_DEPTH:
        raise SettingsError(f"the value is over the limit of {MAX_DEPTH} levels of nesting.")
    if isinstance(value, list | tuple):
        return TreeNode([node_of(item, source, text_style, depth + 1) for item in value], Style.VALUE, source)
    members = value if isinstance(value, Mapping) else fields_of(value)
    if members is None:
        return TreeNode(value, Style.VALUE, source)
    content = {}
    for key, member in members.items():
        child = content[key_text(key)] = node_of(member, source, text_style, depth + 1)
        child.key = None if type(key) is str else TreeNode(key, Style.VALUE, source)
    return TreeNode(content, Style.VALUE, source)


def fields_of(value: object) -> dict[str, object] | None:
    """What a group or a dataclass holds. None for any other object."""
    if record := getattr(type(value), "__record__", None):
        return {name: getattr(value, name) for name in record.fields if hasattr(value, name)}
    if given := getattr(type(value), "__given__", None):  # before its __post_init__ changed them
        return dict(given)
    if hasattr(type(value), "__dataclass_fields__"):
        import dataclasses  # late, since it is slow to import

        kind: Any = type(value)
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind) if field.init}
    return None


def is_position(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) < 10


def key_text(key: object) -> str:
    """A key of a mapping, as a dotted key names it."""
    if isinstance(key, Enum):
        return key.name.lower()
    return str(key).lower() if isinstance(key, bool) else str(key)


def typed_as_word(text: str) -> object:
    if len(text) > _LONGEST_NUMBER:
        return text
    if _WORD_INTEGER.fullmatch(text):
        return int(text)
    if _WORD_FLOAT.fullmatch(text):
        return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


@functools.lru_cache(maxsize=4096)
def _typed_as_yaml(text: str) -> object:
    if len(text) > len("false") and text[0] not in "+-.0123456789":
        return text
    if _YAML_EXPONENT.fullmatch(text):
        return float(text.replace("_", ""))
    import yaml  # late, since it is slow to import

    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    if not tag.endswith((":bool", ":int", ":float")):
        return text
    try:
        return yaml.constructor.SafeConstructor().construct_object(yaml.ScalarNode(tag, text))
    except ValueError:  # such as 0x_, which only looks like a number
        return text
