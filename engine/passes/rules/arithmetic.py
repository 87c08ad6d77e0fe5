"""Passes that simplify element-wise arithmetic, or recognise the operator that it spells out."""

import math

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import reshaped
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.patterns import compact, either_way, if_same_type, is_constant, uniform_value


@rewrite("OptimizeArithmeticNodes")
def move_splat_right(node: ir.Add | ir.Mul | ir.Max | ir.Min, context: Context) -> Node | None:
    """Where the order does not matter, a uniform operand goes on the right."""
    if is_constant(node.lhs) and not is_constant(node.rhs) and uniform_value(node.lhs) is not None:
        return type(node)(node.rhs, node.lhs, quantization=node.type.quantization)
    return None


@rewrite("OptimizeArithmeticNodes")
def drop_neutral_operand(node: ir.Add | ir.Sub | ir.Mul | ir.Div, context: Context) -> Node | None:
    """x + 0, x - 0, x * 1 and x / 1 are x."""
    neutral = 0 if isinstance(node, ir.Add | ir.Sub) else 1
    return if_same_type(node, node.lhs) if uniform_value(node.rhs) == neutral else None


@rewrite("OptimizeArithmeticNodes")
def drop_product_with_zero(node: ir.Mul, context: Context) -> Node | None:
    """x * 0 is 0, except in floating point, where x may be infinite or NaN."""
    return ir.Splat(node.type, 0) if not node.type.kind.is_float and uniform_value(node.rhs) == 0 else None


@rewrite("FoldLeakyRelu")
def recognise_leaky_relu(node: ir.Max, context: Context) -> Node | None:
    """max(x, a * x) is a PRelu, for a slope of at most 1. A slope of 0 would lose the NaN of 0 * infinity."""
    if not node.type.kind.is_float:
        return None
    for x, product in either_way(node):
        if not isinstance(product, ir.Mul):
            continue
        for factor, slope in either_way(product):
            value = uniform_value(slope) if factor is x else None
            if value and -math.inf < value <= 1:
                return ir.PRelu(x, ir.Splat(x.type, value))
    return None


@rewrite("FoldExpSumDivIntoSoftmax")
def recognise_softmax(node: ir.Div, context: Context) -> Node | None:
    """exp(x), divided by its own sum along one axis, is a SoftMax."""
    powers = node.lhs
    if not isinstance(powers, ir.Exp) or not node.type.kind.is_float or len(context.users(powers)) != 2:
        return None
    core = compact(node.rhs)
    total = core.input if isinstance(core, ir.Reshape) else core
    if not isinstance(total, ir.BatchedReduceAdd) or total.input is not powers or len(total.axes) != 1:
        return None
    [axis] = total.axes
    lines_up = core.dims == ir.with_axis(node.dims, axis, 1)
    return ir.SoftMax(powers.input, axis) if lines_up and context.has_one_use(total, node.rhs) else None


@rewrite("FoldTileAddIntoBatchedAdd")
def add_row_to_batch(node: ir.Add, context: Context) -> Node | None:
    """Adding one row that is tiled down the first axis is a BatchedAdd."""
    for batch, tile in either_way(node):
        if isinstance(tile, ir.Tile) and tile.axis == 0 and tile.input.dims[0] == 1:
            return ir.BatchedAdd(
                batch, reshaped(tile.input, node.dims[1:]), quantization=node.type.quantization
            )
    return None
