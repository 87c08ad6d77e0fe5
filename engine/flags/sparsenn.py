"""Glow's `sparsenn` namespace."""

from glowcfg import Group, Int32, Int64, Need, flag
from glowcfg.engine.flags.marks import FlagScope
from glowcfg.engine.flags.needs import backends_of, device, on
from glowcfg.errors import did_you_mean

PAIRABLE_KINDS = ("Concat", "LayerNorm", "Tile", "Tanh")


_SCHEME = on("sparsenn.enabled")
_CORE_HINTS = Need(
    "is for NNPI devices and saved DAGs",
    ("onnxifi.backend_name=NNPI",),
    lambda config, known: "NNPI" in backends_of(config, known) or config.onnxifi.save_dag,
)


def parse_paired_kinds(text: str) -> tuple[str, ...]:
    """The node kinds in `sparsenn.pair_sls_with`."""
    kinds = tuple(kind.strip() for kind in text.split(",")) if text.strip() else ()
    for kind in kinds:
        if kind not in PAIRABLE_KINDS:
            raise ValueError(
                f"expected some of {', '.join(PAIRABLE_KINDS)}.{did_you_mean(kind, PAIRABLE_KINDS)}"
            )
    return kinds


class SparseNNFlags(Group):
    """Spreading embedding tables over devices."""

    num_cards: Int32 = flag(
        1,
        "Fewest devices to spread the embedding tables over.",
        name="glow_snn_partitioning_num_cards",
        aliases=["SparseNNPartitioningSchemeNumCards"],
        minimum=1,
        needs=[_SCHEME],
        marks=[FlagScope("tables that would otherwise take fewer devices")],
    )
    sls_table_kbytes_per_card: Int64 = flag(
        1,
        "KiB of embedding tables that one device may hold. The default of 1 sets no budget.",
        name="glow_snn_partitioning_kbytes_per_card",
        aliases=["SparseNNPartitioningSchemeSLSTableKBytesPerCard"],
        minimum=0,
        unit="KiB",
        needs=[_SCHEME],
        marks=[FlagScope("tables that would exceed the budget")],
    )
    num_cores_sls: Int32 = flag(
        1,
        "Cores for each partition of embedding lookups. Each is a thread, up to cpu.threads. 0 gives all.",
        name="glow_snn_partitioning_num_cores_sls",
        aliases=["SparseNNPartitioningSchemeNumCoresSLS"],
        minimum=0,
        needs=[_SCHEME, _CORE_HINTS],
        marks=[FlagScope("partitions of lookups")],
    )
    num_cores_other: Int32 = flag(
        1,
        "Cores for the partition that holds the rest. Each is a thread, up to cpu.threads. 0 gives all.",
        name="glow_snn_partitioning_num_cores_other",
        aliases=["SparseNNPartitioningSchemeNumCoresOther"],
        minimum=0,
        needs=[_SCHEME, _CORE_HINTS],
        marks=[FlagScope("the partition that follows the lookups")],
    )
    enabled: bool = flag(
        False,
        "Spreads embedding lookups over the devices, and copies the rest of the model to each.",
        name="glow_use_sparsenn_partitioning_scheme",
        aliases=["UseSparseNNPartitioningScheme"],
        marks=[FlagScope("embedding lookups that can be spread over devices that are alike")],
    )
    add_sls_concats: bool = flag(
        False,
        "Joins the results of each lookup partition, so that one tensor leaves it.",
        name="glow_sparsenn_partitioning_add_sls_concats",
        aliases=["SparseNNPartitioningAddSLSConcats"],
        needs=[_SCHEME],
        marks=[FlagScope("a partition with several lookups whose results can be joined")],
    )
    balance_perf_model: bool = flag(
        False,
        "Balances tables by the modelled cost of their lookups, not by their number.",
        name="glow_sparsenn_partitioning_balance_perf_model",
        aliases=["SparseNNPartitioningBalancePerfModel"],
        needs=[_SCHEME],
        marks=[FlagScope("tables that would be placed otherwise by their cost")],
    )
    pair_ln_with_sls: bool = flag(
        False,
        "Keeps a layer normalisation that follows a lookup in that lookup's partition.",
        name="glow_sparsenn_partitioning_pair_ln_with_sls",
        aliases=["SparseNNPartitioningPairLNWithSLS"],
        needs=[_SCHEME],
        marks=[FlagScope("a layer normalisation that follows a lookup")],
    )
    pair_tile_with_sls: bool = flag(
        False,
        "Keeps a Tile that follows a lookup of batch 1 in that lookup's partition.",
        name="glow_sparsenn_partitioning_pair_tile_with_sls",
        aliases=["SparseNNPartitioningPairTileWithSLS"],
        needs=[_SCHEME],
        marks=[FlagScope("a Tile that follows a lookup of batch 1")],
    )
    pair_sls_with: str = flag(
        "",
        "Kinds of node that stay with the lookup they follow, with commas between: Concat, LayerNorm, Tile,"
        " Tanh.",
        name="glow_sparsenn_partitioning_pair_sls_with",
        aliases=["SparseNNPartitioningPairSLSWith"],
        parser=parse_paired_kinds,
        needs=[_SCHEME],
        marks=[FlagScope("nodes of those kinds that follow a lookup")],
    )
    concat_split_size: Int32 = flag(
        1,
        "Most inputs in each piece when a Concat of lookups is split over devices.",
        name="glow_sparsenn_partitioning_concat_split_size",
        aliases=["SparseNNPartitioningConcatSplitSize"],
        minimum=1,
        needs=[_SCHEME],
        marks=[FlagScope("a Concat of lookups that sparsenn.pair_sls_with keeps with them")],
    )
    parallelize_reshape_on_batch_dim: bool = flag(
        True,
        "Lets a data-parallel split include a Reshape that changes the batch dimension.",
        name="glow_sparsenn_parallelize_reshape_on_batch_dim",
        aliases=["SparseNNParallelizeReshapeOnBatchDim"],
        needs=[device("NNPI")],
        marks=[FlagScope("a Reshape of the batch that nnpi.num_parallel_chunks would split")],
    )
