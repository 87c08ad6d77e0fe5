# Each flag at its default.
# Generated from the definitions in engine/flags by `python -m glowcfg.engine.commands.generate`.
# To make an option, copy this file and uncomment some flags.

## Threads that run kernels. 0 means the cores that the process may use. (--cpu_threads, int32)
# threads: 0

## The kernels' instruction set. auto picks the widest that the processor has. (--cpu_isa, string)
# isa: auto

## Precision of the inputs of matrix products and convolutions. (--cpu_matmul_precision, string)
# matmul_precision: fp32
