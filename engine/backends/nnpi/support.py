"""What the device runs: its table of operators, and the limits that a table cannot state."""

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.backends.accelerator import USE_A_CPU, element_name, operators
from glowcfg.engine.ir import ElemKind, Node

MAX_RANK = 6
MAX_INDICES = 65_535

_HALF = (ElemKind.FLOAT16,)
_NARROW = (*_HALF, ElemKind.INT8Q)
_FLOATS = (ElemKind.FLOAT, *_HALF)
_REAL = (*_FLOATS, ElemKind.INT8Q)
_INTEGERS = (ElemKind.INT32, ElemKind.INT64)
_FUSED = (ElemKind.UINT8_FUSED, ElemKind.UINT8_FUSED_FP16, ElemKind.UINT4_FUSED_FP16)
_QUANTIZED = (ElemKind.INT8Q, ElemKind.UINT8Q, ElemKind.INT32Q)
_PLAIN = (*_FLOATS, *_INTEGERS, ElemKind.UINT8, ElemKind.BOOL)
ELEMENT_KINDS = (*_PLAIN, *_QUANTIZED, *_FUSED)

OPERATORS = operators(
    (ELEMENT_KINDS, "Save Splat Reshape Transpose Slice Concat Tile Gather SpaceToDepth"),
    ((*_REAL, *_INTEGERS), "Add Sub Mul Div Max Min Pow Fmod Modulo Abs Neg Relu Tanh Sigmoid Log Exp"),
    ((*_REAL, *_INTEGERS), "CmpEQ CmpNEQ CmpLT CmpLTE MatMul BatchedAdd CumSum ScatterData ArgMax ArgMin"),
    ((*_REAL, *_INTEGERS), "BatchedReduceAdd BatchedReduceMean BatchedReduceMin BatchedReduceMax"),
    (_REAL, "Convolution Convolution3D FullyConnected MaxPool AvgPool ResizeNearest BatchNormalization"),
    (_REAL, "SoftMax Select TopK SoftPlus Erf Sqrt"),
    (_FLOATS, "SparseLengthsSum SparseLengthsWeightedSum EmbeddingBag Embedding Quantize"),
    (_NARROW, "BatchMatMul Clip PRelu LayerNormalization Swish"),
    (_HALF, "Gelu ROIAlign"),
    (_PLAIN, "ConvertTo"),
    (_QUANTIZED, "Dequantize RescaleQuantized"),
    ((ElemKind.INT8Q,), "ChannelwiseQuantizedConvolution RowwiseQuantizedFullyConnected LookupTable"),
    ((ElemKind.UINT8Q, ElemKind.UINT8), "RowwiseQuantizedSparseLengthsWeightedSum"),
    (_FUSED, "FusedRowwiseQuantizedSparseLengthsSum FusedRowwiseQuantizedSparseLengthsWeightedSum"),
    (_FUSED, "EmbeddingBagByteRowwiseOffsets"),
)

_IA_CASTS = ((ElemKind.FLOAT, ElemKind.INT32), (ElemKind.INT32, ElemKind.BOOL))


def is_ia_cast(node: Node) -> bool:
    """Whether it is one of the casts that only the device's IA cores can do."""
    return isinstance(node, ir.ConvertTo) and (node.input.type.kind, node.to) in _IA_CASTS


def is_unary_sls(node: Node) -> bool:
    return isinstance(node, ir.SparseLengthsSum | ir.SparseLengthsWeightedSum) and node.data.dims[1:] == (1,)


def is_dilated(node: Node) -> bool:
    return isinstance(node, ir.Convolution) and max(node.window.dilations) > 1


def broken_tensor_limit(node: Node) -> str | None:
    """What is wrong with a tensor that the node reads or gives, whichever kernel runs it."""
    for tensor in (node, *node.operands):
        held = tensor.type
        if held.rank > MAX_RANK:
            return f"its tensors have {MAX_RANK} axes at most, and {held} has more. {USE_A_CPU}"
        if held.kind in ir.BYTE_KINDS and held.scale < 1 and not np.float16(held.scale):
            return f"the scale {held.scale:g} is 0 in float16. Set fp16.clip_zero_scale_fp16=true."
        if isinstance(tensor, ir.Placeholder) and tensor.static and held.kind is ElemKind.INT64:
            return f"the static input '{tensor.name}' is int64. Make it int32, or an ordinary input."
    return None


def broken_operator_limit(node: Node) -> str | None:
    """What is wrong with a node that the table has."""
    if isinstance(node, ir.Bags) and (count := node.indices.type.size) > MAX_INDICES:
        return f"a lookup takes {MAX_INDICES:,} indices at most, and it has {count:,}. Use a smaller batch."
    if is_dilated(node):
        return f"its convolution has no dilation. {USE_A_CPU}"
    if isinstance(node, ir.ChannelwiseQuantizedConvolution | ir.RowwiseQuantizedFullyConnected):
        offsets = node.offsets
        if not isinstance(offsets, ir.Constant | ir.Splat) or not isinstance(
            node.scales, ir.Constant | ir.Splat
        ):
            return f"the scales and offsets of its channels must be constants. {USE_A_CPU}"
        if offsets.array.any() if isinstance(offsets, ir.Constant) else offsets.value:
            return (
                "weights with a scale for each channel must have offsets of 0. Quantize them symmetrically."
            )
    return None


def ia_cast_objection(node: Node) -> str:
    source, result = (element_name(each.type.kind) for each in (node.operands[0], node))
    return f"a cast from {source} to {result} needs an IA kernel. Set nnpi.enable_custom_ia_kernels=true."
