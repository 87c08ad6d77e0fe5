# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Fewest devices to spread the embedding tables over. (--glow_snn_partitioning_num_cards, int32)
# num_cards: 1

## KiB of embedding tables that one device may hold. The default of 1 sets no budget.
## (--glow_snn_partitioning_kbytes_per_card, int64)
# sls_table_kbytes_per_card: 1

## Cores for each partition of embedding lookups. Each is a thread, up to cpu.threads. 0 gives all.
## (--glow_snn_partitioning_num_cores_sls, int32)
# num_cores_sls: 1

## Cores for the partition that holds the rest. Each is a thread, up to cpu.threads. 0 gives all.
## (--glow_snn_partitioning_num_cores_other, int32)
# num_cores_other: 1

## Spreads embedding lookups over the devices, and copies the rest of the model to each.
## (--glow_use_sparsenn_partitioning_scheme, bool)
# enabled: false

## Joins the results of each lookup partition, so that one tensor leaves it.
## (--glow_sparsenn_partitioning_add_sls_concats, bool)
# add_sls_concats: false

## Balances tables by the modelled cost of their lookups, not by their number.
## (--glow_sparsenn_partitioning_balance_perf_model, bool)
# balance_perf_model: false

## Keeps a layer normalisation that follows a lookup in that lookup's partition.
## (--glow_sparsenn_partitioning_pair_ln_with_sls, bool)
# pair_ln_with_sls: false

## Keeps a Tile that follows a lookup of batch 1 in that lookup's partition.
## (--glow_sparsenn_partitioning_pair_tile_with_sls, bool)
# pair_tile_with_sls: false

## Kinds of node that stay with the lookup they follow, with commas between: Concat, LayerNorm, Tile, Tanh.
## (--glow_sparsenn_partitioning_pair_sls_with, string)
# pair_sls_with: ''

## Most inputs in each piece when a Concat of lookups is split over devices.
## (--glow_sparsenn_partitioning_concat_split_size, int32)
# concat_split_size: 1

## Lets a data-parallel split include a Reshape that changes the batch dimension.
## (--glow_sparsenn_parallelize_reshape_on_batch_dim, bool)
# parallelize_reshape_on_batch_dim: true
