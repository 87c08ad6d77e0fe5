"""Glow's `nnpi` namespace."""

from glowcfg import Group, Int32, Need, flag
from glowcfg.engine.flags.marks import FlagScope
from glowcfg.engine.flags.needs import device, off, on

_NNPI = device("NNPI")
_SPLITTING = Need(
    "needs nnpi.num_parallel_chunks",
    ("nnpi.num_parallel_chunks=2",),
    lambda config, _: config.nnpi.num_parallel_chunks or config.generic.backend_specific_opts,
)


class NnpiFlags(Group):
    """The emulated NNPI device."""

    model_parallel_split_alignment: Int32 = flag(
        1,
        "Makes the pieces of a model-parallel split a multiple of this many elements. 1 defers to the "
        "backend option NNPIModelParallelSplitAlignment.",
        name="glow_nnpi_model_parallel_split_alignment",
        aliases=["ModelParallelSplitAlignment"],
        minimum=1,
        needs=[_NNPI, _SPLITTING],
        marks=[FlagScope("split weights whose pieces are not aligned")],
    )
    num_parallel_chunks: Int32 = flag(
        0,
        "Splits large nodes into up to this many pieces. 0 defers to the backend option "
        "NNPINumParallelChunks.",
        name="glow_nnpi_num_parallel_chunks",
        aliases=["NumParallelChunks"],
        minimum=0,
        needs=[_NNPI, off("dag_optimizer.enabled")],
        marks=[FlagScope("nodes that are large enough to split")],
    )
    lower_all_batch_matmul: bool = flag(
        False,
        "Lowers every BatchMatMul to MatMuls, even those that the device supports.",
        name="glow_nnpi_lower_all_batch_matmul",
        aliases=["LowerAllBatchMatMul"],
        needs=[_NNPI, off("nnpi.disable_transforms")],
        marks=[FlagScope("a BatchMatMul that the device supports")],
    )
    accept_unary_sls: bool = flag(
        False,
        "Lets the device take sparse-lengths sums over tables of one column.",
        name="glow_nnpi_accept_unary_sls",
        aliases=["AcceptUnarySLS"],
        needs=[_NNPI],
        marks=[FlagScope("lookups in tables of one column")],
    )
    specialize_all_one_sls: bool = flag(
        False,
        "Runs a lookup whose lengths are all 1 as a gather. For a quantized table it is modelled only: the "
        "device's network marks the lookup, and the same kernel runs.",
        name="glow_nnpi_specialize_all_one_sls",
        aliases=["SpecializeAllOneSLS"],
        needs=[_NNPI],
        marks=[FlagScope("lookups whose bags all hold one row")],
    )
    disable_transforms: bool = flag(
        False,
        "Skips the device's own rewrites after lowering.",
        name="glow_disable_nnpi_transforms",
        aliases=["DisableTransforms"],
        needs=[_NNPI],
        marks=[FlagScope("nodes that the device's own rewrites would change")],
    )
    enable_custom_ia_kernels: bool = flag(
        False,
        "Runs nodes on the kernels in nnpi.injected_ia_op_kernel_path, where it has one for them, "
        "and allows casts from float32 to int32 and from int32 to bool.",
        name="glow_enable_nnpi_custom_ia_kernels",
        aliases=["EnableCustomIAKernels"],
        needs=[_NNPI],
        marks=[FlagScope("nodes that have an IA kernel")],
    )
    enable_custom_dsp_kernels: bool = flag(
        False,
        "Runs nodes on the built-in DSP kernels, where there is one for them. Each is a step of its own, "
        "which is not fused with its neighbours.",
        name="glow_enable_nnpi_custom_dsp_kernels",
        aliases=["EnableCustomDSPKernels"],
        needs=[_NNPI],
        marks=[FlagScope("nodes that have a DSP kernel")],
    )
    dump_compiler_data: bool = flag(
        False,
        "Writes each partition's network of tensors and layers to icet_file_PARTITION, as JSON.",
        name="glow_dump_nnpi_compiler_data",
        aliases=["DumpCompilerData"],
        needs=[_NNPI],
        marks=[FlagScope("partitions that the device compiles")],
    )
    use_per_partition_icet_config: bool = flag(
        False,
        "Compiles each partition by its own icet_config_PARTITION.json, which is started if it is missing.",
        name="glow_use_per_partition_icet_config",
        aliases=["UsePerPartitionIcetConfig"],
        needs=[_NNPI],
        marks=[FlagScope("partitions that the device compiles")],
    )
    injected_ia_op_kernel_path: str = flag(
        "",
        "The shared library that holds custom IA kernels. Files cannot set it, since it runs code.",
        name="glow_injected_ia_op_kernel_path",
        aliases=["InjectedIAOpKernelPath"],
        writable=False,
        runs_code=True,
        needs=[_NNPI, on("nnpi.enable_custom_ia_kernels")],
        marks=[FlagScope("nodes that the library has a kernel for")],
    )
    dump_custom_kernel_files: bool = flag(
        False,
        "Writes the custom kernels that a network uses to files.",
        name="glow_dump_custom_kernel_files",
        aliases=["DumpCustomKernelFiles"],
        needs=[_NNPI],
        marks=[FlagScope("nodes that run on custom IA or DSP kernels")],
    )
