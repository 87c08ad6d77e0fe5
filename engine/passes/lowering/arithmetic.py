"""Lowering activations, means and normalisations to plain arithmetic."""

import math

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Dims, Node
from glowcfg.engine.passes.builders import broadcast, converted, folded, reshaped, spread
from glowcfg.engine.passes.lowering.registry import lowering


def _like(node: Node, value: float) -> Node:
    return ir.Splat(node.type, value)


def _restored(reduced: Node, axes: Dims, dims: Dims) -> Node:
    """The result of a reduction, repeated along the axes that it dropped."""
    return broadcast(
        reshaped(reduced, tuple(1 if axis in axes else size for axis, size in enumerate(dims))), dims
    )


@lowering
def lower_relu(node: ir.Relu) -> Node:
    return ir.Max(node.input, _like(node, 0))


@lowering
def lower_leaky_relu(node: ir.LeakyRelu | ir.PRelu) -> Node:
    x = node.operands[0]
    slope = node.rhs if isinstance(node, ir.PRelu) else _like(x, node.alpha)
    return ir.Select(ir.CmpLT(x, _like(x, 0)), ir.Mul(x, slope), x)


@lowering
def lower_clip(node: ir.Clip) -> Node:
    low, high = node.low, node.high
    if node.type.kind.is_integer:
        limits = np.iinfo(node.type.dtype)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
    return ir.Min(ir.Max(node.input, _like(node, low)), _like(node, high))


@lowering
def lower_sigmoid(node: ir.Sigmoid) -> Node:
    return ir.Div(_like(node, 1), ir.Add(ir.Exp(ir.Neg(node.input)), _like(node, 1)))


@lowering
def lower_swish(node: ir.Swish) -> Node:
    return ir.Mul(node.input, ir.Sigmoid(node.input))


@lowering
def lower_hard_swish(node: ir.HardSwish) -> Node:
    ramp = ir.Add(ir.Div(node.input, _like(node, 6)), _like(node, 0.5))
    return ir.Mul(node.input, ir.Clip(ramp, 0, 1))


@lowering
def lower_gelu(node: ir.Gelu) -> Node:
    x = node.input
    curve: Node = ir.Erf(ir.Mul(x, _like(x, math.sqrt(0.5))))
    if node.approximate:
        cubic = ir.Add(x, ir.Mul(ir.Mul(ir.Mul(x, _like(x, 0.044715)), x), x))
        curve = ir.Tanh(ir.Mul(cubic, _like(x, math.sqrt(2 / math.pi))))
    return ir.Mul(ir.Mul(x, _like(x, 0.5)), ir.Add(curve, _like(x, 1)))


@lowering
def lower_floor_div(node: ir.FloorDiv) -> Node:
    quotient = ir.Div(node.lhs, node.rhs)
    if node.type.kind.is_float:
        return ir.Floor(quotient)
    # The two remainders differ exactly where rounding toward zero went up.
    rounded_up = ir.CmpNEQ(ir.Fmod(node.lhs, node.rhs), ir.Modulo(node.lhs, node.rhs))
    return ir.Sub(quotient, ir.ConvertTo(rounded_up, node.type.kind))


@lowering
def lower_batched_add(node: ir.BatchedAdd) -> Node:
    return ir.Add(node.batch, broadcast(node.slice, node.dims))


@lowering
def lower_mean(node: ir.BatchedReduceMean) -> Node:
    x, kind = node.input, node.type.kind
    is_narrow = kind.is_integer and node.type.dtype.itemsize < 8  # its sum may not fit where its mean does
    total = ir.BatchedReduceAdd(converted(x, ir.ElemKind.INT64) if is_narrow else x, node.axes)
    mean = ir.Div(total, _like(total, math.prod(x.dims[axis] for axis in node.axes)))
    return converted(mean, kind) if is_narrow else mean


@lowering
def lower_log_softmax(node: ir.LogSoftMax) -> Node:
    axes = (node.axis,)
    shifted = ir.Sub(node.input, _restored(ir.BatchedReduceMax(node.input, axes), axes, node.dims))
    # The sum less the largest element's 1, which would round away what the small ones add.
    is_largest = ir.ConvertTo(ir.CmpEQ(shifted, _like(node, 0)), node.type.kind)
    count = ir.BatchedReduceAdd(is_largest, axes)
    rest = ir.Add(
        ir.BatchedReduceAdd(ir.Sub(ir.Exp(shifted), is_largest), axes), ir.Sub(count, _like(count, 1))
    )
    return ir.Sub(shifted, _restored(ir.Log1p(rest), axes, node.dims))


@lowering
def lower_layer_normalization(node: ir.LayerNormalization) -> Node:
    x, dims = node.input, node.dims
    axes = tuple(range(len(dims) - node.scale.type.rank, len(dims)))
    centred: Node = ir.Mul(x, _like(x, 0.5))  # halves have a difference that fits
    margin = node.epsilon / 4
    for _ in range(2):  # the second mean is what rounding left of the first
        centred = ir.Sub(centred, _restored(ir.BatchedReduceMean(centred, axes), axes, dims))
    # In units of the largest deviation, no square overflows.
    peak = ir.BatchedReduceMax(ir.Abs(centred), axes)
    unit = ir.Max(peak, _like(peak, math.sqrt(abs(margin))))
    small = ir.Div(centred, _restored(unit, axes, dims))
    epsilon = ir.Div(ir.Div(_like(unit, margin), unit), unit)
    deviation = ir.Sqrt(ir.Add(ir.BatchedReduceMean(ir.Mul(small, small), axes), epsilon))
    normal = ir.Div(small, _restored(deviation, axes, dims))
    return ir.Add(ir.Mul(normal, broadcast(node.scale, dims)), broadcast(node.bias, dims))


@lowering
def lower_batch_normalization(node: ir.BatchNormalization) -> Node:
    scale, bias, mean, variance = (converted(each, node.type.kind) for each in node.operands[1:])
    deviation = folded(ir.Sqrt(folded(ir.Add(variance, _like(variance, node.epsilon)))))
    factor = folded(ir.Div(scale, deviation))
    # The mean goes first: merged into the bias, it would cancel digits of an input that lies far from zero.
    centred = ir.Sub(node.input, spread(mean, node.axis, node.dims))
    return ir.Add(ir.Mul(centred, spread(factor, node.axis, node.dims)), spread(bias, node.axis, node.dims))
