"""Glow's `dag_optimizer` namespace."""

from glowcfg import Group, Int32, Need, flag
from glowcfg.engine.flags.marks import FlagScope
from glowcfg.engine.flags.needs import SEVERAL_DEVICES, backends_of, on

_OPTIMIZER = on("dag_optimizer.enabled")
_CHUNKS = Need(
    "needs at least two chunks",
    ("dag_optimizer.num_parallel_chunks=2",),
    lambda config, _: config.dag_optimizer.num_parallel_chunks > 1,
)
_PARALLELIZATION = Need(
    "needs a parallelization algorithm",
    ("dag_optimizer.parallelization_tagging_algorithm=Auto",),
    lambda config, _: config.dag_optimizer.parallelization_tagging_algorithm != "None",
)
_SOME_WORK = Need(
    "needs an algorithm to run",
    (*_PARALLELIZATION.settings, *_CHUNKS.settings),
    lambda config, backends: (
        config.dag_optimizer.placement_tagging_algorithm != "None"
        or (_PARALLELIZATION.is_met(config, backends) and _CHUNKS.is_met(config, backends))
        or "NNPI" in backends_of(config, backends)  # whose own splitting it stops
    ),
)


class DagOptimizerFlags(Group):
    """Improving a network after it is partitioned."""

    enabled: bool = flag(
        False,
        "Improves the placement and parallelism of partitions, using the cost model.",
        name="glow_use_dag_optimizer",
        aliases=["UseDAGOptimizer"],
        needs=[_SOME_WORK],
        marks=[FlagScope("nodes that its algorithms can split or spread")],
    )
    num_parallel_chunks: Int32 = flag(
        1,
        "How many pieces the DAG optimizer splits a node into.",
        name="glow_dag_optimizer_num_parallel_chunks",
        aliases=["DAGOptimizerNumParallelChunks"],
        minimum=0,
        needs=[_OPTIMIZER, _PARALLELIZATION],
        marks=[FlagScope("products and convolutions that can be split")],
    )
    placement_tagging_algorithm: str = flag(
        "None",
        "How the DAG optimizer places nodes: EarliestFinish, EvenMemory, Pipeline or None.",
        name="glow_dag_optimizer_placement_tagging_algorithm",
        aliases=["DAGOptimizerPlacementTaggingAlgorithm"],
        needs=[_OPTIMIZER, SEVERAL_DEVICES],
        marks=[FlagScope("work that the algorithm spreads over devices")],
    )
    parallelization_tagging_algorithm: str = flag(
        "None",
        "How the DAG optimizer splits heavy nodes: Data, Model, Auto or None.",
        name="glow_dag_optimizer_parallelization_tagging_algorithm",
        aliases=["DAGOptimizerParallelizationTaggingAlgorithm"],
        needs=[_OPTIMIZER, _CHUNKS],
        marks=[FlagScope("products and convolutions that can be split")],
    )
