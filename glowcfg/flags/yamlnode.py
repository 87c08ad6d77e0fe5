"""A piece of a YAML file."""

from typing import NamedTuple


class Node(NamedTuple):
    content: "str | list[Node] | dict[str, Node]"
    line: int
    quoted: bool = False
    #: How many values the node holds and how deep it is, with aliases expanded.
    size: int = 1
    depth: int = 0

    @property
    def is_null(self) -> bool:
        return not self.quoted and self.content in ("", "~", "null", "Null", "NULL")
