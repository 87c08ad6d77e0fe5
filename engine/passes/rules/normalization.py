"""Passes that fold arithmetic into a normalisation, and a BatchNormalization into a convolution."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.passes.builders import spread
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.patterns import (
    constant_values,
    either_way,
    if_same_type,
    is_constant,
    values_along,
)

Arithmetic: TypeAlias = ir.Add | ir.Sub | ir.Mul | ir.Div

_USUAL_FACTOR = 2**16  # up to this, a float32 filter is scaled without being read at compile time


def _wide_values(*nodes: Node) -> list[Array] | None:
    """The nodes' values in float64, if they are all constant."""
    found = [(constant_values(node), node.dims) for node in nodes if is_constant(node)]
    wide = [np.broadcast_to(values, dims).astype(np.float64) for values, dims in found if values is not None]
    return wide if len(wide) == len(nodes) else None


def _constants(kind: ir.ElemKind, *arrays: Array) -> list[ir.Constant] | None:
    """The arrays as parameters, unless one is infinite or NaN: those would not distribute over a sum."""
    with np.errstate(all="ignore"):
        narrow = [array.astype(kind.dtype) for array in arrays]
    return list(map(ir.Constant.of, narrow)) if all(np.isfinite(each).all() for each in narrow) else None


def _absorbed(
    node: Arithmetic, x: Node, scale: Node, bias: Node, first_axis: int, context: Context
) -> list[ir.Constant] | None:
    """`x` ends by scaling and shifting. These are the scale and bias with which it would give `node`."""
    x_is_first = node.lhs is x
    if (
        not node.type.kind.is_float
        or not context.has_one_use(x)
        or (isinstance(node, ir.Div) and not x_is_first)
    ):
        return None
    other = values_along(node.rhs if x_is_first else node.lhs, first_axis, scale.type.rank)
    if other is None or not (parameters := _wide_values(scale, bias)):
        return None
    (factor, shift), other = parameters, other.astype(np.float64)
    with np.errstate(all="ignore"):
        match node:
            case ir.Mul():
                factor, shift = factor * other, shift * other
            case ir.Div():
                factor, shift = factor / other, shift / other
            case ir.Add():
                shift = shift + other
            case ir.Sub():
                factor, shift = (factor, shift - other) if x_is_first else (-factor, other - shift)
    return _constants(scale.type.kind, factor, shift)


def _can_absorb(node: Node) -> bool:
    """Whether `node` is a convolution whose results can be scaled by scaling its weights."""
    if not isinstance(node, ir.Filtered) or not node.type.kind.is_float:
        return False
    is_linear = not isinstance(node, ir.Convolving) or node.activation is ir.FusedActivation.NONE
    return is_linear and is_constant(node.filter) and is_constant(node.bias)


@rewrite("FoldArithmeticChainUnderConvIntoBN")
def normalize_instead_of_arithmetic(node: Arithmetic, context: Context) -> Node | None:
    """Arithmetic with a constant for each channel of a convolution is a BatchNormalization."""
    for conv, _ in either_way(node):
        if _can_absorb(conv):
            axis, channels = node.type.rank - 1, node.type.with_dims(node.dims[-1])
            ones, zeros = ir.Splat(channels, 1), ir.Splat(channels, 0)
            if found := _absorbed(node, conv, ones, zeros, axis, context):
                return ir.BatchNormalization(conv, found[0], found[1], zeros, ones, axis, 0)
    return None


@rewrite("FoldBatchNormalizationWithArithmeticChain")
def absorb_into_batch_normalization(node: Arithmetic, context: Context) -> Node | None:
    """Arithmetic with a constant for each channel joins the BatchNormalization before it."""
    for norm, _ in either_way(node):
        if isinstance(norm, ir.BatchNormalization) and (
            found := _absorbed(node, norm, norm.scale, norm.bias, norm.axis, context)
        ):
            return replace(norm, scale=found[0], bias=found[1])
    return None


@rewrite("FoldLayerNormArithmetic")
def absorb_into_layer_normalization(node: Arithmetic, context: Context) -> Node | None:
    """Arithmetic with the same constants for each row joins the LayerNormalization before it."""
    for norm, _ in either_way(node):
        if isinstance(norm, ir.LayerNormalization):
            first_axis = node.type.rank - norm.scale.type.rank
            if found := _absorbed(node, norm, norm.scale, norm.bias, first_axis, context):
                return replace(norm, scale=found[0], bias=found[1])
    return None


def _factor_and_shift(node: ir.BatchNormalization) -> tuple[Array, Array] | None:
    """What each channel is multiplied by, and what is then added."""
    if not (parameters := _wide_values(node.scale, node.bias, node.mean, node.variance)):
        return None
    scale, bias, mean, variance = parameters
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + node.epsilon)
        return factor, bias - mean * factor


@rewrite("OptimizeBatchNorm")
def drop_identity_normalization(node: ir.BatchNormalization, context: Context) -> Node | None:
    """A BatchNormalization that multiplies by 1 and adds 0 is its input."""
    line = _factor_and_shift(node)
    is_identity = line and (line[0] == 1).all() and not line[1].any()
    return if_same_type(node, node.input) if is_identity else None


@rewrite("OptimizeBatchNorm")
def scale_filter_instead(node: ir.BatchNormalization, context: Context) -> Node | None:
    """A BatchNormalization of a convolution's channels becomes part of its filter and bias."""
    conv = node.input
    if not (isinstance(conv, ir.Filtered) and _can_absorb(conv) and context.has_one_use(conv)):
        return None
    line, bias = _factor_and_shift(node), _wide_values(conv.bias)
    if node.axis != node.type.rank - 1 or not line or not bias:
        return None
    with np.errstate(all="ignore"):
        shifts = _constants(conv.bias.type.kind, bias[0] * line[0] + line[1])
    if not shifts or not (factors := _constants(node.type.kind, line[0])):
        return None
    filter = reference.fold(ir.Mul(conv.filter, spread(factors[0], 0, conv.filter.dims)))
    may_overflow = node.type.kind is ir.ElemKind.FLOAT16 or np.abs(line[0]).max(initial=0) > _USUAL_FACTOR
    if may_overflow and not np.isfinite(filter.array).all():
        return None  # a scaled weight can overflow where no result does
    return replace(conv, filter=filter, bias=shifts[0])
