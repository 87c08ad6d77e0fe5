"""The flags of the CPU backend."""

from glowcfg import Group, Int32, flag
from glowcfg.engine.flags.marks import FlagScope, Mark
from glowcfg.engine.flags.needs import KERNELS, device


class CpuFlags(Group):
    """The C kernels: their threads, instruction set and precision."""

    threads: Int32 = flag(
        0,
        "Threads that run kernels. 0 means the cores that the process may use.",
        minimum=0,
        maximum=1024,
        needs=[KERNELS],
        marks=[FlagScope("partitions that run on the C kernels"), Mark.SHAPES_HOST],
    )
    isa: str = flag(
        "auto",
        "The kernels' instruction set. auto picks the widest that the processor has.",
        choices=("auto", "avx512", "avx2", "generic"),
        needs=[KERNELS],
        marks=[FlagScope("partitions that run on the C kernels"), Mark.SHAPES_HOST],
    )
    matmul_precision: str = flag(
        "fp32",
        "Precision of the inputs of matrix products and convolutions.",
        choices=("fp32", "bf16"),
        needs=[device("CPU")],
        marks=[FlagScope("float products and convolutions"), Mark.SHAPES_HOST, Mark.LOSES_PRECISION],
    )
