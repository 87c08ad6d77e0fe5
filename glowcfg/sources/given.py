"""What a source says: a value for a key, or an option for a group."""

from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple

from glowcfg.origin import Origin
from glowcfg.schema.node import TreeNode, node_of


class Action(Enum):
    MERGE = auto()  # a file's contents, under its package
    SET = auto()  # key=value
    ADD = auto()  # +key=value
    FORCE = auto()  # ++key=value
    DELETE = auto()  # ~key, or ~key=value
    APPEND = auto()  # one use of a repeated flag
    ASSIGN = auto()  # from Python, where a flag's new value replaces the whole of the old one


class Given(NamedTuple):
    #: Any name of a flag, or a dotted key.
    key: str
    node: TreeNode
    action: Action
    #: What to add to the message if the value is refused.
    hint: str = ""


class GroupChoice(NamedTuple):
    """`group=option`, from the command line or a variable."""

    #: With its package, if one was named: `db@replica`.
    key: str
    #: None for a `~group` that names no option.
    options: str | list[str] | None
    #: Hydra's `+`, `++` or `~`.
    prefix: str
    origin: Origin


def from_python(values: Mapping[str, object], origin: Origin) -> Iterator[Given]:
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise TypeError("expected a dict from the names of flags to their values")
    return (Given(name, node_of(value, origin), Action.ASSIGN) for name, value in values.items())
