"""YAML and JSON as text with line numbers. Nothing is typed here: a flag's own type does that."""

import functools
from pathlib import Path
from typing import NamedTuple

from glowcfg.errors import SettingsError
from glowcfg.flags.textfile import read_bytes
from glowcfg.flags.yamlnode import Node

__all__ = ["Document", "Node", "read_root", "read_yaml"]


class Document(NamedTuple):
    entries: dict[str, Node]
    #: What a `# @package` comment above the first entry says.
    package: str | None


def read_root(path: Path) -> Node:
    """What a file holds, whatever its shape. Callers share it, so they must not change it."""
    return _parse(str(path), read_bytes(path))[0]


def read_yaml(path: Path) -> Document:
    """The mapping that a file holds. Callers share it, so they must not change it."""
    content = read_bytes(path)
    if content.isascii() and all(line.lstrip()[:1] in (b"", b"#") for line in content.splitlines()):
        return Document({}, None)  # most groups' default.yaml, which is thus no reason to import PyYAML
    root, package = _parse(str(path), content)
    if root.is_null:
        return Document({}, None)
    if not isinstance(root.content, dict):
        hint = " If it is a flagfile, pass it with --flagfile." if str(root.content).startswith("-") else ""
        raise SettingsError(
            f"{path}:{root.line}: expected `key: value` lines, with a space after each colon.{hint}"
        )
    return Document(root.content, package)


@functools.lru_cache(maxsize=256)  # by content, so an edit is seen whatever the file's timestamp says
def _parse(name: str, content: bytes) -> tuple[Node, str | None]:
    from glowcfg.flags.yamlevents import parse  # late, since PyYAML is slow to import

    return parse(name, content)
