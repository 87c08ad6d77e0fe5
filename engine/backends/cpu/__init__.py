"""The CPU backend. Python settles every address in a plan, and the C kernels run it in one call."""

from collections.abc import Callable

from glowcfg.engine import ir
from glowcfg.engine.backends.backend import NO_HINTS, DeviceBackend, DeviceKind, Hints
from glowcfg.engine.backends.cpu import recurrence, steps  # noqa: F401  (these register the steps)
from glowcfg.engine.backends.cpu.fused_nodes import FusedProduct
from glowcfg.engine.backends.cpu.plan import KernelPlan
from glowcfg.engine.backends.cpu.target import TARGET
from glowcfg.engine.backends.cpu.translation import build_template
from glowcfg.engine.backends.native import require_kernels
from glowcfg.engine.flags import flag_key
from glowcfg.engine.symbolic import NO_SIZES, Valuation
from glowcfg.phrases import counted

_CPU_ISA = flag_key("cpu.isa")
_MATMUL_PRECISION = flag_key("cpu.matmul_precision")
_CPU_THREADS = flag_key("cpu.threads")


def _multiplies_floats(node: ir.Node) -> bool:
    products = ir.MatMul | ir.BatchMatMul | ir.FullyConnected | ir.Filtered | FusedProduct
    return isinstance(node, products) and node.type.kind in (ir.ElemKind.FLOAT, ir.ElemKind.FLOAT16)


class CpuBackend(DeviceBackend):
    kind = DeviceKind(
        "CPU",
        flag_key("runtime.cpu_memory"),
        takes_bf16=True,
        shares_memory=True,
        takes_varying_sizes=True,
        overlaps_runs=True,
    )
    target = TARGET

    def compile(self, function: ir.Function, hints: Hints = NO_HINTS) -> KernelPlan:
        return self.compile_varying(function, hints)(NO_SIZES)

    def compile_varying(
        self, function: ir.Function, hints: Hints = NO_HINTS
    ) -> Callable[[Valuation], KernelPlan]:
        require_kernels()
        processor, journal = self.processor, self.journal
        journal.acted(_CPU_ISA, f"ran the {processor.isa_name} kernels")
        journal.acted(_CPU_THREADS, f"ran kernels on {counted(processor.threads, 'thread')}")
        if processor.multiplies_in_bf16 and any(map(_multiplies_floats, function)):
            how = "" if processor.has_bf16 else ", emulated, as these kernels have no bfloat16 instruction"
            journal.acted(_MATMUL_PRECISION, f"multiplied in bfloat16{how}")
        return build_template(function, processor).at
