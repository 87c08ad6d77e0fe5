"""The interpolations that tie one declared flag to others. A record keeps them beside their values."""

import re
from collections.abc import Iterator, Mapping

from glowcfg.composition.snapshot import Snapshot
from glowcfg.composition.tree import node_at
from glowcfg.schema.node import Style, TreeNode

#: Text in which each `${...}` only names a key. A resolver could give another answer today, or run code.
_LINKED = re.compile(r"(?:[^$\\]|\$\{[\w.\[\]]+\})*")


def links_in(snapshot: Snapshot) -> dict[str, str]:
    """By the key of the flag, or of the part of one."""
    links = {}
    for key in snapshot.given:
        flag = snapshot.registry.flags[key]
        if not flag.holds_secrets and (root := node_at(snapshot.root, flag.path)):
            for inner, node in _nodes_by_key(key, root):
                if node.is_template and _LINKED.fullmatch(node.content):
                    links[inner] = node.content
    return links


def relink(key: str, recorded: TreeNode, links: Mapping[str, str]) -> None:
    """Puts the interpolations back into a flag's recorded value."""
    for inner, node in _nodes_by_key(key, recorded):
        if inner in links and _LINKED.fullmatch(links[inner]):
            node.content, node.style = links[inner], Style.QUOTED


def _nodes_by_key(key: str, node: TreeNode) -> Iterator[tuple[str, TreeNode]]:
    yield key, node
    for name, child in node.children():
        yield from _nodes_by_key(f"{key}.{name}", child)
