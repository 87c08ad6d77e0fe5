"""What the partitioner knows of a device."""

from collections.abc import Iterable
from dataclasses import dataclass

from glowcfg.engine import ir
from glowcfg.engine.backends import DeviceBackend


@dataclass(frozen=True)
class NodeLists:
    """The kinds of node that a device file allows a device, and denies it."""

    supported: frozenset[str] = frozenset()  # empty for all
    unsupported: frozenset[str] = frozenset()

    def allow(self, node: ir.Node) -> bool:
        return node.kind not in self.unsupported and (not self.supported or node.kind in self.supported)


@dataclass(frozen=True, eq=False)
class Card:
    id: int
    backend: DeviceBackend
    free: int  # bytes that this network may take
    memory: int
    lists: NodeLists = NodeLists()

    @property
    def family(self) -> tuple[str, NodeLists]:
        """Cards of one family run the same nodes."""
        return self.backend.kind.name, self.lists

    def why_unsupported(self, node: ir.Node) -> str | None:
        if isinstance(node, ir.Storage | ir.Save | ir.Result) or self.lists.allow(node):
            return self.backend.why_unsupported(node)
        return f"the device file rules out {node.kind}"

    def __str__(self) -> str:
        return f"device {self.id} ({self.backend.kind.name})"


def is_mixed(cards: Iterable[Card]) -> bool:
    """Whether where a node may run depends on the node."""
    families = {card.family for card in cards}
    return len(families) > 1 or any(lists != NodeLists() for _, lists in families)


def roomiest_first(cards: Iterable[Card]) -> list[Card]:
    return sorted(cards, key=lambda card: -card.free)
