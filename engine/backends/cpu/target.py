"""How graphs are prepared for the C kernels."""

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu import (
    attention,
    depthwise,
    dynamic_quantization,
    fusion,
    recognition,
    winograd,
)
from glowcfg.engine.passes import Target

OWN_PASSES = (
    recognition.FUSE_BIAS,
    recognition.FUSE_LAYER_NORMALIZATION,
    recognition.FUSE_GELU,
    recognition.FUSE_SWISH,
    attention.FUSE_ATTENTION,
    dynamic_quantization.FUSE_DYNAMIC_QUANTIZATION,
    recognition.EXPAND_POWERS,
    winograd.USE_WINOGRAD,
    depthwise.FUSE_DEPTHWISE,
    fusion.FUSE_EPILOGUE,
    fusion.FUSE_ELEMENTWISE,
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
