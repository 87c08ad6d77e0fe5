"""The DAG optimizer: it splits heavy nodes, and places nodes by the cost model and not by memory alone."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

from glowcfg.engine import ir, symbolic
from glowcfg.engine.backends import Performance
from glowcfg.engine.backends.node_splits import split
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.partition import cost
from glowcfg.engine.partition.cards import Card, roomiest_first
from glowcfg.engine.partition.dag import Piece
from glowcfg.engine.partition.sequential import load_balanced
from glowcfg.engine.partition.units import Tally, Unit, Units, is_weight
from glowcfg.errors import did_you_mean
from glowcfg.problems import Problems

PLACEMENT = flag_key("dag_optimizer.placement_tagging_algorithm")
PARALLELIZATION = flag_key("dag_optimizer.parallelization_tagging_algorithm")
NONE = "None"
_HEAVY_SHARE = 0.1  # of the slowest node's time

Way: TypeAlias = Literal["Data", "Model"]
Placement: TypeAlias = Callable[[Units, Sequence[Card]], list[Piece] | None]


def _cheaper_way(node: ir.Node) -> Sequence[Way]:
    """Every piece reads the operand that is not cut, so the larger one is cut."""
    weights = sum(each.type.nbytes for each in node.operands if is_weight(each))
    return ("Model", "Data") if weights > node.operands[0].type.nbytes else ("Data", "Model")


#: For each algorithm, the ways to try on a node.
PARALLELIZATIONS: Mapping[str, Callable[[ir.Node], Sequence[Way]]] = {
    "Data": lambda node: ["Data"],
    "Model": lambda node: ["Model"],
    "Auto": _cheaper_way,
}


def parallelize(function: ir.Function, algorithm: str, chunks: int, device: Performance) -> int:
    """Splits the products and convolutions that take the most time. Returns how many it split."""
    times = {node: cost.node_seconds(node, device) for node in function.in_order() if cost.operations(node)}
    threshold = _HEAVY_SHARE * max(times.values(), default=0)
    return sum(
        any(split(function, node, way, chunks) for way in PARALLELIZATIONS[algorithm](node))
        for node, seconds in times.items()
        if seconds >= threshold
    )


class _Offer(NamedTuple):
    """What it would mean to give a unit to a card."""

    finish: float
    weights: int  # that the card holds already
    moved: int  # bytes that must come from other cards


def _schedule(
    rank: Callable[[Unit, _Offer], tuple[float, ...]], units: Units, cards: Sequence[Card]
) -> list[Piece] | None:
    """List scheduling: each unit in turn goes to the card whose offer ranks first."""
    cards = roomiest_first(cards)
    device = cards[0].backend.kind.performance
    home: dict[Unit, Card] = {}
    finish: dict[Unit, float] = {}
    idle_at, weights = dict.fromkeys(cards, 0.0), dict.fromkeys(cards, 0)

    def offer(unit: Unit, card: Card) -> _Offer:
        start, moved = idle_at[card], 0
        for value in unit.reads:
            if (producer := units.owner.get(value)) and home[producer] is not card:
                nbytes = symbolic.roughly(value.type.nbytes)
                start = max(start, finish[producer] + nbytes / device.pcie_bandwidth)
                moved += nbytes
        return _Offer(start + cost.node_seconds(unit.node, device), weights[card], moved)

    for unit in units.order:
        offers = {card: offer(unit, card) for card in cards if weights[card] + unit.weight_bytes <= card.free}
        if not offers:
            return None
        card = home[unit] = min(
            (rank(unit, each), index, card) for index, (card, each) in enumerate(offers.items())
        )[2]
        finish[unit] = idle_at[card] = offers[card].finish
        weights[card] += unit.weight_bytes
    pieces = _pieces(units, home)
    fits = all(
        sum(Tally(each.units).nbytes for each in pieces if card in each.cards) <= card.free for card in cards
    )
    return pieces if fits else None


def _pieces(units: Units, home: Mapping[Unit, Card]) -> list[Piece]:
    """A piece ends where another card waits for it, and a new one starts where it must wait itself."""
    awaited = {each for unit in units.order for each in units.producers(unit) if home[each] is not home[unit]}
    pieces: list[Piece] = []
    growing: dict[Card, int] = {}
    number: dict[Unit, int] = {}
    for unit in units.order:
        card = home[unit]
        if card not in growing or any(number[each] > growing[card] for each in units.producers(unit)):
            growing[card] = len(pieces)
            pieces.append(Piece([], [card]))
        number[unit] = growing[card]
        pieces[number[unit]].units.append(unit)
        if unit in awaited:
            del growing[card]
    return pieces


PLACEMENTS: Mapping[str, Placement] = {
    "EarliestFinish": partial(_schedule, lambda unit, offer: (offer.finish, offer.moved)),
    "EvenMemory": partial(
        _schedule, lambda unit, offer: (offer.weights if unit.weight_bytes else 0, offer.moved)
    ),
    "Pipeline": lambda units, cards: load_balanced(units, cards, len(cards)),
}


def check_algorithms(config: GlowConfig) -> None:
    problems = Problems()
    for key, known in ((PLACEMENT, [*PLACEMENTS]), (PARALLELIZATION, [*PARALLELIZATIONS])):
        if config.dag_optimizer.enabled and (name := str(config[key])) not in (NONE, *known):
            choices = f"{', '.join(known)} or {NONE}.{did_you_mean(name, [NONE, *known])}"
            problems.add(config.history(key)[-1].origin, f"{key}={name}: expected {choices}")
    problems.refuse()
