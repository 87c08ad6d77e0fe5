# Each flag at its default.
# Generated from the definitions in glowcfg/flags/glow by `python -m glowcfg.cli.generate`.
# To make an option, copy this file and uncomment some flags.

## Improves the placement and parallelism of partitions, using the cost model. No effect yet in this version.
## (--glow_use_dag_optimizer, bool)
# enabled: false

## How many pieces the DAG optimizer splits a node into. No effect yet in this version.
## (--glow_dag_optimizer_num_parallel_chunks, int32)
# num_parallel_chunks: 1

## The DAG optimizer's placement algorithm. The word None chooses none. No effect yet in this version.
## (--glow_dag_optimizer_placement_tagging_algorithm, string)
# placement_tagging_algorithm: None

## The DAG optimizer's parallelization algorithm. The word None chooses none. No effect yet in this version.
## (--glow_dag_optimizer_parallelization_tagging_algorithm, string)
# parallelization_tagging_algorithm: None
