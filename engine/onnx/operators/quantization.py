"""The quantization operators. A QLinear operator is its floating-point one between the two conversions."""

from math import prod
from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Dims, ElemKind, Node
from glowcfg.engine.onnx.operators import blocks, build, integers, windows
from glowcfg.engine.onnx.operators.build import cast, reshape
from glowcfg.engine.onnx.operators.registry import OperatorCall, converts, require
from glowcfg.engine.onnx.storage.tensors import element_kind
from glowcfg.engine.symbolic import ceil_div


def _spread(parameter: Node, x: Node, axis: int, block_size: int = 0) -> Node:
    """A scale or a zero point, shaped to broadcast over `x`."""
    if parameter.type.size == 1:
        value = build.uniform_value(parameter)
        return reshape(parameter) if value is None else build.full(parameter, value, ())
    axis = build.axis_of(axis, x.type.rank)
    size = x.dims[axis]
    if not block_size:
        require(parameter.dims == (size,), f"expected one scale and zero point, or {size} along axis {axis}")
        return build.along(parameter, axis, x.type.rank)
    dims = ir.with_axis(x.dims, axis, ceil_div(size, block_size))
    expectation = f"the blocks need scales and zero points of shape {list(dims)}"
    require(block_size > 0 and parameter.dims == dims, expectation)
    return build.gather(parameter, build.arange(size) // block_size, axis)


def _zero_of(kind: ElemKind) -> Node:
    return ir.Splat(ir.Type(kind, ()), 0)


@converts("QuantizeLinear")
def quantize_linear(
    call: OperatorCall,
    x: Node,
    scale: Node,
    zero: Node | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Node:
    zero = zero or _zero_of(element_kind(output_dtype) if output_dtype else ElemKind.UINT8)
    kind = element_kind(precision) if precision else scale.type.kind
    kind = kind if kind.is_float else ElemKind.FLOAT64
    require(zero.type.kind.is_integer, "the result must be an integer")
    scale, zero = (_spread(each, x, axis, block_size) for each in (scale, zero))
    return integers.quantize(cast(x, kind), cast(scale, kind), zero)


@converts("DequantizeLinear")
def dequantize_linear(
    call: OperatorCall,
    x: Node,
    scale: Node,
    zero: Node | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Node:
    zero = zero or _zero_of(x.type.kind)
    require(zero.type.kind is x.type.kind, "the zero point must have the type of the integers")
    kind = element_kind(output_dtype) if output_dtype else scale.type.kind
    if kind is scale.type.kind and (matrix := blocks.packed_matrix(x, scale, zero, axis, block_size)):
        return matrix
    reals = integers.dequantize(x, *(_spread(each, x, axis, block_size) for each in (scale, zero)))
    return cast(reals, kind)


def real(call: OperatorCall, x: Node, scale: Node, zero: Node | None, axis: int = 1) -> Node:
    """An operand of a QLinear operator, in float32."""
    if scale.type.rank > 1 and scale.type.size > 1:  # one for each row or column of each matrix of a batch
        return integers.dequantize(x, scale, zero or _zero_of(x.type.kind))
    return dequantize_linear(call, x, _single(scale), zero, axis=axis)


def stored(call: OperatorCall, y: Node, scale: Node, zero: Node | None, like: Node) -> Node:
    """The result of a QLinear operator. Without a zero point, it has the kind of `like`."""
    return quantize_linear(call, y, _single(scale), zero or _zero_of(like.type.kind))


def _single(scale: Node) -> Node:
    value = build.uniform_value(scale)
    return cast(scale, ElemKind.FLOAT) if value is None else ir.Constant.of(value, np.float32)


def real_bias(bias: Node, *scales: Node) -> Node:
    """An int32 bias counts in steps of the product of the factors' scales."""
    lhs, rhs = (reshape(_single(each), each.type.size) for each in scales)
    return build.mul(cast(bias, ElemKind.FLOAT), build.mul(lhs, rhs))


@converts("QLinearConv")
def linear_convolution(call: OperatorCall, *operands: Node, **geometry: Any) -> Node:
    x, x_scale, x_zero, weights, weight_scale, weight_zero, y_scale, y_zero, *bias = operands
    y = windows.convolution(
        call,
        real(call, x, x_scale, x_zero),
        real(call, weights, weight_scale, weight_zero, axis=0),
        *(real_bias(each, x_scale, weight_scale) for each in bias),
        **geometry,
    )
    return stored(call, y, y_scale, y_zero, x)


@converts("QLinearMatMul")
def linear_matmul(call: OperatorCall, *operands: Node) -> Node:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = operands
    y = build.matmul(real(call, a, a_scale, a_zero, axis=-2), real(call, b, b_scale, b_zero, axis=-1))
    return stored(call, y, y_scale, y_zero, a)


@converts("DynamicQuantizeLinear")
def quantize_dynamically(call: OperatorCall, x: Node) -> list[Node]:
    axes = range(x.type.rank)
    low = build.minimum(build.reduce(ir.BatchedReduceMin, x, axes, keepdims=False), 0)
    high = build.maximum(build.reduce(ir.BatchedReduceMax, x, axes, keepdims=False), 0)
    scale = build.where(ir.CmpEQ(high, low), 1, build.div(ir.Sub(high, low), 255))
    zero = ir.ConvertTo(ir.Round(ir.Clip(ir.Neg(ir.Div(low, scale)), 0, 255)), ElemKind.UINT8)
    return [integers.quantize(x, scale, zero), scale, zero]


@converts("MatMulInteger")
def integer_matmul(
    call: OperatorCall, lhs: Node, rhs: Node, lhs_zero: Node | None = None, rhs_zero: Node | None = None
) -> Node:
    require(lhs.dims and rhs.dims, "a scalar is not a matrix")
    if lhs_zero and lhs_zero.type.rank == 1:  # one for each row
        lhs_zero = build.unsqueeze(lhs_zero, 1)
    rows = lhs if lhs.type.rank > 1 else build.unsqueeze(lhs, 0)
    columns = rhs if rhs.type.rank > 1 else build.unsqueeze(rhs, 1)
    y = _integer_product(rows, columns, lhs_zero, rhs_zero)
    # A vector's axis of 1 goes again.
    height = [lhs.dims[-2]] if lhs.type.rank > 1 else []
    width = [rhs.dims[-1]] if rhs.type.rank > 1 else []
    return reshape(y, *y.dims[:-2], *height, *width)


def _integer_product(lhs: Node, rhs: Node, lhs_zero: Node | None, rhs_zero: Node | None) -> Node:
    """A zero point that the node cannot take is subtracted afterwards, times the other factor's sums."""
    if lhs_zero and lhs_zero.type.size != 1:
        sums = _integer_product(build.full(lhs, 1, (1, lhs.dims[-1])), rhs, None, rhs_zero)
        whole = _integer_product(lhs, rhs, None, rhs_zero)
        return build.sub(whole, build.mul(sums, cast(lhs_zero, ElemKind.INT32)))
    if rhs_zero and rhs_zero.type.size != 1 and rhs_zero.dims != rhs.dims[-1:]:
        sums = _integer_product(lhs, build.full(rhs, 1, (rhs.dims[-2], 1)), lhs_zero, None)
        whole = _integer_product(lhs, rhs, lhs_zero, None)
        return build.sub(whole, build.mul(sums, cast(rhs_zero, ElemKind.INT32)))
    given = lhs_zero or _zero_of(lhs.type.kind), rhs_zero or _zero_of(rhs.type.kind)
    zeros = (reshape(zero) if zero.type.size == 1 else zero for zero in given)
    batch = build.common_dims(lhs.dims[:-2], rhs.dims[:-2])
    factors = [build.flatten(lhs, -1), reshape(rhs, *rhs.dims[-2:])] if prod(rhs.dims[:-2]) == 1 else []
    factors = factors or [_stack(each, batch) for each in (lhs, rhs)]
    return reshape(ir.IntegerMatMul(*factors, *zeros), *batch, lhs.dims[-2], rhs.dims[-1])


def _stack(x: Node, batch: Dims) -> Node:
    return reshape(build.broadcast(x, batch + x.dims[-2:]), prod(batch), *x.dims[-2:])


@converts("ConvInteger")
def integer_convolution(
    call: OperatorCall,
    x: Node,
    weights: Node,
    zero: Node | None = None,
    weight_zero: Node | None = None,
    **geometry: Any,
) -> Node:
    """A product of each window's elements with the filters, which is exact where floats would not be."""
    # The floating-point convolution of these shapes checks them, and says where the windows lie.
    stand_ins = (ir.Touch(each.type.with_kind(ElemKind.FLOAT)) for each in (x, weights))
    built = ir.post_order([windows.convolution(call, *stand_ins, **geometry)])
    shape = next(node for node in built if isinstance(node, ir.Convolving))
    window, group, outputs = shape.window, shape.group, weights.dims[0]
    image = reshape(build.move_axis(x, 1, -1), *shape.input.dims)
    if any(window.pads):
        pads = (0, *window.pads[: window.rank], 0, 0, *window.pads[window.rank :], 0)
        inside = ir.Pad(ir.Splat(ir.Type(ElemKind.BOOL, (1, *image.dims[1:-1], 1)), 1), pads)
        image = build.where(inside, ir.Pad(image, pads), reshape(zero) if zero else 0)
    steps, positions = (1, *window.strides, 1), (*shape.dims[:-1], x.dims[1])
    count, depth = prod(positions[:-1]), weights.dims[1]
    starts = ((0, *np.multiply(tap, window.dilations).tolist(), 0) for tap in np.ndindex(*window.kernels))
    taps = [reshape(ir.StridedSlice(image, each, steps, positions), count, group, depth) for each in starts]
    patches = build.transpose(build.concat(taps, 2), 1, 0, 2)
    filters = reshape(build.move_axis(weights, 1, -1), group, outputs // group, window.taps * depth)
    if weight_zero and weight_zero.type.size != 1 and group > 1:
        weight_zero = reshape(weight_zero, group, 1, outputs // group)
    y = _integer_product(patches, build.transpose(filters, 0, 2, 1), zero, weight_zero)
    spatial = shape.dims[-1 - (x.type.rank - 2) : -1]
    return build.move_axis(reshape(build.transpose(y, 1, 0, 2), x.dims[0], *spatial, outputs), -1, 1)
