"""Chooses the scheme. If the preferred one finds no fit, a simpler one is used, and the DAG says so."""

from collections.abc import Sequence

from glowcfg.engine import ir, symbolic
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.journal import Journal
from glowcfg.engine.partition import optimizer, sequential
from glowcfg.engine.partition.cards import Card, is_mixed, roomiest_first
from glowcfg.engine.partition.dag import Dag, Piece, cut, whole
from glowcfg.engine.partition.partition_file import PartitionEntry, user_defined
from glowcfg.engine.partition.shortfall import does_not_fit, largest_bytes, largest_value, no_room_for
from glowcfg.engine.partition.units import Tally, Units
from glowcfg.phrases import counted

_DAG_OPTIMIZER_ENABLED = flag_key("dag_optimizer.enabled")
_NUM_PARALLEL_CHUNKS = flag_key("dag_optimizer.num_parallel_chunks")
_ENABLE_LOAD_BALANCED_PARTITIONING = flag_key("generic.enable_load_balanced_partitioning")
_PARTITION_FILE = flag_key("runtime.partition_file")


def partition(
    function: ir.Function,
    cards: Sequence[Card],
    config: GlowConfig,
    journal: Journal,
    entries: Sequence[PartitionEntry] = (),
) -> Dag:
    """Takes over an optimized function. `entries` are those of a partition file."""
    notes: list[str] = []
    if config.dag_optimizer.enabled:
        _parallelize(function, cards[0], config, journal)
    if entries:
        dag = user_defined(function, cards, entries)
        journal.acted(_PARTITION_FILE, f"made {counted(len(dag.partitions), 'partition')} as the file says")
    else:
        dag = (
            _by_tables(function, cards, config, journal, notes)
            or _by_algorithm(function, cards, config, journal, notes)
            or _by_memory(function, cards, config, journal, notes)
        )
    roomiest = roomiest_first(cards)[0]
    if largest_bytes(function) > roomiest.free and (value := largest_value(function)):
        raise no_room_for(f"the result of {value.label}", value.type.nbytes, roomiest)
    dag.notes += [f"{note}, so the {dag.scheme} scheme was used." for note in notes]
    return dag


def _parallelize(function: ir.Function, card: Card, config: GlowConfig, journal: Journal) -> None:
    algorithm = config.dag_optimizer.parallelization_tagging_algorithm
    chunks = config.dag_optimizer.num_parallel_chunks
    if algorithm == optimizer.NONE or chunks < 2:
        return
    if count := optimizer.parallelize(function, algorithm, chunks, card.backend.kind.performance):
        for key in (_DAG_OPTIMIZER_ENABLED, optimizer.PARALLELIZATION, _NUM_PARALLEL_CHUNKS):
            journal.acted(key, f"split {counted(count, 'node')} into up to {chunks} pieces each")


def _by_tables(
    function: ir.Function, cards: Sequence[Card], config: GlowConfig, journal: Journal, notes: list[str]
) -> Dag | None:
    if not config.sparsenn.enabled:
        return None
    from glowcfg.engine.partition.sparsenn import sparsenn  # late, since few compiles ask for it

    found = "the devices are not alike" if is_mixed(cards) else sparsenn(function, cards, config, journal)
    if isinstance(found, Dag):
        return found
    notes.append(f"SparseNN gave no plan, as {found}")
    return None


def _by_algorithm(
    function: ir.Function, cards: Sequence[Card], config: GlowConfig, journal: Journal, notes: list[str]
) -> Dag | None:
    algorithm = config.dag_optimizer.placement_tagging_algorithm
    if not config.dag_optimizer.enabled or algorithm == optimizer.NONE or not function.saves:
        return None
    if is_mixed(cards):
        notes.append(f"{algorithm} placement needs devices that are alike")
        return None
    units = Units(function)
    pieces = optimizer.PLACEMENTS[algorithm](units, cards)
    if pieces is None:
        notes.append(f"{algorithm} placement found no fit")
    if not pieces or len(pieces) == 1:
        return None
    for key in (_DAG_OPTIMIZER_ENABLED, optimizer.PLACEMENT):
        journal.acted(key, f"placed {len(pieces)} partitions by {algorithm}")
    return cut(units, pieces, algorithm)


def _by_memory(
    function: ir.Function, cards: Sequence[Card], config: GlowConfig, journal: Journal, notes: list[str]
) -> Dag:
    floor = largest_bytes(function)
    mixed, roomiest = is_mixed(cards), roomiest_first(cards)[0]
    dag = whole(function, roomiest)
    if not mixed and symbolic.larger(floor, dag.partitions[0].nbytes) <= roomiest.free:
        return dag
    units = Units(function)
    simplest = sequential.heterogeneous if mixed else sequential.memory_bound

    def plan_on(others: Sequence[Card]) -> list[Piece] | None:
        return simplest(units, others) if floor <= max(card.free for card in others) else None

    sizes_vary = symbolic.varies(floor, Tally(units.order).nbytes)
    if (
        sizes_vary
        and not mixed
        and floor <= roomiest.free
        and (plans := sequential.for_any_size(units, cards))
    ):
        return _filled_or_balanced(units, *plans, config, journal, notes)
    pieces = plan_on(cards)
    if pieces is None:
        raise does_not_fit(units, cards, lambda others: plan_on(others) is not None)
    if mixed:
        return cut(units, pieces, "heterogeneous")
    return _filled_or_balanced(units, pieces, sequential.load_balanced(units, cards), config, journal, notes)


def _filled_or_balanced(
    units: Units,
    filled: list[Piece],
    balanced: list[Piece] | None,
    config: GlowConfig,
    journal: Journal,
    notes: list[str],
) -> Dag:
    if config.generic.enable_load_balanced_partitioning:
        if balanced:
            return cut(units, balanced, "load-balanced")
        notes.append("Load balancing found no fit")
    elif balanced and [each.units for each in balanced] != [each.units for each in filled]:
        journal.acted(_ENABLE_LOAD_BALANCED_PARTITIONING, "filled each device in turn")
    return cut(units, filled, "memory-bound")
