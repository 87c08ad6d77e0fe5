"""How graphs are prepared for the C kernels."""

from glowcfg.engine import ir
from glowcfg.engine.passes import Target

OWN_PASSES = (
    "FuseBias",
    "FuseLayerNormalization",
    "FuseGelu",
    "FuseSwish",
    "FuseAttention",
    "FuseDynamicQuantization",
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


TARGET = Target("CPU", _lowers, _fuses_activation, OWN_PASSES)
