"""The schemes that cut the order of the nodes into runs: memory-bound, load-balanced and heterogeneous."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from math import inf

from glowcfg.engine import ir
from glowcfg.engine.partition import cost
from glowcfg.engine.partition.cards import Card, roomiest_first
from glowcfg.engine.partition.dag import Piece
from glowcfg.engine.partition.packing import Load, pack
from glowcfg.engine.partition.units import Tally, Unit, Units, is_weight
from glowcfg.errors import ModelError

_BISECTIONS = 14
_SPARE_SHARES = (1 / 8, 1 / 32, 1 / 128)  # of each card's memory, where sizes vary


def memory_bound(units: Units, cards: Sequence[Card]) -> list[Piece] | None:
    """Fills one card after another or, if that fails, lets pieces that are not adjacent share a card."""
    cards = roomiest_first(cards)
    return _fill(units.order, cards) or _packed([(run, cards) for run in _by_weight(units.order)])


def load_balanced(units: Units, cards: Sequence[Card], count: int | None = None) -> list[Piece] | None:
    """Evens out the modelled time over `count` cards, or else over as many as memory requires."""
    cards = roomiest_first(cards)[:count]
    filled = _fill(units.order, cards)
    if not filled:
        return None
    times = {unit: cost.node_seconds(unit.node, cards[0].backend.kind.performance) for unit in units.order}
    return _evened(times, cards[: count or len(filled)]) or filled


def for_any_size(units: Units, cards: Sequence[Card]) -> tuple[list[Piece], list[Piece]] | None:
    """The memory-bound and the load-balanced pieces, cut by the weights alone, with room left for the rest.

    A card that is filled to the brim would move the cut, and so need a new plan, for each larger input.
    """
    cards = roomiest_first(cards)
    device, originals = cards[0].backend.kind.performance, {card.id: card for card in cards}
    stand_ins = {Unit(unit.node, [], tuple(filter(is_weight, unit.reads))): unit for unit in units.order}
    times = {each: cost.nominal_seconds(each.node, device) for each in stand_ins}

    def restored(pieces: list[Piece]) -> list[Piece]:
        return [
            Piece([stand_ins[unit] for unit in each.units], [originals[each.cards[0].id]]) for each in pieces
        ]

    for share in _SPARE_SHARES:
        smaller = [replace(card, free=int(card.free * (1 - share))) for card in cards]
        if filled := _fill(list(stand_ins), smaller):
            plans = restored(filled), restored(_evened(times, smaller[: len(filled)]) or filled)
            fits = all(Tally(each.units).nbytes <= each.cards[0].free for plan in plans for each in plan)
            return plans if fits else None
    return None


def _evened(times: Mapping[Unit, float], cards: Sequence[Card]) -> list[Piece] | None:
    """Searches for the least time that each card can be limited to. `times` has the units in order."""
    best, too_short, enough = None, sum(times.values()) / len(cards), sum(times.values())
    for _ in range(_BISECTIONS):
        limit = (too_short + enough) / 2
        if pieces := _fill(list(times), cards, times, limit):
            best, enough = pieces, limit
        else:
            too_short = limit
    return best


def heterogeneous(units: Units, cards: Sequence[Card]) -> list[Piece] | None:
    """Each node goes to the first family of cards that runs it, or to a later one if that lacks room."""
    families: dict[object, list[Card]] = {}
    for card in cards:
        families.setdefault(card.family, []).append(card)
    choices = [roomiest_first(family) for family in families.values()]
    able = {unit: _able_families(units, unit, choices) for unit in units.order}

    by_first = [(list(run), choices[first]) for first, run in groupby(units.order, lambda u: able[u][0])]
    by_all = [
        (list(run), [card for index in indices for card in choices[index]])
        for indices, run in groupby(units.order, able.__getitem__)
    ]
    return (
        _packed(by_first)
        or _packed([(part, family) for run, family in by_first for part in _by_weight(run)])
        or _packed([(part, candidates) for run, candidates in by_all for part in _by_weight(run)])
    )


def _able_families(units: Units, unit: Unit, families: Sequence[Sequence[Card]]) -> list[int]:
    reasons = [family[0].why_unsupported(unit.node) for family in families]
    if all(reasons):
        listed = "".join(f"\n  - {each[0]}: {why}" for each, why in zip(families, reasons, strict=True))
        raise ModelError(f"no device can run {unit.node.label}:{listed}")
    # What is repeated for the node runs beside it, so a backend that takes that as well comes first.
    helpers = ir.post_order(unit.node.operands, skip=units.owner.__contains__)
    able = [index for index, reason in enumerate(reasons) if not reason]
    wholly = [index for index in able if not any(map(families[index][0].backend.why_unsupported, helpers))]
    return wholly or able


def _fill(
    order: Sequence[Unit],
    cards: Sequence[Card],
    times: Mapping[Unit, float] | None = None,
    limit: float = inf,
) -> list[Piece] | None:
    """Gives each card in turn the longest run that fits its memory, and `limit` seconds."""
    pieces, start = [], 0
    for card in cards:
        tally, spent, end = Tally(), 0.0, start
        for index in range(start, len(order)):
            tally.add(order[index])
            spent += times[order[index]] if times else 0
            if tally.settled > card.free or spent > limit:
                break
            if tally.nbytes <= card.free:
                end = index + 1
        if end > start:
            pieces.append(Piece(list(order[start:end]), [card]))
        if (start := end) == len(order):
            return pieces
    return None


def _by_weight(order: Sequence[Unit]) -> list[list[Unit]]:
    """The smallest runs worth moving by themselves: each starts where the weights outweigh the cut."""
    runs: list[list[Unit]] = []
    for unit in order:
        if not runs or 2 * unit.weight_bytes > sum(each.type.nbytes for each in unit.reads):
            runs.append([])
        runs[-1].append(unit)
    return runs


def _packed(runs: Sequence[tuple[list[Unit], Sequence[Card]]]) -> list[Piece] | None:
    """Finds each run a card, and joins the neighbours that get the same one."""
    chosen = pack([Load(Tally(run).nbytes, candidates) for run, candidates in runs])
    if chosen is None:
        return None
    neighbours = groupby(zip(chosen, runs, strict=True), lambda pair: pair[0])
    return [Piece([unit for _, (run, _) in pairs for unit in run], [card]) for card, pairs in neighbours]
