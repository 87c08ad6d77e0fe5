"""Looks into OmegaConf's nodes directly. That is quick, resolves nothing, and is no read."""

import inspect
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

from omegaconf import Node, UnionNode, ValueNode
from omegaconf.basecontainer import BaseContainer

from glowcfg.schema.node import key_text

_HYDRAS_RESOLVERS = ("now", "hydra", "python_version", "hydra_override_dirname")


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


def full_key_of(node: Node) -> str:
    return str(node._get_full_key(None))


def members_of(node: Node) -> dict[str, Node]:
    content = vars(node).get("_content")
    if isinstance(content, dict):
        return {name_of(key): member for key, member in content.items()}
    if isinstance(content, list | tuple):
        return {str(position): item for position, item in enumerate(content)}
    return {"": content} if isinstance(content, Node) else {}  # a union holds one node


def reorder(mapping: Node, names: Sequence[str]) -> None:
    """Those members take each other's places, so that they stand in that order. Any others stay."""
    content = content_of(mapping)
    if isinstance(content, dict):
        keys = {name_of(key): key for key in content}
        waiting = iter([keys[name] for name in names if name in keys])
        for key in [next(waiting) if name in names else key for name, key in keys.items()]:
            content[key] = content.pop(key)


def walk(node: Node) -> Iterator[Node]:
    yield node
    for child in members_of(node).values():
        yield from walk(child)


def resolver_names() -> list[str]:
    """Of all that are registered with OmegaConf."""
    return list(BaseContainer._resolvers)


def is_programs_own(resolver: str) -> bool:
    return resolver not in _HYDRAS_RESOLVERS and not resolver.startswith("oc.")


def looks_at_config(resolver: str) -> bool:
    """Whether OmegaConf hands it `_parent_`, `_node_` or `_root_`."""
    known = inspect.getclosurevars(BaseContainer._resolvers[resolver]).nonlocals
    return any(known.get(name) for name in ("pass_parent", "pass_node", "pass_root"))
