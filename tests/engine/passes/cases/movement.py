import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from tests.engine.passes.cases.table import Cases
from tests.engine.passes.graphs import (
    R,
    T,
    batch_norm,
    cat,
    const,
    conv,
    cut,
    i8,
    q,
    splat,
    weights,
    with_broadcast,
    with_splat,
    x,
    y,
)

a, b = x(2, 3, 4), y(2, 3, 4)
ta, tb = T(a, 1, 2, 0), T(b, 1, 2, 0)  # [3, 4, 2]

sink = Cases("SinkCode")
for unary in (ir.Relu(ta), ir.Clip(ta, 0, 1), ir.LeakyRelu(ta, 0.1), ir.Sigmoid(ta), ir.Tanh(ta)):
    sink.fires(unary.kind, unary, f"Transpose({unary.kind}(x))")
for kind in (ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Fmod, ir.Max, ir.Min, ir.Pow, ir.CmpLTE, ir.CmpEQ):
    sink.fires(kind.__name__, kind(ta, tb), f"Transpose({kind.__name__}(x, y))")
sink.fires("trap: FloorDiv", ir.FloorDiv(ta, tb), "Transpose(FloorDiv(x, y))")
sink.fires("trap: CmpLT", ir.CmpLT(ta, tb), "Transpose(CmpLT(x, y))")
rescaled = ir.RescaleQuantized(ir.Quantize(ta, i8(0.1)), quantization=i8(0.2))
sink.fires("conversions", ir.Dequantize(rescaled), "Transpose(Dequantize(RescaleQuantized(Quantize(x))))")
sink.fires("a Splat", with_splat(ir.PRelu, ta, 0.5), "Transpose(PRelu(x, Splat))")
sink.fires("a Constant", ir.Sub(weights(3, 4, 2), ta), "Transpose(Sub(C, x))")
sink.fires("a Broadcast", with_broadcast(ir.Mul, ta, weights(4, 1)), "Transpose(Mul(x, Broadcast(C)))")
sink.fires("Pad", ir.Pad(ta, (1, 0, 2, 0, -1, 3), value=7), "Transpose(Pad(x))")
sink.fires("Slice", ir.Slice(ta, (1, 2, 0), (2, 1, 2)), "Transpose(Slice(x))")
sink.fires("Resize", ir.ResizeBilinear(ta, (5, 4, 3)), "Transpose(ResizeBilinear(x))")
sink.fires("Tile", ir.Tile(ta, 2, 1), "Transpose(Tile(x))")
sink.fires("Gather", ir.Gather(ta, const([3, 0], np.int64), 1), "Transpose(Gather(x, C))")
sink.fires("ChannelShuffle", ir.ChannelShuffle(ta, 2, 1), "Transpose(ChannelShuffle(x))")
sink.fires("BatchNormalization", batch_norm(ta, 0), "Transpose(BatchNormalization(x, C, C, C, C))")
sink.fires("Concat", cat(0, ta, tb), "Transpose(Concat(x, y))")
sink.fires("an identity", T(a, 0, 1, 2), "x")
sink.fires("two transposes", T(ta, 0, 2, 1), "Transpose(x)")
sink.fires("transposes that cancel", T(ir.Relu(ta), 2, 0, 1), "Relu(x)")
sink.fires("Relus of a Concat", cat(1, ir.Relu(a), ir.Relu(b)), "Relu(Concat(x, y))")
sink.fires("Relu of a Clip", ir.Relu(ir.Clip(a, -1, 2)), "Clip(x)")
sink.fires("trap: Relu of a negative Clip", ir.Relu(ir.Clip(a, -3, -1)), "Clip(x)")
sink.fires("a Reshape", batch_norm(R(a, 6, 4)), "Reshape(BatchNormalization(x, C, C, C, C))")
sink.fires("a cast of a Reshape", ir.ConvertTo(R(a, 24), ElemKind.FLOAT16), "Reshape(ConvertTo(x))")
sink.fires("a Slice", cut(batch_norm(a), 1, 1, 2), "BatchNormalization(Slice(x), C, C, C, C)")
sink.stays("other shuffles", ir.Add(T(x(2, 2, 2), 1, 0, 2), T(y(2, 2, 2), 0, 2, 1)))
sink.stays("one side only", ir.Add(ta, y(3, 4, 2)))
sink.stays("a Gather that changes the rank", ir.Gather(ta, const([[1]], np.int64), 1))
sink.stays(
    "Relus that convolutions can absorb", cat(3, *(ir.Relu(conv(each(1, 3, 3, 1))) for each in (x, y)))
)
sink.stays("a Reshape that mixes channels", batch_norm(R(a, 2, 4, 3), 1))
sink.stays("a Slice of the channels", cut(batch_norm(a), 2, 1, 2))

hoist = Cases("HoistCode")
halves = tuple(ir.Tanh(cut(a, 2, start, 2)) for start in (0, 2))
splitting = {"pipeline.hoist_tanh_above_split": True}
hoist.fires("Tile", T(ir.Tile(a, 2, 0), 1, 2, 0), "Tile(Transpose(x))")
hoist.fires("Tanh", halves, "Slice(Tanh(x)); Slice(Tanh(x))", flags=splitting)
hoist.stays("Tanh without its flag", *halves)
hoist.stays("one Tanh", halves[0], flags=splitting)
hoist.stays("a Slice without a Tanh", *halves, cut(a, 0, 0, 1), flags=splitting)

reshapes = Cases("SinkReshapes")
flat = R(a, 24)
reshapes.fires("a chain", ir.Exp(ir.Relu(flat)), "Reshape(Exp(Relu(x)))")
reshapes.fires("Reshapes that meet merge", ir.Exp(R(ir.Relu(flat), 6, 4)), "Reshape(Exp(Relu(x)))")
reshapes.stays("two operands", ir.Add(flat, y(24)))
reshapes.stays("SoftMax", ir.SoftMax(flat, 0))

reshape = Cases("OptimizeReshape")
reshape.fires("the same shape", R(a, 2, 3, 4), "x")
reshape.fires("two", R(flat, 6, 4), "Reshape(x)")
reshape.fires("there and back", (R(flat, 2, 3, 4), flat), "x; Reshape(x)")
reshape.fires("a Splat", R(splat(a, 2), 24), "Splat")
reshape.fires("a Constant", R(weights(2, 3), 6), "C")
reshape.fires("under a Quantize", R(ir.Quantize(weights(2, 3), i8(0.1)), 6), "Quantize(C)")
reshape.stays("a shared Reshape", R(flat, 6, 4), flat)

trivial = Cases("OptimizeTransposeIntoReshape")
trivial.fires("axes of size 1", T(x(2, 1, 1, 3), 0, 3, 1, 2), "Reshape(x)")
trivial.stays("axes that change order", T(x(2, 1, 3), 2, 1, 0))

gather = Cases("GatherToSlice")
gather.fires("a scalar", ir.Gather(a, const(1, np.int32), 1), "Reshape(Slice(x))")
gather.fires("trap: a negative index", ir.Gather(a, const([-1], np.int64), 2), "Slice(x)")
gather.stays("two indices", ir.Gather(a, const([1, 1], np.int64), 1))

resize = Cases("OptimizeResize")
resize.fires("the same size", ir.ResizeBilinear(a, a.dims), "x")
resize.fires("from one element", ir.ResizeNearest(x(1, 1, 1, 2), (1, 3, 4, 2)), "Tile(Tile(x))")
resize.fires("along with others", ir.ResizeBilinear(x(1, 1, 2, 2), (1, 3, 5, 2)), "Tile(ResizeBilinear(x))")
resize.stays("from two elements", ir.ResizeNearest(a, (4, 3, 4)))

insert = Cases("OptimizeInsert")
canvas = splat(x(4, 3, 4), 5)
insert.fires("all of it", ir.InsertTensor(canvas, a, (0, 0, 0), 2, 0), "InsertTensor(Touch, x)")
insert.stays("part of it", ir.InsertTensor(canvas, a, (0, 0, 0)))

mean = Cases("OptimizeReduceMean")
mean.fires("an image", ir.BatchedReduceMean(x(2, 3, 4, 5), (2, 3)), "Reshape(AvgPool(Transpose(x)))")
quantized_mean = ir.BatchedReduceMean(q(2, 3, 2, 2), (2, 3), quantization=i8(0.0625))
mean.fires("a quantized image", quantized_mean, "Reshape(AvgPool(Transpose(q)))")
mean.stays("other axes", ir.BatchedReduceMean(x(2, 3, 4, 5), (1, 2)))
mean.stays("an empty image", ir.BatchedReduceMean(x(2, 3, 0, 5), (2, 3)))

shuffle = Cases("FoldChannelShuffle")
split = R(x(2, 6, 4), 2, 2, 3, 4)
shuffle.fires("two groups", R(T(split, 0, 2, 1, 3), 2, 6, 4), "ChannelShuffle(x)")
shuffle.stays("trap: another permutation", R(T(split, 0, 1, 3, 2), 2, 6, 4))
shuffle.stays("another result", R(T(split, 0, 2, 1, 3), 12, 4))

concats = Cases("OptimizeConcatNodes")
inner = cat(1, a, b)
concats.fires("nested", cat(1, cat(1, inner, a), b), "Concat(x, y, x, y)")
concats.fires("its source's Slices", cat(2, cut(a, 2, 0, 1), cut(a, 2, 1, 3)), "x")
concats.fires("Reshapes", cat(1, R(a, 6, 4), R(y(2, 3, 5), 6, 5)), "Reshape(Concat(x, y))")
concats.fires("one input", cat(0, a), "x")
concats.fires("an empty input", cat(0, a, y(0, 3, 4)), "x")
concats.stays("nested on another axis", cat(0, inner, cat(1, b, a)))
concats.stays("nested and shared", cat(1, inner, a), inner)
concats.stays("Slices out of order", cat(2, cut(a, 2, 2, 2), cut(a, 2, 0, 2)))
concats.stays("Slices with a gap", cat(2, cut(a, 2, 0, 1), cut(a, 2, 2, 2)))
concats.stays("Reshapes across the axis", cat(1, R(a, 4, 6), R(b, 4, 6)))
concats.stays("Reshapes of unlike shapes", cat(1, R(a, 6, 4), R(y(3, 2, 4), 6, 4)))

undone = Cases("EliminateConcatSlice")
undone.fires("each input", (cut(inner, 1, 3, 3), cut(inner, 1, 0, 3)), "y; x")
undone.stays("across inputs", cut(inner, 1, 1, 3), cut(inner, 1, 4, 2))
undone.stays("part of another axis", cut(cut(inner, 0, 0, 1), 1, 0, 3))

rejoined = Cases("EliminateSliceConcat")
cube = x(5, 5, 5)


def layers(axis, count, size=1):
    return [cut(cube, axis, size * index, size) for index in range(count)]


rejoined.fires("a run", cat(0, y(1, 5, 5), *layers(0, 2, size=2)), "Concat(y, Slice(x))")
rejoined.fires("the axis before", cat(1, *layers(0, 3)), "Reshape(Slice(x))")
rejoined.fires("the axis after", cat(1, *layers(2, 4)), "Reshape(Transpose(Slice(x)))")
rejoined.stays("too short a run", cat(1, *layers(2, 3)))
rejoined.stays("out of order", cat(0, *reversed(layers(0, 3))))
rejoined.stays(
    "thick layers of another axis",
    cat(1, *(cut(each, 0, 2 * at, 2) for at, each in enumerate([x(6, 2)] * 3))),
)
used_twice = layers(0, 2)
rejoined.stays("a shared Slice", cat(0, *used_twice), used_twice[0])

conversions = Cases("SinkConversions")
tanh = {"generic.sink_tanh_below_concat": True}
conversions.fires(
    "Quantize", cat(0, ir.Quantize(a, i8(0.1)), ir.Quantize(b, i8(0.1))), "Quantize(Concat(x, y))"
)
conversions.fires(
    "Dequantize", cat(0, ir.Dequantize(q(2)), ir.Dequantize(q(3, name="r"))), "Dequantize(Concat(q, r))"
)
conversions.fires(
    "ConvertTo", cat(0, *(ir.ConvertTo(each, ElemKind.FLOAT16) for each in (a, b))), "ConvertTo(Concat(x, y))"
)
conversions.fires("Tanh", cat(0, ir.Tanh(a), ir.Tanh(b)), "Tanh(Concat(x, y))", flags=tanh)
conversions.stays("Tanh without its flag", cat(0, ir.Tanh(a), ir.Tanh(b)))
conversions.stays("Tanh of some", cat(0, ir.Tanh(a), ir.Sigmoid(b)), flags=tanh)
conversions.stays("other scales", cat(0, ir.Dequantize(q(2)), ir.Dequantize(q(3, scale=1, name="r"))))

below = Cases("SinkConcatBelowQuantize")
below.fires("a Concat", ir.Quantize(inner, i8(0.1)), "Concat(Quantize(x), Quantize(y))")
below.stays("a shared Concat", ir.Quantize(inner, i8(0.1)), inner)
