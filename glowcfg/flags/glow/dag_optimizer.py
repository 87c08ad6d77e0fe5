"""Glow's `dag_optimizer` namespace."""

from glowcfg.flags import Group, Int32, flag


class DagOptimizerFlags(Group):
    """Improving a network after it is partitioned."""

    enabled: bool = flag(
        False,
        "Improves the placement and parallelism of partitions, using the cost model.",
        name="glow_use_dag_optimizer",
        aliases=["UseDAGOptimizer"],
    )
    num_parallel_chunks: Int32 = flag(
        1,
        "How many pieces the DAG optimizer splits a node into.",
        name="glow_dag_optimizer_num_parallel_chunks",
        aliases=["DAGOptimizerNumParallelChunks"],
        minimum=0,
    )
    placement_tagging_algorithm: str = flag(
        "None",
        "How the DAG optimizer places nodes: EarliestFinish, EvenMemory, Pipeline or None.",
        name="glow_dag_optimizer_placement_tagging_algorithm",
        aliases=["DAGOptimizerPlacementTaggingAlgorithm"],
    )
    parallelization_tagging_algorithm: str = flag(
        "None",
        "How the DAG optimizer splits heavy nodes: Data, Model, Auto or None.",
        name="glow_dag_optimizer_parallelization_tagging_algorithm",
        aliases=["DAGOptimizerParallelizationTaggingAlgorithm"],
    )
