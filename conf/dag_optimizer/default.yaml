# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Improves the placement and parallelism of partitions, using the cost model. (--glow_use_dag_optimizer,
## bool)
# enabled: false

## How many pieces the DAG optimizer splits a node into. (--glow_dag_optimizer_num_parallel_chunks, int32)
# num_parallel_chunks: 1

## How the DAG optimizer places nodes: EarliestFinish, EvenMemory, Pipeline or None.
## (--glow_dag_optimizer_placement_tagging_algorithm, string)
# placement_tagging_algorithm: None

## How the DAG optimizer splits heavy nodes: Data, Model, Auto or None.
## (--glow_dag_optimizer_parallelization_tagging_algorithm, string)
# parallelization_tagging_algorithm: None
