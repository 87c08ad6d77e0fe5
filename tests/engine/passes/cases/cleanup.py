from dataclasses import replace

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from tests.engine.passes.cases.table import Cases
from tests.engine.passes.graphs import (
    R,
    T,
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

a = x(2, 3)
image = x(1, 4, 4, 2)

cse = Cases("CSE")
large = weights(80, 80)
late_difference = large.array.copy()
late_difference[-1, -2] += 1
cse.fires("equal chains", (ir.Exp(ir.Relu(a)), ir.Exp(ir.Relu(a))), "Exp(Relu(x)); Exp(Relu(x))")
cse.fires("equal constants", ir.Add(const([1, 2]), const([1, 2])), "Add(C, C)")
cse.fires("equal large constants", ir.Add(large, const(large.array.copy())), "Add(C, C)")
cse.fires("NaN attributes", ir.Add(splat(a, np.nan), splat(a, float("nan"))), "Add(Splat, Splat)")
cse.stays("trap: nothing to merge is no change", ir.Add(a, ir.Relu(a)))
cse.stays("large constants that differ late", ir.Add(large, const(late_difference)))
cse.stays("other attributes", ir.LeakyRelu(a, 0.1), ir.LeakyRelu(a, 0.2))
cse.stays("zeros of either sign", splat(a, 0.0), splat(a, -0.0), const([0.0]), const([-0.0]))
cse.stays("equal bits of other types", const([0], np.int32), const([0], np.float32))
cse.stays("Touch", *(ir.InsertTensor(ir.Touch(a.type), each, (0, 0)) for each in (a, ir.Neg(a))))

noop = Cases("EliminateNoop")
noop.fires("Slice", cut(a, 0, 0, 2), "x")
noop.fires("StridedSlice", ir.StridedSlice(a, (0, 0), (1, 1), (2, 3)), "x")
noop.fires("Tile", ir.Tile(a, 1, 0), "x")
noop.fires("Broadcast", ir.Broadcast(a, (2, 3)), "x")
noop.fires("Pad", ir.Pad(a, (0, 0, 0, 0)), "x")
noop.fires("pools", ir.AvgPool(ir.MaxPool(image, ir.Window.of((1, 1))), ir.Window.of((1, 1))), "x")
noop.fires("Select of true", ir.Select(const(np.ones((2, 3)), bool), a, y(2, 3)), "x")
noop.fires("Select of false", ir.Select(const(np.zeros((2, 3)), bool), a, y(2, 3)), "y")
noop.stays("trap: pads that cancel shift the data", ir.Pad(a, (0, 1, 0, -1)))
noop.stays("a reversal", ir.StridedSlice(a, (0, 2), (1, -1), (2, 3)))
noop.stays("a strided pool", ir.MaxPool(image, ir.Window.of((1, 1), (2, 2))))
noop.stays("a pool that rescales", ir.AvgPool(q(1, 2, 2, 1), ir.Window.of((1, 1)), quantization=i8(1)))
noop.stays("a mixed condition", ir.Select(const(np.eye(2, 3), bool), a, y(2, 3)))

fold = Cases("ConstantFold")
row = ir.Broadcast(weights(3), (2, 3))
huge = ir.Splat(ir.Type(ElemKind.FLOAT, (2**11, 2**11 + 1)), 1)
fold.fires("a subgraph", ir.Add(a, ir.Exp(T(ir.Neg(weights(3, 2))))), "Add(x, C)")
fold.fires("a large one", ir.MatMul(large, T(large)), "C")
fold.fires("each result", tuple(ir.Result(ir.TopK(weights(5), 2), index) for index in (0, 1)), "C; C")
fold.fires("Splats give a Splat", with_splat(ir.Add, splat(a, 2), 3), "Splat")
fold.fires("a repeated scalar", ir.Broadcast(const(2**62 + 1, np.int64), (2, 3)), "Splat")
fold.fires("arithmetic under a Broadcast", with_splat(ir.Mul, row, 2), "Broadcast(C)")
fold.fires("views of a Broadcast", R(cut(T(row), 0, 1, 2), 2, 1, 2), "Broadcast(C)")
fold.fires("a row with a column", ir.Add(row, ir.Broadcast(weights(2, 1), (2, 3))), "C")
fold.fires("an empty tensor", ir.Exp(splat(x(0, 3), 1)), "C")
filled = replace(conv(image), bias=splat(x(3), 1))
fold.fires("a convolution's Splat", filled, "Convolution(x, C, C)")
fold.stays("an input", ir.Add(a, weights(2, 3)))
fold.stays("a lone Splat", with_splat(ir.Add, a, 1))
fold.stays("a Broadcast", ir.Add(a, row))
fold.stays("a Reshape that would store the repeats", R(row, 6))
fold.stays("Quantize", ir.Quantize(weights(3), i8(0.1)))
fold.stays("too much work", ir.BatchedReduceMax(huge, (0, 1)))

quantize = Cases("QuantizeConstants")
quantize.fires("a Constant", ir.Quantize(weights(3), i8(0.1)), "C")
quantize.stays("an input", ir.Quantize(a, i8(0.1)))

transpose = Cases("TransposeConstants")
transpose.fires("a Constant", T(weights(2, 3, 4), 1, 2, 0), "C")
transpose.fires("under a Quantize", T(ir.Quantize(weights(2, 3), i8(0.1))), "Quantize(C)")
shared = ir.Quantize(weights(2, 3), i8(0.1))
transpose.stays("a shared Quantize", T(shared), shared)
transpose.stays("an input", T(a))

slices = Cases("FoldSlicesIntoConstants")
slices.fires("a Constant", cut(weights(4, 3), 0, 1, 2), "C")
slices.stays("an input", cut(a, 0, 1, 1))

splats = Cases("OptimizeSplat")
splats.fires("Slice", cut(splat(a, 3), 1, 1, 2), "Splat")
splats.fires("Clip", ir.Clip(splat(a, 3), -1, 2), "Splat")
splats.fires("Clip with crossed bounds", ir.Clip(splat(a, 3), 5, 1), "Splat")
splats.fires("Clip of NaN", ir.Clip(splat(a, np.nan), 0, 1), "Splat")
splats.stays("an input", ir.Clip(cut(a, 1, 1, 2), 0, 1))

arithmetic = Cases("OptimizeArithmeticNodes")
counts = x(2, 3, kind=ElemKind.INT32)
arithmetic.fires("a Splat moves right", ir.Max(splat(a, 2), a), "Max(x, Splat)")
arithmetic.fires("0 + x", ir.Add(splat(a, 0), a), "x")
arithmetic.fires("x - 0", with_splat(ir.Sub, a, 0), "x")
arithmetic.fires("x * 1 / 1", with_splat(ir.Div, with_broadcast(ir.Mul, a, const([1, 1, 1])), 1), "x")
arithmetic.fires("integer x * 0", with_splat(ir.Mul, counts, 0), "Splat")
arithmetic.fires("a moved Splat keeps the scale", ir.Add(splat(q(4, scale=1), 2), q(4)), "Add(q, Splat)")
arithmetic.stays("trap: x * 0 keeps a NaN", with_splat(ir.Mul, a, 0))
arithmetic.stays("trap: 0 / x keeps a NaN", ir.Div(splat(a, 0), a))
arithmetic.stays("trap: x + 0 that rescales", ir.Add(q(4), splat(q(4), 0), quantization=i8(0.01)))
arithmetic.stays("a 1 that quantizes to less", ir.Mul(q(4), splat(q(4, scale=1 / 256), 1)))
arithmetic.stays("0 - x", ir.Sub(splat(a, 0), a))

leaky = Cases("FoldLeakyRelu")
leaky.fires("max(x, x * a)", ir.Max(a, with_splat(ir.Mul, a, 0.1)), "PRelu(x, Splat)")
leaky.fires("trap: max(x * a, x)", ir.Max(with_splat(ir.Mul, a, 0.1), a), "PRelu(x, Splat)")
leaky.fires("trap: max(x, a * x)", ir.Max(a, ir.Mul(splat(a, -2), a)), "PRelu(x, Splat)")
tiled = ir.Tile(ir.Tile(const([[0.25]]), 2, 0), 3, 1)
leaky.fires("a tiled slope", ir.Max(a, ir.Mul(a, tiled)), "PRelu(x, Splat)")
leaky.stays("trap: a product of something else", ir.Max(a, with_splat(ir.Mul, y(2, 3), 0.1)))
leaky.stays("a slope above 1", ir.Max(a, with_splat(ir.Mul, a, 2)))
leaky.stays("a slope of 0", ir.Max(a, with_splat(ir.Mul, a, 0)))

softmax = Cases("FoldExpSumDivIntoSoftmax")
powers = ir.Exp(x(3, 3))


def total(axis, *dims):
    return ir.Broadcast(R(ir.BatchedReduceAdd(powers, (axis,)), *dims), (3, 3))


softmax.fires("rows", ir.Div(powers, total(1, 3, 1)), "SoftMax(x)")
softmax.fires("trap: columns", ir.Div(powers, total(0, 1, 3)), "SoftMax(x)")
softmax.fires("a Tile", ir.Div(powers, ir.Tile(total(1, 3, 1).input, 3, 1)), "SoftMax(x)")
softmax.stays("trap: sums spread along the other axis", ir.Div(powers, total(1, 1, 3)))
softmax.stays("trap: the inverse", ir.Div(total(1, 3, 1), powers))
softmax.stays("trap: another node between", ir.Div(powers, ir.Sqrt(total(1, 3, 1))))
softmax.stays("a third reader", ir.Div(powers, total(1, 3, 1)), powers)

batched = Cases("FoldTileAddIntoBatchedAdd")
batched.fires("on the right", ir.Add(a, ir.Tile(y(1, 3), 2, 0)), "BatchedAdd(x, Reshape(y))")
batched.fires("on the left", ir.Add(ir.Tile(weights(1, 3), 2, 0), a), "BatchedAdd(x, C)")
batched.stays("another axis", ir.Add(a, ir.Tile(y(2, 1), 3, 1)))
batched.stays("two rows", ir.Add(x(4, 3), ir.Tile(y(2, 3), 2, 0)))

clips = Cases("OptimizeClips")
clips.fires("two Clips", ir.Clip(ir.Clip(a, -2, 1), -1, 3), "Clip(x)")
clips.fires("trap: a range above", ir.Clip(ir.Clip(a, -2, -1), 1, 3), "Clip(x)")
clips.fires("trap: a range below", ir.Clip(ir.Clip(a, 1, 2), -3, -1), "Clip(x)")
clips.fires("crossed bounds", ir.Clip(ir.Clip(a, 2, -1), -3, 3), "Clip(x)")
clips.fires("a Relu", ir.Clip(ir.Relu(a), -1, 2), "Clip(x)")
clips.fires("trap: a Relu under a negative range", ir.Clip(ir.Relu(a), -2, -1), "Clip(x)")
clips.stays("an inner Clip that saturates", ir.Clip(ir.Clip(q(9), -9, 9, quantization=i8(0.01)), -5, 5))

bounds = Cases("FoldMinMaxToClip")
bounds.fires("Min of Max", with_splat(ir.Min, with_splat(ir.Max, a, -1), 2), "Clip(x)")
bounds.fires("Max of Min", with_broadcast(ir.Max, with_splat(ir.Min, a, 2), const(-1)), "Clip(x)")
bounds.fires("integers", with_splat(ir.Min, with_splat(ir.Max, counts, -1), 2), "Clip(x)")
bounds.stays("crossed bounds", with_splat(ir.Max, with_splat(ir.Min, a, -1), 2))
bounds.stays("a bound that varies", with_splat(ir.Min, ir.Max(a, weights(2, 3)), 2))
bounds.stays("a bound that no float holds", with_splat(ir.Min, with_splat(ir.Max, counts, 0), 2**24 + 1))

raised = Cases("RaiseClipsAboveShapeNodes")
moved = ir.Tile(cut(T(R(a, 3, 2)), 1, 0, 2), 2, 0)
raised.fires("all four", ir.Clip(moved, -1, 1), "Tile(Slice(Transpose(Reshape(Clip(x)))))")
raised.stays("a shared node", ir.Clip(moved, -1, 1), moved)
raised.stays("a Pad", ir.Clip(ir.Pad(a, (1, 1, 1, 1)), 1, 2))
