"""Partitions, the graph that they form, and cutting a function into them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from glowcfg.engine import ir
from glowcfg.engine.backends import DeviceKind, Hints
from glowcfg.engine.partition.cards import Card
from glowcfg.engine.partition.units import Unit, Units
from glowcfg.errors import ModelError


@dataclass(eq=False)
class Partition:
    function: ir.Function
    kind: DeviceKind
    devices: list[int]  # each holds a copy, and any one of them serves a request
    hints: Hints = field(default_factory=Hints)

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def nbytes(self) -> int:
        """What it keeps on a device: its constants, inputs and outputs, in their logical sizes."""
        return sum(node.type.nbytes for node in self.function.of_kind(ir.Storage, ir.Save))

    @property
    def share(self) -> float:
        """Of its device's cores."""
        return min(self.hints.cores / self.kind.cores, 1) if self.hints.cores and self.kind.cores else 1


@dataclass(eq=False)
class Dag:
    name: str
    scheme: str
    partitions: list[Partition]  # each after those that it reads
    #: The names of the tensors that one partition saves and others take as inputs.
    links: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    instances: int = 1

    def bytes_by_device(self) -> Counter[int]:
        used: Counter[int] = Counter()
        for partition in self.partitions:
            used.update(dict.fromkeys(partition.devices, partition.nbytes))
        return used


@dataclass(eq=False)
class Piece:
    """A partition that is only planned."""

    units: list[Unit]
    cards: list[Card]
    name: str = ""
    hints: Hints = field(default_factory=Hints)


def whole(function: ir.Function, card: Card) -> Dag:
    return Dag(function.name, "whole", [Partition(function, card.backend.kind, [card.id])])


def cut(units: Units, pieces: Sequence[Piece], scheme: str) -> Dag:
    """A function for each piece. A value that crosses between two becomes a Save and an input."""
    source = units.function
    pieces = _in_running_order(units, pieces)
    home = {unit: piece for piece in pieces for unit in piece.units}
    taken = {node.name for node in source} | {save.output.name for save in source.saves}
    links: dict[ir.Node, str] = {}
    for unit, piece in home.items():
        for value in unit.reads:
            if value in units.owner and home[units.owner[value]] is not piece and value not in links:
                links[value] = fresh_name(f"{value.name}.out", taken)

    partitions = []
    for number, piece in enumerate(pieces, 1):
        function = ir.Module().create_function(piece.name or f"{source.name}_part{number}")
        members = [node for unit in piece.units for node in unit.members]
        arriving = {value for unit in piece.units for value in unit.reads if value in links} - set(members)
        inputs: dict[ir.Node, ir.Node] = {
            value: ir.Placeholder(value.type).named(links[value], value.origins) for value in arriving
        }
        copies = ir.copy_nodes(members, inputs)
        for value in members:
            function.add(copies[value])
            if value in links:
                function.save(copies[value], links[value])
        devices = [card.id for card in piece.cards]
        partitions.append(Partition(function, piece.cards[0].backend.kind, devices, piece.hints))
    return Dag(source.name, scheme, partitions, set(links.values()))


def fresh_name(stem: str, taken: set[str]) -> str:
    """A name that is not yet in `taken`, which then holds it."""
    while stem in taken:
        stem += "_"
    taken.add(stem)
    return stem


def _in_running_order(units: Units, pieces: Sequence[Piece]) -> list[Piece]:
    home = {unit: piece for piece in pieces for unit in piece.units}
    needs = {
        piece: {
            home[each]: None
            for unit in piece.units
            for each in units.producers(unit)
            if home[each] is not piece
        }
        for piece in pieces
        if piece.units
    }
    place = {piece: index for index, piece in enumerate(needs)}
    if all(place[each] < place[piece] for piece in needs for each in needs[piece]):
        return list(needs)
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        names = " -> ".join(piece.name for piece in error.args[1])
        raise ModelError(
            f"the partitions wait for each other: {names}. "
            "Split one of them in two; both parts may stay on its device."
        ) from None
