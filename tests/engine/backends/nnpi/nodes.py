"""A sample node of each kind that the NNPI device has."""

from functools import partial

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from tests.engine.passes.graphs import (
    R,
    T,
    batch_norm,
    cat,
    const,
    conv,
    cut,
    i8,
    layer_norm,
    q,
    weights,
    x,
    y,
)

_random = np.random.default_rng(1)
half = partial(x, kind=ElemKind.FLOAT16)
int64 = partial(x, kind=ElemKind.INT64)


def typed(values, kind, scale=1.0):
    array = np.asarray(values, kind.dtype)
    return ir.Constant(ir.Type(kind, array.shape, scale), ir.Payload(array))


def _channels(count, scales=None, offset=0):
    scales = _random.uniform(0.001, 0.004, count) if scales is None else scales
    return {"scales": const(scales).named("scales"), "offsets": const([offset] * count, np.int32)}


def by_channel_conv(image, kernel=2, strides=(), offset=0):
    steps = typed(_random.integers(-127, 128, (3, kernel, kernel, image.dims[-1])), ElemKind.INT8Q)
    window, channels = ir.Window.of((kernel, kernel), strides), _channels(3, offset=offset)
    return ir.ChannelwiseQuantizedConvolution(
        image, steps, weights(3), window, quantization=i8(0.25, 7), **channels
    )


def by_row_product(rows, steps=None, scales=None, result=None):
    steps = typed(steps or _random.integers(-127, 128, (3, rows.dims[1])), ElemKind.INT8Q)
    bias = typed(np.arange(steps.dims[0]) * 5000, ElemKind.INT32Q, 2**-12)
    channels = _channels(steps.dims[0], scales)
    return ir.RowwiseQuantizedFullyConnected(
        rows, steps, bias=bias, quantization=result or i8(0.25), **channels
    )


def bags(kind, table, count=5, bounds=(2, 0, 3), **more):
    if "weights" in kind.operand_fields:
        more["weights"] = x(count)
    more[kind.operand_fields[-1]] = const(bounds, np.int32)
    return kind(data=table, indices=int64(count, name="indices"), **more)


def fused(kind):
    pairs = _random.uniform(0.01, 0.02, (10, 2)).astype(ir.FUSED_ROWS[kind][1].dtype)
    return typed(np.hstack([_random.integers(0, 256, (10, 4), np.uint8), pairs.view(np.uint8)]), kind)


def _separate_rows():
    table = typed(_random.integers(0, 256, (10, 4)), ElemKind.UINT8Q)
    kind = ir.RowwiseQuantizedSparseLengthsWeightedSum
    return bags(kind, table, scales=weights(10), row_offsets=weights(10))


def _regions():
    boxes = const([[0, 0, 3, 2]], np.float16)
    return ir.ROIAlign(half(1, 4, 4, 2), boxes, const([0], np.int64), ir.PoolingMode.AVG, (2, 2))


def _of(kinds, make):
    return {name: partial(make, ir.KINDS[name]) for name in kinds.split()}


_WINDOW = ir.Window.of((2, 2), pads=(1, 0, 0, 1))
SAMPLES = {
    **_of("Abs Neg Exp Log Sqrt Erf Relu Sigmoid Tanh SoftPlus", lambda kind: kind(x(2, 3))),
    **_of("Add Sub Mul Div Pow Fmod Modulo Max Min CmpEQ CmpNEQ CmpLT CmpLTE", lambda kind: kind(x(6), y(6))),
    **_of("Gelu Swish", lambda kind: kind(half(6))),
    **_of("SoftMax CumSum ArgMax ArgMin", lambda kind: kind(x(2, 3, 4), 1)),
    **_of("BatchedReduceAdd BatchedReduceMean", lambda kind: kind(x(2, 3, 4), (0, 2))),
    **_of("BatchedReduceMin BatchedReduceMax", lambda kind: kind(x(2, 3), (0, 1))),
    **_of("MaxPool AvgPool", lambda kind: kind(x(1, 4, 4, 2), _WINDOW)),
    **_of("SparseLengthsSum SparseLengthsWeightedSum", lambda kind: bags(kind, weights(10, 4))),
    "Splat": lambda: ir.Splat(q(2, 3, offset=9).type, 2.5),
    "Reshape": lambda: R(x(1, 1)),
    "Transpose": lambda: T(x(2, 3, 4), 1, 2, 0),
    "Slice": lambda: cut(x(4, 5), 1, 2, 2),
    "Concat": lambda: cat(1, x(2, 3), y(2, 1)),
    "Tile": lambda: ir.Tile(x(2, 3), 2, 1),
    "Gather": lambda: ir.Gather(x(2, 10), int64(name="index"), 1),
    "ScatterData": lambda: ir.ScatterData(x(10), int64(1, name="index"), y(), ir.ScatterMode.ADD),
    "SpaceToDepth": lambda: ir.SpaceToDepth(x(1, 4, 4, 2), 2),
    "Select": lambda: ir.Select(x(6, kind=ElemKind.BOOL, name="mask"), x(6), y(6)),
    "TopK": lambda: ir.TopK(x(2, 6), 3, largest=False),
    "Clip": lambda: ir.Clip(half(6), -np.inf, 1),
    "PRelu": lambda: ir.PRelu(half(6), half(6, name="slope")),
    "BatchedAdd": lambda: ir.BatchedAdd(x(2, 3), y(3)),
    "MatMul": lambda: ir.MatMul(q(2, 3), q(3, 4, name="r", offset=5), quantization=i8(4, -3)),
    "BatchMatMul": lambda: ir.BatchMatMul(half(2, 3, 4), half(2, 4, 2, name="y")),
    "FullyConnected": lambda: ir.FullyConnected(x(2, 3), weights(3, 4), weights(4)),
    "Convolution": lambda: conv(x(1, 5, 5, 4), 4, strides=(2, 1), pads=(1, 0, 0, 1), group=2),
    "Convolution3D": lambda: conv(x(1, 3, 3, 3, 2), kind=ir.Convolution3D),
    "ChannelwiseQuantizedConvolution": lambda: by_channel_conv(q(1, 4, 4, 2, offset=20)),
    "RowwiseQuantizedFullyConnected": lambda: by_row_product(q(2, 4, offset=-7)),
    "ResizeNearest": lambda: ir.ResizeNearest(x(1, 2, 3, 2), (1, 5, 4, 2)),
    "ROIAlign": _regions,
    "BatchNormalization": lambda: batch_norm(x(2, 3, 4), axis=1),
    "LayerNormalization": lambda: layer_norm(half(2, 8)),
    "ConvertTo": lambda: ir.ConvertTo(x(6), ElemKind.FLOAT16),
    "Quantize": lambda: ir.Quantize(half(6), i8(0.1, 4)),
    "Dequantize": lambda: ir.Dequantize(q(6, offset=4), ElemKind.FLOAT16),
    "RescaleQuantized": lambda: ir.RescaleQuantized(q(6), quantization=i8(0.3, -9)),
    "LookupTable": lambda: ir.LookupTable(q(6), typed(_random.integers(-128, 128, 256), ElemKind.INT8Q, 0.5)),
    "Embedding": lambda: ir.Embedding(weights(10, 4), int64(2, 9), pad_index=3),
    "EmbeddingBag": lambda: bags(ir.EmbeddingBag, weights(10, 4), bounds=(0, 2, 5), has_end_offset=True),
    "RowwiseQuantizedSparseLengthsWeightedSum": _separate_rows,
    **_of("FusedRowwiseQuantizedSparseLengthsSum", lambda kind: bags(kind, fused(ElemKind.UINT8_FUSED))),
    **_of(
        "FusedRowwiseQuantizedSparseLengthsWeightedSum",
        lambda kind: bags(kind, fused(ElemKind.UINT4_FUSED_FP16)),
    ),
    **_of(
        "EmbeddingBagByteRowwiseOffsets",
        lambda kind: bags(kind, fused(ElemKind.UINT8_FUSED_FP16), bounds=(0, 2)),
    ),
}
