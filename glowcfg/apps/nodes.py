"""Looks into OmegaConf's nodes directly. That is quick, resolves nothing, and is no read."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

from omegaconf import Node, UnionNode, ValueNode
from omegaconf.basecontainer import BaseContainer

from glowcfg.schema.node import key_text


def content_of(node: Node) -> Any:
    """A dict or a sequence of nodes, or else a single value as it is written."""
    content = vars(node)["_val" if isinstance(node, ValueNode) else "_content"]
    return content_of(content) if isinstance(node, UnionNode) and isinstance(content, Node) else content


def class_of(node: Node) -> Any:
    """The dataclass that a mapping was made from. Otherwise it is dict, list or None."""
    return vars(node)["_metadata"].object_type


def name_of(key: object) -> str:
    """A key of a mapping, as an override names it."""
    return key.name if isinstance(key, Enum) else key_text(key)


def members_of(node: Node) -> dict[str, Node]:
    content = vars(node).get("_content")
    if isinstance(content, dict):
        return {name_of(key): member for key, member in content.items()}
    if isinstance(content, list | tuple):
        return {str(position): item for position, item in enumerate(content)}
    return {"": content} if isinstance(content, Node) else {}  # a union holds one node


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in members_of(node).values():
        yield from walk(child)


def resolver_names() -> list[str]:
    """Of all that are registered with OmegaConf."""
    return list(BaseContainer._resolvers)
