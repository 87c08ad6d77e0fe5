"""The flags of the CPU backend."""

from typing import ClassVar

from glowcfg import Group, Int32, flag
from glowcfg.engine.flags.scopes import KERNELS, Scope, Scopes, device


class CpuFlags(Group):
    """The C kernels: their threads, instruction set and precision."""

    threads: Int32 = flag(
        0, "Threads that run kernels. 0 means the cores that the process may use.", minimum=0, maximum=1024
    )
    isa: str = flag(
        "auto",
        "The kernels' instruction set. auto picks the widest that the processor has.",
        choices=("auto", "avx512", "avx2", "generic"),
    )
    matmul_precision: str = flag(
        "fp32", "Precision of the inputs of matrix products and convolutions.", choices=("fp32", "bf16")
    )

    _scopes: ClassVar[Scopes] = {
        "threads": Scope("partitions that run on the C kernels", KERNELS),
        "isa": Scope("partitions that run on the C kernels", KERNELS),
        "matmul_precision": Scope("float products and convolutions", device("CPU")),
    }
