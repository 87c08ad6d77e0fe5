# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Makes the pieces of a model-parallel split a multiple of this many elements. 1 defers to the backend option
## NNPIModelParallelSplitAlignment. (--glow_nnpi_model_parallel_split_alignment, int32)
# model_parallel_split_alignment: 1

## Splits large nodes into up to this many pieces. 0 defers to the backend option NNPINumParallelChunks.
## (--glow_nnpi_num_parallel_chunks, int32)
# num_parallel_chunks: 0

## Lowers every BatchMatMul to MatMuls, even those that the device supports.
## (--glow_nnpi_lower_all_batch_matmul, bool)
# lower_all_batch_matmul: false

## Lets the device take sparse-lengths sums over tables of one column. (--glow_nnpi_accept_unary_sls, bool)
# accept_unary_sls: false

## Runs a lookup whose lengths are all 1 as a gather. For a quantized table it is modelled only: the device's
## network marks the lookup, and the same kernel runs. (--glow_nnpi_specialize_all_one_sls, bool)
# specialize_all_one_sls: false

## Skips the device's own rewrites after lowering. (--glow_disable_nnpi_transforms, bool)
# disable_transforms: false

## Runs nodes on the kernels in nnpi.injected_ia_op_kernel_path, where it has one for them, and allows casts
## from float32 to int32 and from int32 to bool. (--glow_enable_nnpi_custom_ia_kernels, bool)
# enable_custom_ia_kernels: false

## Runs nodes on the built-in DSP kernels, where there is one for them. Each is a step of its own, which is
## not fused with its neighbours. (--glow_enable_nnpi_custom_dsp_kernels, bool)
# enable_custom_dsp_kernels: false

## Writes each partition's network of tensors and layers to icet_file_PARTITION, as JSON.
## (--glow_dump_nnpi_compiler_data, bool)
# dump_compiler_data: false

## Compiles each partition by its own icet_config_PARTITION.json, which is started if it is missing.
## (--glow_use_per_partition_icet_config, bool)
# use_per_partition_icet_config: false

## The shared library that holds custom IA kernels. Files cannot set it, since it runs code.
## (--glow_injected_ia_op_kernel_path, string, start-up only)
# injected_ia_op_kernel_path: ''

## Writes the custom kernels that a network uses to files. (--glow_dump_custom_kernel_files, bool)
# dump_custom_kernel_files: false
