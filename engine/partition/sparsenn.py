"""SparseNN: the embedding tables are spread over the cards, and the rest of the model is copied to each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from glowcfg.engine import ir
from glowcfg.engine.backends import Hints
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.journal import Journal
from glowcfg.engine.partition import cost
from glowcfg.engine.partition.cards import Card, roomiest_first
from glowcfg.engine.partition.dag import Dag, Piece, cut
from glowcfg.engine.partition.lookup_groups import Grouping, find_lookups, join_links, split_concats
from glowcfg.engine.partition.units import Tally, Unit, Units
from glowcfg.errors import ModelError, SettingsError
from glowcfg.phrases import counted

_ADD_SLS_CONCATS = flag_key("sparsenn.add_sls_concats")
_SPARSENN_ENABLED = flag_key("sparsenn.enabled")
_NUM_CORES_OTHER = flag_key("sparsenn.num_cores_other")
_NUM_CORES_SLS = flag_key("sparsenn.num_cores_sls")

_KIB = 1024
_DEFAULTS = GlowConfig()
_BUDGET = flag_key("sparsenn.sls_table_kbytes_per_card")
_PLACEMENT_EFFECTS = {
    flag_key("sparsenn.num_cards"): "spread the tables over more devices",
    _BUDGET: "kept each device's tables within the budget",
    flag_key("sparsenn.balance_perf_model"): "placed the tables by the modelled time of their lookups",
    flag_key("sparsenn.pair_ln_with_sls"): "kept layer normalisations with their lookups",
    flag_key("sparsenn.pair_tile_with_sls"): "kept Tiles with their lookups",
    flag_key("sparsenn.pair_sls_with"): "kept the nodes that follow lookups with them",
    flag_key("runtime.big_table_threshold_bytes"): "changed which tables are placed by size",
}


@dataclass(eq=False)
class _LookupGroup:
    """Lookups that must share a card, with the nodes that are paired with them."""

    units: list[Unit]
    tables: int  # in bytes
    nbytes: int
    cost: float


@dataclass(eq=False)
class _Shelf:
    """A card, as it is filled."""

    card: Card
    room: float
    table_room: float
    groups: list[_LookupGroup] = field(default_factory=list)
    tables: int = 0
    cost: float = 0


def sparsenn(function: ir.Function, cards: Sequence[Card], config: GlowConfig, journal: Journal) -> Dag | str:
    """The partitions, or else why this scheme gives none."""
    flags = config.sparsenn
    if not find_lookups(function):
        return "the model has no embedding lookup"
    if len(cards) < flags.num_cards:
        raise SettingsError(
            f"sparsenn.num_cards={flags.num_cards}, but the host has {counted(len(cards), 'device')} to use. "
            f"Set generic.num_devices={flags.num_cards}."
        )
    combining = split_concats(function, config, journal)
    arranged = _arrange(function, cards, config, combining)
    if arranged is None:
        if config[_BUDGET] != _DEFAULTS[_BUDGET]:
            raise _over_budget(function, cards, config, combining)
        return "the tables do not fit beside a copy of the rest of the model"
    units, pieces = arranged
    for key in _PLACEMENT_EFFECTS.keys() & config.changed():
        without = _arrange(function, cards, config.replace({key: _DEFAULTS[key]}), combining)
        if without is None or _outline(without[1]) != _outline(pieces):
            journal.acted(key, _PLACEMENT_EFFECTS[key])
    if cards[0].backend.kind.cores or config.onnxifi.save_dag:
        journal.acted(_NUM_CORES_SLS, f"asked for {counted(flags.num_cores_sls, 'core')} for the lookups")
        journal.acted(_NUM_CORES_OTHER, f"asked for {counted(flags.num_cores_other, 'core')} for the rest")
    journal.acted(_SPARSENN_ENABLED, f"spread the lookups over {counted(len(pieces) - 1, 'partition')}")
    dag = cut(units, pieces, "SparseNN")
    if flags.add_sls_concats and (joined := join_links(dag)):
        journal.acted(_ADD_SLS_CONCATS, f"joined {joined} results before they leave their devices")
    return dag


def _outline(pieces: Sequence[Piece]) -> list[object]:
    return [({unit.node for unit in piece.units}, piece.cards) for piece in pieces]


def _groups(
    function: ir.Function, card: Card, config: GlowConfig, combining: set[ir.Node]
) -> tuple[Units, list[_LookupGroup], list[Unit]]:
    """Also gives the units that are in no group."""
    grouping = Grouping(function, config, combining)
    units = Units(function, grouping.preparing)
    members: dict[ir.Node | None, list[Unit]] = {None: []}
    for unit in units.order:
        members.setdefault(grouping.leader(unit.node), []).append(unit)
    dense, groups = members.pop(None), []
    for own in members.values():
        lookups = [unit.node for unit in own if isinstance(unit.node, ir.EmbeddingLookup)]
        stored = ir.post_order((table for each in lookups for table in each.tables), units.owner.__contains__)
        tables = sum(each.type.nbytes for each in stored if isinstance(each, ir.Storage))
        is_modelled = config.sparsenn.balance_perf_model
        price = cost.seconds(lookups, card.backend.kind.performance) if is_modelled else len(lookups)
        groups.append(_LookupGroup(own, tables, Tally(own).nbytes, price))
    return units, groups, dense


def _arrange(
    function: ir.Function, cards: Sequence[Card], config: GlowConfig, combining: set[ir.Node]
) -> tuple[Units, list[Piece]] | None:
    flags, cards = config.sparsenn, roomiest_first(cards)
    units, groups, dense = _groups(function, cards[0], config, combining)
    dense_bytes = Tally(dense).nbytes
    is_budgeted = config[_BUDGET] != _DEFAULTS[_BUDGET]
    table_room = flags.sls_table_kbytes_per_card * _KIB if is_budgeted else float("inf")
    # As in Glow, counts that divide the host come first, since they leave room for whole copies.
    larger = [count for count in range(flags.num_cards + 1, len(cards) + 1) if len(cards) % count == 0]
    for count in (flags.num_cards, *larger):
        for threshold in (config.runtime.big_table_threshold_bytes, -1):
            shelves = [_Shelf(card, card.free - dense_bytes, table_room) for card in cards[:count]]
            if min(shelf.room for shelf in shelves) >= 0 and _deal(groups, shelves, threshold):
                pieces = [
                    Piece(
                        [unit for group in shelf.groups for unit in group.units],
                        [shelf.card],
                        f"SLSPartition_{number}",
                        Hints(flags.num_cores_sls),
                    )
                    for number, shelf in enumerate(shelves)
                    if shelf.groups
                ]
                rest = Piece(dense, cards[:count], "NonSLSPartition_", Hints(flags.num_cores_other))
                return units, [*pieces, rest]
    return None


def _deal(groups: Sequence[_LookupGroup], shelves: Sequence[_Shelf], threshold: int) -> bool:
    """Big tables go to the emptiest card, largest first. The others go to the idlest, costliest first."""

    def put(group: _LookupGroup, burden: Callable[[_Shelf], float]) -> bool:
        fitting = [each for each in shelves if group.nbytes <= each.room and group.tables <= each.table_room]
        if fitting:
            shelf = min(fitting, key=burden)
            shelf.groups.append(group)
            shelf.room, shelf.table_room = shelf.room - group.nbytes, shelf.table_room - group.tables
            shelf.tables, shelf.cost = shelf.tables + group.tables, shelf.cost + group.cost
        return bool(fitting)

    big = sorted((each for each in groups if each.tables > threshold), key=lambda each: -each.tables)
    small = sorted((each for each in groups if each.tables <= threshold), key=lambda each: -each.cost)
    placed_big = all(put(group, lambda shelf: shelf.tables) for group in big)
    return placed_big and all(put(group, lambda shelf: shelf.cost) for group in small)


def _over_budget(
    function: ir.Function, cards: Sequence[Card], config: GlowConfig, combining: set[ir.Node]
) -> ModelError:
    """No other scheme would keep to the budget, so none is tried."""
    groups = _groups(function, cards[0], config, combining)[1]
    budget, total = config.sparsenn.sls_table_kbytes_per_card, sum(group.tables for group in groups)
    largest = max(groups, key=lambda group: group.tables)
    problem = (
        f"the tables take {total:,} bytes, {largest.tables:,} of them for {largest.units[0].node.label}, "
        f"and do not fit on {counted(len(cards), 'device')} "
        f"under {_BUDGET}={budget} ({budget * _KIB:,} bytes)."
    )

    def fits(kib: int) -> bool:
        return _arrange(function, cards, config.replace({_BUDGET: kib}), combining) is not None

    too_little, enough = max(budget, 1), total // _KIB + 2
    if not fits(enough):
        return ModelError(f"{problem} Raise {cards[0].backend.kind.memory_flag} or generic.num_devices.")
    while enough - too_little > 1:
        middle = (too_little + enough) // 2
        too_little, enough = (too_little, middle) if fits(middle) else (middle, enough)
    return ModelError(f"{problem} {_BUDGET}={enough} would make them fit.")
