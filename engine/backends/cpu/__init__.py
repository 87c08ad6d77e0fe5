"""The CPU backend. Python settles every address in a plan, and the C kernels run it in one call."""

from glowcfg.engine import ir
from glowcfg.engine.backends.backend import NO_HINTS, Backend, DeviceKind, Hints
from glowcfg.engine.backends.cpu import attention, fusion, recognition, steps, winograd  # noqa: F401
from glowcfg.engine.backends.cpu.fused import FusedProduct
from glowcfg.engine.backends.cpu.plan import Plan
from glowcfg.engine.backends.cpu.translation import build_plan
from glowcfg.engine.passes import Target
from glowcfg.phrases import counted

OWN_PASSES = (
    "FuseBias",
    "FuseLayerNormalization",
    "FuseGelu",
    "FuseSwish",
    "FuseAttention",
    "ExpandPowers",
    "UseWinograd",
    "FuseEpilogue",
    "FuseElementwise",
)
_LOWERED = (
    ir.BatchNormalization,
    ir.BatchedAdd,
    ir.ChannelShuffle,
    ir.SpaceToDepth,
    ir.Resize,
    ir.LookupTable,
)


def _lowers(node: ir.Node) -> bool:
    return (
        node.mode is not ir.PaddingMode.CONSTANT if isinstance(node, ir.Pad) else isinstance(node, _LOWERED)
    )


def _fuses_activation(node: ir.Node, activation: ir.Node) -> bool:
    return node.type.kind is ir.ElemKind.FLOAT or node.type.kind in ir.BYTE_KINDS


def _multiplies_floats(node: ir.Node) -> bool:
    products = ir.MatMul | ir.BatchMatMul | ir.FullyConnected | ir.Filtered | FusedProduct
    return isinstance(node, products) and node.type.kind in (ir.ElemKind.FLOAT, ir.ElemKind.FLOAT16)


class CpuBackend(Backend):
    kind = DeviceKind("CPU", "runtime.cpu_memory", shares_memory=True)
    target = Target(kind.name, _lowers, _fuses_activation, OWN_PASSES)

    def compile(self, function: ir.Function, hints: Hints = NO_HINTS) -> Plan:
        processor, journal = self.processor, self.journal
        journal.acted("cpu.isa", f"ran the {processor.isa_name} kernels")
        journal.acted("cpu.threads", f"ran kernels on {counted(processor.threads, 'thread')}")
        if processor.multiplies_in_bf16 and any(map(_multiplies_floats, function)):
            how = "" if processor.has_bf16 else ", emulated, as these kernels have no bfloat16 instruction"
            journal.acted("cpu.matmul_precision", f"multiplied in bfloat16{how}")
        return build_plan(function, processor)
