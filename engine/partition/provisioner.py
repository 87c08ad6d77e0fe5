"""Settling which devices hold a DAG: for one that was saved, and for copies on spare devices."""

from collections.abc import Sequence

from glowcfg.engine import ir
from glowcfg.engine.partition.cards import Card, roomiest_first
from glowcfg.engine.partition.dag import Dag
from glowcfg.engine.partition.packing import Load, pack
from glowcfg.engine.partition.shortfall import no_room_for
from glowcfg.errors import ModelError
from glowcfg.phrases import counted


def assign_devices(dag: Dag, cards: Sequence[Card]) -> None:
    """Turns the logical devices of a saved DAG into this host's. Two share one only if they must."""
    sizes = dict(sorted(dag.bytes_by_device().items()))
    loads = [Load(nbytes, _able(dag, logical, cards)) for logical, nbytes in sizes.items()]
    in_order = zip(loads, cards, strict=False)
    fits_in_order = sum(
        card in load.candidates and load.nbytes <= card.free for load, card in in_order
    ) == len(loads)
    chosen = cards[: len(loads)] if fits_in_order else pack(loads, spread=True)
    if chosen is None:
        largest = max(loads, key=lambda load: load.nbytes)
        alike = [load.nbytes for load in loads if load.candidates == largest.candidates]
        each_has_one = len(alike) <= len(largest.candidates)
        needed = largest.nbytes if each_has_one else sum(alike)
        card = largest.candidates[len(alike) - 1 if each_has_one else 0]
        raise no_room_for(f"the saved DAG, which was made for {counted(len(sizes), 'device')},", needed, card)
    physical = {logical: card.id for logical, card in zip(sizes, chosen, strict=True)}
    for partition in dag.partitions:
        partition.devices = list(dict.fromkeys(physical[logical] for logical in partition.devices))
    dag.instances = min(len(partition.devices) for partition in dag.partitions)


def _able(dag: Dag, logical: int, cards: Sequence[Card]) -> list[Card]:
    able = roomiest_first(cards)
    for partition in (each for each in dag.partitions if logical in each.devices):
        kind = partition.kind.name
        able = [card for card in able if card.backend.kind.name == kind]
        if not able:
            raise ModelError(
                f"the partition {partition.name} was saved for {kind} devices, and the host has none. "
                f"Set onnxifi.backend_name={kind}, or list one in runtime.device_file."
            )
        # Lowering may have made kinds that the device file rules out, so the lists only state a preference.
        operations = [node for node in partition.function if not isinstance(node, ir.Storage | ir.Save)]
        able = [card for card in able if all(map(card.lists.allow, operations))] or able
    return able


def saturate(dag: Dag, cards: Sequence[Card]) -> int:
    """Copies the whole DAG onto spare devices for as long as they last. Returns how many copies it added."""
    by_id, used = {card.id: card for card in cards}, dag.bytes_by_device().most_common()
    originals = {partition: list(partition.devices) for partition in dag.partitions}
    spare = sorted((card for card in cards if card.id not in dict(used)), key=lambda card: card.free)
    copies = 0
    while True:
        twins: dict[int, int] = {}
        for number, nbytes in used:
            fitting = (card for card in spare if card.family == by_id[number].family and card.free >= nbytes)
            if not (twin := next(fitting, None)):
                dag.instances *= 1 + copies
                return copies
            spare.remove(twin)
            twins[number] = twin.id
        for partition, devices in originals.items():
            partition.devices += [twins[number] for number in devices]
        copies += 1


def require_room(dag: Dag, cards: Sequence[Card]) -> None:
    """The last word on memory, once backends have had their way with the partitions."""
    used = dag.bytes_by_device()
    for card in cards:
        if used[card.id] > card.free:
            names = [each.name for each in dag.partitions if card.id in each.devices]
            raise no_room_for(f"the partition {' with '.join(names)}", used[card.id], card)
