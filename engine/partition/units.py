"""A function as the units that can be dealt out to devices, and the memory that a set of them takes."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from glowcfg.engine import ir


@dataclass(eq=False)
class Unit:
    """A node, with the Results that pick its values and the Saves that write them."""

    node: ir.Node
    members: list[ir.Node]
    reads: tuple[ir.Node, ...]  # storage, and other units' values
    #: For each of its values that other units read, how many do.
    readers: dict[ir.Node, int] = field(default_factory=dict)

    @property
    def weight_bytes(self) -> int:
        return sum(each.type.nbytes for each in self.reads if is_weight(each))


def is_weight(node: ir.Node) -> bool:
    return isinstance(node, ir.Constant) or (isinstance(node, ir.Placeholder) and node.static)


class Units:
    """The units, each after those that it reads.

    Some nodes belong to no unit, and are repeated in each partition that reads them: those that depend on
    weights alone, Broadcasts, which are cheaper to repeat than to send, and any in `repeated`.
    """

    def __init__(self, function: ir.Function, repeated: Collection[ir.Node] = ()) -> None:
        self.function = function
        self.order: list[Unit] = []
        self.owner: dict[ir.Node, Unit] = {}
        fixed: set[ir.Node] = set()
        sources: dict[ir.Node, tuple[ir.Node, ...]] = {}  # what reading a repeated node comes down to
        for node in ir.post_order(function.saves):
            if isinstance(node, ir.Storage):
                if is_weight(node):
                    fixed.add(node)
                continue
            if isinstance(node, ir.Result | ir.Save) and node.operands[0] in self.owner:
                self.owner[node] = self.owner[node.operands[0]]
                self.owner[node].members.append(node)
                continue
            reads = tuple(dict.fromkeys(each for read in node.operands for each in sources.get(read, [read])))
            if fixed.issuperset(node.operands):
                fixed.add(node)
            is_repeated = node in fixed or node in repeated or isinstance(node, ir.Broadcast)
            if is_repeated and not isinstance(node, ir.Save):
                sources[node] = reads
                continue
            self.owner[node] = Unit(node, [node], reads)
            self.order.append(self.owner[node])
            for value in reads:
                if producer := self.owner.get(value):
                    producer.readers[value] = producer.readers.get(value, 0) + 1

    def producers(self, unit: Unit) -> list[Unit]:
        return [self.owner[value] for value in unit.reads if value in self.owner]


class Tally:
    """The bytes of a partition as it grows: its weights, inputs and outputs. Add producers first."""

    def __init__(self, units: Iterable[Unit] = ()) -> None:
        self.settled = 0  # the part that no further unit can take away
        self._leaving = 0
        self._known: set[ir.Node] = set()
        self._readers_outside: dict[ir.Node, int] = {}
        for unit in units:
            self.add(unit)

    @property
    def nbytes(self) -> int:
        return self.settled + self._leaving

    def add(self, unit: Unit) -> None:
        for value in unit.reads:
            if value in self._readers_outside:
                self._readers_outside[value] -= 1
                self._leaving -= 0 if self._readers_outside[value] else value.type.nbytes
            elif value not in self._known:
                self._known.add(value)
                self.settled += value.type.nbytes
        self.settled += sum(each.type.nbytes for each in unit.members if isinstance(each, ir.Save))
        self._readers_outside.update(unit.readers)
        self._leaving += sum(value.type.nbytes for value in unit.readers)
