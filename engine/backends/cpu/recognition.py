"""Passes that recognise what exporters spell out: a bias, a layer normalisation, an activation."""

import math
from collections import Counter

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.views import Axis, View, joined
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import reshaped
from glowcfg.engine.passes.driver import Context, new_pass, rewrite
from glowcfg.engine.passes.patterns import either_way, uniform_value
from glowcfg.engine.symbolic import same

FUSE_BIAS = new_pass("FuseBias")
FUSE_LAYER_NORMALIZATION = new_pass("FuseLayerNormalization")
FUSE_GELU = new_pass("FuseGelu")
FUSE_SWISH = new_pass("FuseSwish")
EXPAND_POWERS = new_pass("ExpandPowers")

_MAX_FACTOR_DEPTH = 4


def _spread(node: Node) -> tuple[Node, Axis]:
    """The node that this one only reshapes and repeats, and the walk over its elements that results."""
    chain = []
    while isinstance(node, ir.Reshape | ir.Broadcast):
        chain.append(node)
        node = node.input
    view = View.fresh(node.type.dtype, node.dims)
    for step in reversed(chain):
        moved = view.broadcast(step.dims) if isinstance(step, ir.Broadcast) else view.reshaped(step.dims)
        if moved is None:
            return chain[0], joined([(chain[0].type.size, 1)])
        view = moved
    return node, view.runs


def _one_per_row(node: Node, length: int) -> Node | None:
    source, runs = _spread(node)
    return source if same(runs, joined([(node.type.size // length, 1), (length, 0)])) else None


def _one_per_column(node: Node, length: int) -> Node | None:
    source, runs = _spread(node)
    return source if same(runs, joined([(node.type.size // length, 0), (length, 1)])) else None


def is_same_in_each_row(node: Node, length: int) -> bool:
    source, _ = _spread(node)
    return isinstance(source, ir.Splat) or source.type.size == 1 or bool(_one_per_column(node, length))


def _is_about(value: float | None, expected: float) -> bool:
    return value is not None and math.isclose(value, expected, rel_tol=1e-6)


def _operands_of(node: Node, kind: type[ir.Add | ir.Mul]) -> tuple[tuple[Node, Node], ...]:
    return either_way(node) if isinstance(node, kind) else ()


def _unshaped(node: Node, context: Context) -> Node | None:
    """What `node` only reshapes, if nothing else reads it on the way."""
    while context.has_one_use(node):
        if not isinstance(node, ir.Reshape):
            return node
        node = node.input
    return None


def is_float32(node: Node) -> bool:
    return node.type.kind is ir.ElemKind.FLOAT and node.type.size > 0


@rewrite(FUSE_BIAS)
def add_bias_in_product(node: ir.Add, context: Context) -> Node | None:
    """A matrix product plus the same row for each of its rows is a FullyConnected."""
    for summand, addend in _operands_of(node, ir.Add):
        product = _unshaped(summand, context)
        if not (isinstance(product, ir.MatMul) and is_float32(product)):
            continue
        if bias := _one_per_column(addend, product.dims[1]):
            connected = ir.FullyConnected(product.lhs, product.rhs, reshaped(bias, product.dims[1:]))
            return reshaped(connected, node.dims)
    return None


def _row_mean_of(node: Node | None, dims: ir.Dims) -> tuple[Node, int] | None:
    """The tensor whose trailing axes `node` averages, and how many those are."""
    while isinstance(node, ir.Reshape):
        node = node.input
    if not (isinstance(node, ir.BatchedReduceMean) and node.input.dims == dims and node.axes):
        return None
    return (node.input, len(node.axes)) if node.axes[0] + len(node.axes) == len(dims) else None


def _centred(node: Node) -> tuple[Node, int] | None:
    """`x` and its count of trailing axes, if `node` is `x` less their mean."""
    if not (isinstance(node, ir.Sub) and (mean := _row_mean_of(_spread(node.rhs)[0], node.dims))):
        return None
    return mean if mean[0] is node.lhs and _one_per_row(node.rhs, math.prod(node.dims[-mean[1] :])) else None


@rewrite(FUSE_LAYER_NORMALIZATION)
def recognise_layer_normalization(node: ir.Div, context: Context) -> Node | None:
    """(x - mean(x)) / sqrt(mean((x - mean(x))^2) + epsilon), over trailing axes."""
    if not is_float32(node) or not (centred := _centred(node.lhs)):
        return None
    x, axes = centred
    deviation = _one_per_row(node.rhs, math.prod(x.dims[-axes:]))
    if not isinstance(deviation, ir.Sqrt):
        return None
    for variance, margin in _operands_of(deviation.input, ir.Add):
        mean, epsilon = _row_mean_of(variance, x.dims), uniform_value(margin)
        if mean and mean[1] == axes and epsilon is not None:
            scale, factors = _factors(mean[0])
            if scale == 1 and factors.total() == 2 and all(_centred(each) == centred for each in factors):
                line = x.type.with_dims(*x.dims[-axes:])
                return ir.LayerNormalization(x, ir.Splat(line, 1), ir.Splat(line, 0), epsilon)
    return None


@rewrite(FUSE_LAYER_NORMALIZATION)
def absorb_scale_and_shift(node: ir.Mul | ir.Add, context: Context) -> Node | None:
    """A normalisation that has no scale or shift yet takes the one that follows it."""
    for norm, other in _operands_of(node, type(node)):
        if not (isinstance(norm, ir.LayerNormalization) and is_float32(norm) and context.has_one_use(norm)):
            continue
        if uniform_value(norm.bias) == 0 and (line := _one_per_column(other, norm.scale.type.size)):
            if isinstance(node, ir.Add):
                return norm.with_operands(norm.input, norm.scale, reshaped(line, norm.bias.dims))
            if uniform_value(norm.scale) == 1:
                return norm.with_operands(norm.input, reshaped(line, norm.scale.dims), norm.bias)
    return None


def _factors(node: Node, depth: int = _MAX_FACTOR_DEPTH) -> tuple[float, Counter[Node]]:
    """`node` as a number times a product of other nodes."""
    if (value := uniform_value(node)) is not None:
        return value, Counter()
    match node:
        case ir.Mul(lhs, rhs) if depth:
            (left_scale, left), (right_scale, right) = _factors(lhs, depth - 1), _factors(rhs, depth - 1)
            return left_scale * right_scale, left + right
        case ir.Div(lhs, rhs) if depth and (divisor := uniform_value(rhs)):
            scale, factors = _factors(lhs, depth - 1)
            return scale / divisor, factors
        case ir.Pow(base, exponent) if (power := uniform_value(exponent)) in (2, 3):
            return 1, Counter({base: int(power)})
    return 1, Counter([node])


def _is_product(node: Node, scale: float, *factors: Node) -> bool:
    found_scale, found = _factors(node)
    return _is_about(found_scale, scale) and found == Counter(factors)


def _is_tanh_argument(node: Node, x: Node) -> bool:
    scale, factors = _factors(node)
    if not _is_about(scale, math.sqrt(2 / math.pi)) or factors.total() != 1:
        return False
    sums = _operands_of(next(iter(factors)), ir.Add)
    return any(linear is x and _is_product(cubic, 0.044715, x, x, x) for linear, cubic in sums)


@rewrite(FUSE_GELU)
def recognise_gelu(node: ir.Mul, context: Context) -> Node | None:
    """x / 2 * (1 + erf(x / sqrt(2))), or the tanh approximation, with the factors in any order."""
    scale, factors = _factors(node) if is_float32(node) else (0, Counter())
    if scale != 0.5 or not factors.total() == len(factors) == 2:
        return None
    for x, gate in (factors, reversed(factors)):
        for curve, one in _operands_of(gate, ir.Add):
            if uniform_value(one) != 1:
                continue
            if isinstance(curve, ir.Erf) and _is_product(curve.input, math.sqrt(0.5), x):
                return ir.Gelu(x)
            if isinstance(curve, ir.Tanh) and _is_tanh_argument(curve.input, x):
                return ir.Gelu(x, approximate=True)
    return None


@rewrite(FUSE_SWISH)
def recognise_swish(node: ir.Mul, context: Context) -> Node | None:
    """x * sigmoid(x)."""
    for x, gate in either_way(node):
        if isinstance(gate, ir.Sigmoid) and gate.input is x and is_float32(x) and context.has_one_use(gate):
            return ir.Swish(x)
    return None


@rewrite(EXPAND_POWERS)
def multiply_out_small_power(node: ir.Pow, context: Context) -> Node | None:
    """Squares and cubes are products, which take a hundredth of a general power's time."""
    power = uniform_value(node.rhs) if node.type.kind.is_float else None
    if power != 2 and not (power == 3 and is_float32(node)):  # a short float's cube would round twice
        return None
    square = ir.Mul(node.lhs, node.lhs)
    return square if power == 2 else ir.Mul(square, node.lhs)
