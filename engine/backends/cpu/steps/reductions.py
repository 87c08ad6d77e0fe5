"""Reductions and normalisations."""

from math import gcd, prod

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.instructions import C_TYPES
from glowcfg.engine.backends.cpu.steps.elementwise import converted
from glowcfg.engine.backends.cpu.steps.folds import fold, taps_of_axes
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.backends.native import lib
from glowcfg.engine.ir import Dims, ElemKind
from glowcfg.engine.passes.builders import inverse
from glowcfg.engine.symbolic import deferred, surely_less, varies

_LONG_LINE, _PARTS = 16 * 1024, 16
_FOLDS: dict[type[ir.Node], int] = {
    ir.BatchedReduceAdd: lib.GC_OP_ADD,
    ir.BatchedReduceMean: lib.GC_OP_ADD,
    ir.BatchedReduceProd: lib.GC_OP_MUL,
    ir.BatchedReduceMax: lib.GC_OP_MAX,
    ir.BatchedReduceMin: lib.GC_OP_MIN,
}


def working_kind(operand: ir.Node) -> ElemKind | None:
    """The kind in which the kernels for lines handle this tensor, if any."""
    kind = operand.type.kind
    if kind not in C_TYPES:
        return None
    return ElemKind.FLOAT if kind.is_float else ElemKind.INT64


def with_last(rank: int, *axes: int) -> Dims:
    """The order of axes that puts the given ones last."""
    return (*(axis for axis in range(rank) if axis not in axes), *axes)


@emit.register
def _reduce(node: ir.Reduction, plan: Builder, x: View) -> View | None:
    kind, op = working_kind(node.input), _FOLDS.get(type(node))
    if kind is None or op is None:
        return None
    length = prod(x.dims[axis] for axis in node.axes)
    divisor = length if isinstance(node, ir.BatchedReduceMean) else 1
    kept = [axis for axis in range(len(x.axes)) if axis not in node.axes]
    adjacent = [axis for axis in kept if x.axes[axis] == ((x.dims[axis], 1),)]
    may_split = op != lib.GC_OP_MUL  # part of a product may overflow where the whole does not
    if node.type.kind is ElemKind.FLOAT and adjacent and may_split:
        # That axis goes across the lanes, and nothing need be copied.
        order = with_last(len(kept), kept.index(adjacent[0]))
        windows = x.grouped([kept[axis] for axis in order[:-1]], node.axes, adjacent[:1])
        divisors = deferred(np.full, windows.dims[0], divisor) if divisor > 1 else None
        result = View.fresh(x.dtype, node.dims, order)
        return fold(plan, windows, taps_of_axes(windows), result, windows.dims[2], op, divisors=divisors)
    lines = converted(plan, x.grouped(kept, [axis for axis in x.memory_order if axis in node.axes]), kind)
    # Are there too few lines to share among threads?
    if may_split and surely_less(node.type.size, _PARTS) and not varies(length) and length >= _LONG_LINE:
        part = length // gcd(length, _PARTS)
        share = part if divisor > 1 and kind.is_float else 1  # a part's sum may not fit where its mean does
        parts, divisor = _reduce_lines(plan, lines, part, op, share), divisor // share
        lines, length = parts, parts.size // node.type.size
    result = plan.reshaped(_reduce_lines(plan, lines, length, op, divisor), node.dims)
    return converted(plan, result, node.type.kind)


def _reduce_lines(plan: Builder, lines: View, length: int, op: int, divisor: int = 1) -> View:
    result = View.fresh(lines.dtype, (lines.size // length,))
    arguments = {"type": C_TYPES[ElemKind.of(lines.dtype)], "fold": op, "length": length, "divisor": divisor}
    plan.call("reduce", result.size, length, input=lines, output=result, **arguments)
    return result


@emit.register
def _along_axis(node: ir.CumSum | ir.SoftMax | ir.LogSoftMax, plan: Builder, x: View) -> View | None:
    kind = working_kind(node.input)
    if kind is None or not (kind.is_float or isinstance(node, ir.CumSum)):
        return None
    order, length = with_last(node.type.rank, node.axis), node.dims[node.axis]
    lines = converted(plan, x.transposed(order), kind)
    result = View.fresh(kind.dtype, lines.dims)
    arguments = {"input": lines, "output": result, "length": length}
    if isinstance(node, ir.CumSum):
        plan.call("cumulative_sum", x.size // length, length, type=C_TYPES[kind], **arguments)
    else:
        plan.call(
            "softmax", x.size // length, 2 * length, logarithm=isinstance(node, ir.LogSoftMax), **arguments
        )
    return converted(plan, result, node.type.kind).transposed(inverse(order))


@emit.register
def _layer_norm(node: ir.LayerNormalization, plan: Builder, x: View, scale: View, bias: View) -> View | None:
    if node.type.kind is not ElemKind.FLOAT:
        return None
    result = View.fresh(x.dtype, node.dims)
    plan.call(
        "layer_norm",
        x.size // scale.size,
        2 * scale.size,
        input=plan.dense(x),
        scale=plan.dense(scale),
        bias=plan.dense(bias),
        output=result,
        length=scale.size,
        epsilon=node.epsilon,
    )
    return result
