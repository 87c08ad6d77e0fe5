"""What a program has put in Hydra's ConfigStore, as documents with the lines of their dataclasses."""

import ast
import functools
import inspect
import linecache
import sys
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any

from hydra.core.config_store import ConfigStore

from glowcfg.apps.nodes import class_of, content_of, name_of
from glowcfg.apps.paths import shown
from glowcfg.origin import Origin
from glowcfg.schema.node import Style, TreeNode
from glowcfg.sources.document import Document


class StoredConfigs(Mapping[str, Document]):
    """By names such as `db/mysql`. Each is converted when it is first asked for."""

    def __init__(self) -> None:
        self._documents: dict[str, Document | None] = dict.fromkeys(_names_in(ConfigStore.instance().repo))

    def __iter__(self) -> Iterator[str]:
        return iter(self._documents)

    def __len__(self) -> int:
        return len(self._documents)

    def __contains__(self, name: object) -> bool:
        return name in self._documents

    def __getitem__(self, name: str) -> Document:
        document = self._documents[name] = self._documents[name] or _document(name)
        return document


def _names_in(group: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Without Hydra's own, which every tree has."""
    for name, member in group.items():
        if isinstance(member, dict):
            yield from _names_in(member, f"{prefix}{name}/")
        elif member.provider != "hydra":
            yield prefix + name.removesuffix(".yaml")


def _document(name: str) -> Document:
    """A document has one file, so a field that another file defines gets the line of what holds it."""
    stored = ConfigStore.instance().load(f"{name}.yaml")
    place = _class_place(class_of(stored.node))
    place = place or TreeNode(None, Style.VALUE, Origin("file", f"ConfigStore {name}"))
    root = node_for(stored.node, place)
    _keep_within_file(root, place)
    return Document(root, package=stored.package, hydra_sees_package=True)


def _keep_within_file(node: TreeNode, holder: TreeNode) -> None:
    if node.source != holder.source:
        node.source, node.line = holder.source, holder.line
    for _, child in node.children():
        _keep_within_file(child, node)


def node_for(config: Any, place: TreeNode, without: str | None = None) -> TreeNode:
    """Ours for one of OmegaConf's, unresolved. What no dataclass defines is at `place`."""
    content = content_of(config)
    if isinstance(content, list | tuple):
        return TreeNode([node_for(item, place) for item in content], Style.VALUE, place.source, place.line)
    if not isinstance(content, dict):
        value = _plain(content)
        return TreeNode(
            value, Style.QUOTED if isinstance(value, str) else Style.VALUE, place.source, place.line
        )
    kind, members = class_of(config), {}
    for key, member in content.items():
        if without and key == without:
            continue
        child = members[name_of(key)] = node_for(member, _field_place(kind, key) or place)
        if not isinstance(_plain(key), str):
            child.key = TreeNode(key, Style.VALUE, place.source)
    return TreeNode(members, Style.VALUE, place.source, place.line)


def _plain(value: object) -> object:
    if isinstance(value, Enum):
        return value.name
    return value if isinstance(value, str | int | float | None) else str(value)  # a path, or bytes


def _field_place(kind: type | None, name: object) -> TreeNode | None:
    owners = kind.__mro__ if kind and kind is not dict else ()
    owner = next((it for it in owners if name in inspect.get_annotations(it)), None)
    return _class_place(owner, name)


def _class_place(kind: type | None, field: object = None) -> TreeNode | None:
    """Where a class is defined, or one of its own fields."""
    file = kind and getattr(sys.modules.get(kind.__module__), "__file__", None)
    if kind and file and (line := _lines_in(file).get((kind.__name__, field))):
        return TreeNode(None, Style.VALUE, Origin("file", str(shown(file))), line)
    return None


@functools.cache
def _lines_in(file: str) -> dict[tuple[str, object], int]:
    """By the names of the class and of the field, which is None for the class itself."""
    lines: dict[tuple[str, object], int] = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(node, ast.ClassDef):
            lines[node.name, None] = node.lineno
            for statement in node.body:
                if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                    lines[node.name, statement.target.id] = statement.lineno
    return lines
