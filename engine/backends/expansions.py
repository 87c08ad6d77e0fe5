"""Rewrites into the few kinds that accelerators have. They go on from where Glow's lowerings stop."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce, wraps
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.passes.builders import converted, folded, joined, reshaped, sliced
from glowcfg.engine.passes.driver import Context, new_pass, rewrite

EXPAND = new_pass("ExpandForDevice")
_ExpansionT = TypeVar("_ExpansionT", bound=Callable[[Any], Node | None])


def expansion(expand: _ExpansionT) -> _ExpansionT:
    """State how to do without the kinds in the parameter's annotation, for a target that asks."""

    @wraps(expand)
    def rule(node: Node, context: Context) -> Node | None:
        return expand(node) if context.target.lowers(node) else None

    rewrite(EXPAND)(rule)
    return expand


def _gathered(node: Node, positions: ArrayLike, axis: int) -> Node:
    return ir.Gather(node, ir.Constant.of(positions, np.int32), axis)


def _as_number(truth: Node) -> Node:
    return converted(truth, ElemKind.INT32)


def _is_set(number: Node) -> Node:
    return ir.CmpNEQ(number, ir.Splat(number.type, 0))


@expansion
def touch_as_zeros(node: ir.Touch) -> Node:
    return ir.Splat(node.type, 0)


@expansion
def range_check_as_gather(node: ir.RangeCheck) -> Node:
    """A Gather checks its indices, but counts negative ones from the end, so those are moved further out."""
    x, limit = node.input, ir.Splat(node.type, node.limit)
    indices = ir.Select(ir.CmpLT(x, ir.Splat(x.type, 0)), limit, x)
    return ir.Gather(ir.Constant.of(np.arange(node.limit), np.int64), indices)


@expansion
def reciprocal_as_division(node: ir.Reciprocal) -> Node | None:
    return ir.Div(ir.Splat(node.type, 1), node.input) if node.type.kind.is_float else None


@expansion
def expm1_without_cancellation(node: ir.Expm1) -> Node | None:
    """exp(x) - 1 is tanh(x / 2) * (exp(x) + 1). ELU and SELU are built on it."""
    if not node.type.kind.is_float:
        return None
    x = converted(node.input, ElemKind.FLOAT)
    half, one = ir.Splat(x.type, 0.5), ir.Splat(x.type, 1)
    return converted(ir.Mul(ir.Tanh(ir.Mul(x, half)), ir.Add(ir.Exp(x), one)), node.type.kind)


@expansion
def log1p_without_cancellation(node: ir.Log1p) -> Node | None:
    """log(1 + x), times the factor by which rounding 1 + x changed x. LogSoftMax is built on it."""
    if not node.type.kind.is_float:
        return None
    x = converted(node.input, ElemKind.FLOAT)
    one = ir.Splat(x.type, 1)
    total = ir.Add(x, one)
    logarithm, kept = ir.Log(total), ir.Sub(total, one)
    corrected = ir.Select(ir.CmpEQ(kept, x), logarithm, ir.Mul(logarithm, ir.Div(x, kept)))
    return converted(ir.Select(ir.CmpEQ(total, one), x, corrected), node.type.kind)


@expansion
def strided_slice_as_gathers(node: ir.StridedSlice) -> Node:
    result = node.input
    for axis, (start, step, size) in enumerate(zip(node.starts, node.steps, node.dims, strict=True)):
        if step == 1:
            result = sliced(result, axis, start if size else 0, size)
        else:
            result = _gathered(result, start + step * np.arange(size), axis)
    return result


@expansion
def insertion_as_concats(node: ir.InsertTensor) -> Node:
    """The inserted box grows to the full size one axis at a time, by what lies before and after it."""
    result = node.small if node.count == 1 else ir.Tile(node.small, node.count, node.axis)
    starts = node.starts
    for axis, total in enumerate(node.dims):
        end = starts[axis] + result.dims[axis]
        before, after = (
            [_box(node.big, ir.with_axis(starts, axis, start), ir.with_axis(result.dims, axis, size))]
            if size
            else []
            for start, size in ((0, starts[axis]), (end, total - end))
        )
        result, starts = joined([*before, result, *after], axis), ir.with_axis(starts, axis, 0)
    return result


def _box(node: Node, starts: ir.Dims, dims: ir.Dims) -> Node:
    if isinstance(node, ir.Splat):
        return ir.Splat(node.type.with_dims(*dims), node.value)
    return ir.Slice(node, starts, dims)


@expansion
def coordinates_as_positions(node: ir.GatherND) -> Node:
    """Each coordinate is looked up in a table of its axis, which wraps a negative one and checks it."""
    *batch, depth = node.indices.dims
    dims = node.data.dims
    steps = [
        ir.Gather(
            ir.Constant.of(np.arange(dims[axis]) * prod(dims[axis + 1 : depth]), np.int64),
            reshaped(sliced(node.indices, len(batch), axis, 1), tuple(batch)),
        )
        for axis in range(depth)
    ]
    rows = reshaped(node.data, (prod(dims[:depth]), *dims[depth:]))
    return ir.Gather(rows, reduce(ir.Add, steps[1:], reshaped(steps[0], tuple(batch))))


@expansion
def logic_as_arithmetic(node: ir.Not | ir.And | ir.Or | ir.Xor | ir.Comparison) -> Node | None:
    if node.operands[0].type.kind is not ElemKind.BOOL:
        return None
    numbers = [_as_number(each) for each in node.operands]
    if isinstance(node, ir.Not):
        return ir.CmpEQ(numbers[0], ir.Splat(numbers[0].type, 0))
    if isinstance(node, ir.Comparison):
        return node.with_operands(*numbers)
    return _is_set({"And": ir.Mul, "Or": ir.Add, "Xor": ir.Sub}[node.kind](*numbers))


@expansion
def selection_as_arithmetic(node: ir.Select) -> Node | None:
    """Only for integers and booleans: zero times an infinity would be NaN."""
    if node.type.kind is ElemKind.BOOL:
        return _is_set(ir.Select(node.condition, _as_number(node.lhs), _as_number(node.rhs)))
    if not node.type.kind.is_integer:
        return None
    chosen = converted(node.condition, node.type.kind)
    return ir.Add(ir.Mul(node.lhs, chosen), ir.Mul(node.rhs, ir.Sub(ir.Splat(node.type, 1), chosen)))


@expansion
def pointwise_convolution_as_product(node: ir.Convolution) -> Node | None:
    if not is_product(node):
        return None
    outputs, channels = node.filter.dims[0], node.filter.dims[-1]
    weights = folded(ir.Transpose(reshaped(node.filter, (outputs, channels)), (1, 0)))
    rows = reshaped(node.input, (prod(node.dims[:-1]), channels))
    return ir.Reshape(ir.FullyConnected(rows, weights, node.bias, quantization=node.quantization), node.dims)


def is_product(node: ir.Convolution) -> bool:
    """Whether the convolution only mixes the channels of images of one pixel."""
    is_plain = node.group == 1 and node.activation is ir.FusedActivation.NONE
    return is_plain and node.window == ir.Window.of((1, 1)) and node.input.dims[1:3] == (1, 1)


@expansion
def dilation_as_gathers(node: ir.Convolution) -> Node | None:
    """The pixels under each placement of the kernel are laid side by side, and the kernel steps over them."""
    window, image = node.window, node.input
    if max(window.dilations) == 1:
        return None
    if any(window.pads):
        image = ir.Pad(image, (0, *window.pads[:2], 0, 0, *window.pads[2:], 0))
    for axis, size in enumerate(window.kernels):
        placements = np.arange(node.dims[1 + axis]) * window.strides[axis]
        taps = np.arange(size) * window.dilations[axis]
        image = _gathered(image, np.add.outer(placements, taps).ravel(), 1 + axis)
    return replace(node, input=image, window=ir.Window.of(window.kernels, window.kernels))
