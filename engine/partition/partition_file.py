"""The partition file, in which a user says which nodes go together, and where."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from glowcfg import UInt32
from glowcfg.engine import ir
from glowcfg.engine.backends import Hints
from glowcfg.engine.partition.cards import Card
from glowcfg.engine.partition.dag import Dag, Piece, cut
from glowcfg.engine.partition.packing import Load, pack
from glowcfg.engine.partition.shortfall import no_room_for
from glowcfg.engine.partition.units import Tally, Unit, Units
from glowcfg.errors import ModelError, SettingsError, did_you_mean
from glowcfg.origin import Origin
from glowcfg.problems import Problems
from glowcfg.sources.data_file import KnownWord, Placed, read_data


@dataclass
class _WrittenPartition:
    name: Placed
    nodes: tuple[Placed, ...] | None = None
    devices: tuple[UInt32, ...] | None = None
    cores: UInt32 | None = None


@dataclass
class _PartitionFile:
    partitions: tuple[_WrittenPartition, ...]
    version: Annotated[str, KnownWord(["1"], "1, the only version that this glowcfg reads")] = "1"

    def __post_init__(self) -> None:
        if not self.partitions:
            raise ValueError("expected `partitions:` and a list of them, each with a name and nodes.")


class PartitionEntry(NamedTuple):
    where: Origin
    name: str
    nodes: dict[str, Origin]  # empty in the partition that takes the rest
    devices: tuple[int, ...]  # empty to leave the choice to the provisioner
    cores: int


def read_partition_file(path: Path) -> list[PartitionEntry]:
    problems = Problems()
    entries: dict[str, PartitionEntry] = {}
    listed_nodes: set[str] = set()
    for written in read_data(path, _PartitionFile).partitions:
        devices = tuple(dict.fromkeys(written.devices or ()))
        entry = PartitionEntry(
            written.name.origin, written.name.text, dict(written.nodes or ()), devices, written.cores or 0
        )
        if entry.name in entries:
            problems.add(entry.where, f"two partitions are named {entry.name}.")
        if not entry.nodes and any(not other.nodes for other in entries.values()):
            problems.add(entry.where, "only one partition can go without `nodes` and take the rest.")
        for name in sorted(listed_nodes.intersection(entry.nodes)):
            problems.add(entry.nodes[name], f"the node {name} is in two partitions.")
        entries[entry.name] = entry
        listed_nodes.update(entry.nodes)
    problems.refuse()
    return list(entries.values())


def check_node_names(entries: Sequence[PartitionEntry], loaded: ir.Function) -> None:
    """Against the function as it was imported, since passes may leave no trace of a node."""
    known = {name for node in loaded if not isinstance(node, ir.Storage) for name in node.origins}
    problems = Problems()
    for entry in entries:
        for name in (name for name in entry.nodes if name not in known):
            advice = did_you_mean(name, known) if problems.are_few else ""
            problems.add(entry.nodes[name], f"the model has no node {name} that computes anything.{advice}")
    problems.refuse()


def user_defined(function: ir.Function, cards: Sequence[Card], entries: Sequence[PartitionEntry]) -> Dag:
    units = Units(function)
    members = _members(units, entries)
    pieces = [
        Piece(members[each.name], _listed_cards(each, cards), each.name, Hints(each.cores))
        for each in entries
    ]
    for piece in pieces:
        _check_support(piece)
    _place_the_rest([piece for piece in pieces if piece.units], cards)
    dag = cut(units, pieces, "user-defined")
    dag.notes += [f"No node was left for the partition {each.name}." for each in pieces if not each.units]
    return dag


def _members(units: Units, entries: Sequence[PartitionEntry]) -> dict[str, list[Unit]]:
    """A node that passes made of several goes with the one that it is named after, or else the first."""
    listed = {name: entry.name for entry in entries for name in entry.nodes}
    rest = next((entry.name for entry in entries if not entry.nodes), None)
    members: dict[str, list[Unit]] = {entry.name: [] for entry in entries}
    for unit in units.order:
        node = unit.node
        home = next((listed[name] for name in (node.name, *node.origins) if name in listed), rest)
        if home is None and node.origins:
            raise SettingsError(
                f"{entries[-1].where}: no partition has {node.label}. "
                "List it, or add a partition without `nodes` to take the rest."
            )
        members[home or entries[-1].name].append(unit)
    return members


def _listed_cards(entry: PartitionEntry, cards: Collection[Card]) -> list[Card]:
    by_id = {card.id: card for card in cards}
    for number in (number for number in entry.devices if number not in by_id):
        raise SettingsError(
            f"{entry.where}: the partition {entry.name} asks for device {number}, but the host offers "
            f"{', '.join(map(str, by_id))}. generic.num_devices or runtime.device_file opens more."
        )
    if len({by_id[number].backend.kind for number in entry.devices}) > 1:
        raise SettingsError(f"{entry.where}: the devices of the partition {entry.name} must be of one kind.")
    return [by_id[number] for number in entry.devices]


def _why_unsupported(piece: Piece, card: Card) -> str | None:
    reasons = ((unit.node, card.why_unsupported(unit.node)) for unit in piece.units)
    return next((f"{card} cannot run {node.label}: {reason}" for node, reason in reasons if reason), None)


def _check_support(piece: Piece) -> None:
    for card in piece.cards:
        if reason := _why_unsupported(piece, card):
            raise ModelError(f"in the partition {piece.name}, {reason}")


def _place_the_rest(pieces: Sequence[Piece], cards: Sequence[Card]) -> None:
    """Finds a card for each piece that names none."""
    loads = [Load(Tally(piece.units).nbytes, [card]) for piece in pieces for card in piece.cards]
    unplaced = [piece for piece in pieces if not piece.cards]
    for piece in unplaced:
        able = [card for card in cards if not _why_unsupported(piece, card)]
        if not able:
            raise ModelError(f"in the partition {piece.name}, {_why_unsupported(piece, cards[0])}")
        taken = {card for other in pieces for card in other.cards}
        loads.append(Load(Tally(piece.units).nbytes, sorted(able, key=taken.__contains__)))
    if not unplaced:
        return
    chosen = pack(loads, spread=True)
    if chosen is None:
        roomiest = max(cards, key=lambda card: card.free)
        raise no_room_for("the partition file's plan", sum(load.nbytes for load in loads), roomiest)
    for piece, card in zip(unplaced, chosen[-len(unplaced) :], strict=True):
        piece.cards = [card]
