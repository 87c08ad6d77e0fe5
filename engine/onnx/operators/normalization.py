"""Softmax and the normalisations."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod, sqrt

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import add, along, axis_of, cast, div, mul, reshape, sub
from glowcfg.engine.onnx.operators.registry import CONVERTERS, OperatorCall, converts, require
from glowcfg.engine.onnx.storage.tensors import element_kind


def _hardmax(x: Node, axis: int) -> Node:
    if not x.dims[axis]:
        return x
    positions = along(build.positions(x.dims[axis]), axis, x.type.rank)
    return cast(build.equal(build.unsqueeze(ir.ArgMax(x, axis), axis), positions), x.type.kind)


def _along_lines(kind: Callable[[Node, int], Node], call: OperatorCall, x: Node, *, axis: int) -> Node:
    axis = axis_of(axis, x.type.rank)
    if call.version >= 13 or axis == x.type.rank - 1:
        return kind(x, axis)
    return reshape(kind(build.flatten(x, axis), 1), *x.dims)  # older opsets span all the axes from there on


CONVERTERS.update(
    Softmax=partial(_along_lines, ir.SoftMax),
    LogSoftmax=partial(_along_lines, ir.LogSoftMax),
    Hardmax=partial(_along_lines, _hardmax),
)


def _standardized(x: Node, axis: int, epsilon: float) -> Node:
    """Mean 0 and variance 1 over the axes from `axis` on."""
    span = x.dims[axis:]
    return ir.LayerNormalization(x, build.full(x, 1, span), build.full(x, 0, span), epsilon)


def _centred(x: Node, axes: Sequence[int]) -> Node:
    """The second mean is what rounding left of the first."""
    roughly = sub(x, build.reduce(ir.BatchedReduceMean, x, axes))
    return sub(roughly, build.reduce(ir.BatchedReduceMean, roughly, axes))


def _in_units(x: Node, axes: Sequence[int], offset: float) -> tuple[Node, Node, Node]:
    """A unit in which squares neither overflow nor fade; `x` in it; and `offset`, a square, in it."""
    unit = build.unit_of(x, axes, sqrt(abs(offset)))
    return unit, div(x, unit), div(div(offset, unit), unit)


def _mean_square(x: Node, axes: Sequence[int]) -> Node:
    return build.reduce(ir.BatchedReduceMean, ir.Mul(x, x), axes)


def _moments(x: Node, axes: Sequence[int], epsilon: float = 0) -> tuple[Node, Node]:
    """The mean, and the root of the variance plus `epsilon`."""
    unit, small, small_epsilon = _in_units(_centred(x, axes), axes, epsilon)
    deviation = mul(ir.Sqrt(add(_mean_square(small, axes), small_epsilon)), unit)
    return build.reduce(ir.BatchedReduceMean, x, axes), deviation


@converts("LayerNormalization")
def layer_normalization(
    call: OperatorCall,
    x: Node,
    scale: Node,
    bias: Node | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> list[Node]:
    axis = axis_of(axis, x.type.rank)
    span = x.dims[axis:]
    bias = bias or build.full(x, 0, span)
    if max(scale.type.rank, bias.type.rank) <= len(span):
        y: Node = ir.LayerNormalization(x, build.broadcast(scale, span), build.broadcast(bias, span), epsilon)
    else:
        y = add(mul(_standardized(x, axis, epsilon), build.broadcast(scale, x.dims)), bias)
    if not call.wants(1) and not call.wants(2):
        return [y]
    mean, deviation = _moments(cast(x, element_kind(stash_type)), range(axis, x.type.rank), epsilon)
    return [y, mean, ir.Reciprocal(deviation)]


@converts("RMSNormalization")
def rms_normalization(
    call: OperatorCall, x: Node, scale: Node, *, axis: int, epsilon: float, stash_type: int
) -> Node:
    """ONNX's function body squares `x` as it is, which overflows long before the result does."""
    axes, wide = range(axis_of(axis, x.type.rank), x.type.rank), build.widened(x)
    if element_kind(stash_type) is ir.ElemKind.FLOAT64:
        wide = cast(x, ir.ElemKind.FLOAT64)
    _, small, small_epsilon = _in_units(wide, axes, epsilon)
    normal = div(small, ir.Sqrt(add(_mean_square(small, axes), small_epsilon)))
    return mul(cast(cast(normal, x.type.kind), scale.type.kind), scale)


@converts("MeanVarianceNormalization")
def mean_variance_normalization(call: OperatorCall, x: Node, *, axes: ir.Dims, epsilon: float = 1e-9) -> Node:
    """ONNX's function body takes the mean's square from the mean square, which cancels far from zero."""
    axes = build.axes_of(axes, x.type.rank) or tuple(range(x.type.rank))
    centred = _centred(mul(build.widened(x), 0.5), axes)  # no two halves differ by more than fits
    deviation = build.norm(centred, axes, 2, ir.BatchedReduceMean)
    return cast(div(centred, add(deviation, epsilon / 2)), x.type.kind)


@converts("InstanceNormalization")
def instance_normalization(call: OperatorCall, x: Node, scale: Node, bias: Node, *, epsilon: float) -> Node:
    return group_normalization(call, x, scale, bias, num_groups=x.dims[1], epsilon=epsilon)


@converts("GroupNormalization")
def group_normalization(
    call: OperatorCall,
    x: Node,
    scale: Node,
    bias: Node,
    *,
    num_groups: int,
    epsilon: float,
    stash_type: int = 1,
) -> Node:
    batch, channels = x.dims[:2]
    require(num_groups > 0 and channels % num_groups == 0, f"{num_groups} groups must divide the channels")
    count = num_groups if call.version == 18 else channels  # at first, these were for each group
    require(scale.dims == bias.dims == (count,), f"the scale and bias must have {count} elements")
    groups = reshape(x, batch, num_groups, prod(x.dims[1:]) // num_groups)
    normal = _standardized(groups, 2, epsilon)
    normal = reshape(normal, *x.dims) if count == channels else normal
    return reshape(
        add(mul(normal, along(scale, 1, normal.type.rank)), along(bias, 1, normal.type.rank)), *x.dims
    )


@converts("BatchNormalization")
def batch_normalization(
    call: OperatorCall,
    x: Node,
    *parameters: Node,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    spatial: int = 1,
) -> list[Node]:
    scale, bias, mean, variance = (
        parameters if spatial else (reshape(each, each.type.size) for each in parameters)
    )
    batch = x if spatial and x.type.rank > 1 else build.flatten(x, 1)
    if not training_mode:
        require(not any(call.outputs[1:]), "training is not supported; export the model in evaluation mode")
        return [reshape(ir.BatchNormalization(batch, scale, bias, mean, variance, 1, epsilon), *x.dims)]
    by_channel = build.move_axis(build.widened(batch), 1, 0)
    lines = build.flatten(by_channel, 1)
    scale, bias = (along(cast(each, lines.type.kind), 0, 2) for each in (scale, bias))
    y = reshape(add(mul(_standardized(lines, 1, epsilon), scale), bias), *by_channel.dims)
    centre, deviation = (reshape(each, *mean.dims) for each in _moments(lines, [1]))
    shares = mul(centre, 1 - momentum), mul(mul(deviation, 1 - momentum), deviation)
    pairs = zip((mean, variance), shares, strict=True)
    running = [add(mul(old, momentum), cast(share, old.type.kind)) for old, share in pairs]
    return [reshape(cast(build.move_axis(y, 0, 1), x.type.kind), *x.dims), *running]


@converts("LpNormalization")
def lp_normalization(call: OperatorCall, x: Node, *, axis: int, p: int) -> Node:
    require(p in (1, 2), f"p is {p}; expected 1 or 2")
    wide, axes = build.widened(x), [axis_of(axis, x.type.rank)]
    small = div(wide, build.unit_of(wide, axes))
    length = build.plain_norm(small, axes, p)
    return cast(build.where(build.equal(length, 0), 0, div(small, length)), x.type.kind)


def _inverse_power(x: Node, beta: float) -> Node:
    if beta != 0.75:  # nearly every model's, and two roots are far quicker than a power
        return build.power(x, -beta)
    root = ir.Sqrt(x)
    return ir.Reciprocal(ir.Mul(root, ir.Sqrt(root)))


@converts("LRN")
def local_response(call: OperatorCall, x: Node, *, size: int, alpha: float, beta: float, bias: float) -> Node:
    require(size > 0, f"size is {size}; expected at least 1")
    wide, channels = build.widened(x), x.dims[1]
    reach = symbolic.larger(channels - 1, 0)  # taps further away than this see only padding
    before, after = (symbolic.smaller(each, reach) for each in ((size - 1) // 2, size // 2))
    weighted = mul(wide, sqrt(abs(alpha) / size))
    neighbours = build.windows_along(weighted, 1, channels, before + 1 + after, -before, 1, 1)
    unit, small, small_bias = _in_units(neighbours, [1], bias)
    squares = build.reduce(ir.BatchedReduceAdd, ir.Mul(small, small), [1])
    small_base = (sub if alpha < 0 else add)(small_bias, squares)
    # The base, and its power, may be out of range where the result is not. Their roots are in range.
    root = reshape(_inverse_power(mul(ir.Sqrt(ir.Abs(small_base)), unit), beta), *x.dims)
    y = mul(mul(wide, root), root)
    if min(alpha, bias) < 0:
        y = mul(y, reshape(build.power(ir.Sign(small_base), -beta), *x.dims))
    return cast(y, x.type.kind)
