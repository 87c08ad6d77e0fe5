"""Reductions, running totals, and the operators that rank elements."""

from collections.abc import Callable
from functools import partial
from math import inf, log

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Dims, ElemKind, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import axis_of, cast
from glowcfg.engine.onnx.operators.registry import CONVERTERS, Ints, OperatorCall, converts

REDUCTIONS: dict[str, type[ir.Reduction]] = {
    "ReduceSum": ir.BatchedReduceAdd,
    "ReduceMean": ir.BatchedReduceMean,
    "ReduceProd": ir.BatchedReduceProd,
    "ReduceMax": ir.BatchedReduceMax,
    "ReduceMin": ir.BatchedReduceMin,
}


def _sum(x: Node, axes: Dims) -> Node:
    return build.reduce(ir.BatchedReduceAdd, x, axes, keepdims=False)


def _mean(x: Node, axes: Dims) -> Node:
    """ONNX leaves the mean of nothing undefined. Zero is ONNX Runtime's, and an empty bag's."""
    return build.reduce(ir.BatchedReduceMean, x, axes, keepdims=False) if x.type.size else _sum(x, axes)


def _real(x: Node) -> Node:
    return cast(x, ElemKind.FLOAT64) if x.type.kind.is_integer else build.widened(x)


def _length(x: Node, axes: Dims) -> Node:
    if x.type.kind.is_integer:  # their squares fit float64, where a whole root comes out exactly
        return ir.Sqrt(_sum(ir.Mul(wide := _real(x), wide), axes))
    kept = (size for axis, size in enumerate(x.dims) if axis not in axes)
    return build.reshape(build.norm(build.widened(x), axes, 2), *kept)


def _log_sum(x: Node, axes: Dims) -> Node:
    """A sum that overflows is taken again in a larger unit."""
    x, unit = _real(x), 2.0**48
    total = _sum(x, axes)
    of_large = build.add(ir.Log(_sum(build.div(x, unit), axes)), log(unit))
    return build.where(build.less(total, inf), ir.Log(total), of_large)


def _log_sum_exp(x: Node, axes: Dims) -> Node:
    """Shifted by the largest element, where that is finite, so that no power overflows."""
    x = _real(x)
    peak = build.reduce(ir.BatchedReduceMax, x, axes)
    shift = build.where(build.less(ir.Abs(peak), inf), peak, 0)
    total = _sum(ir.Exp(build.sub(x, shift)), axes)
    return ir.Add(ir.Log(total), build.reshape(shift, *total.dims))


_FORMULAS: dict[str, Callable[[Node, Dims], Node]] = {
    **{name: partial(build.reduce, kind, keepdims=False) for name, kind in REDUCTIONS.items()},
    "ReduceMean": _mean,
    "ReduceL1": lambda x, axes: _sum(ir.Abs(x), axes),
    "ReduceL2": _length,
    "ReduceSumSquare": lambda x, axes: _sum(ir.Mul(x, x), axes),
    "ReduceLogSum": _log_sum,
    "ReduceLogSumExp": _log_sum_exp,
}


def _reduce(
    formula: Callable[[Node, Dims], Node],
    call: OperatorCall,
    x: Node,
    axes: Ints | None = None,
    *,
    keepdims: int,
    noop_with_empty_axes: int = 0,
) -> Node:
    given = call.ints(axes) or (() if noop_with_empty_axes else range(x.type.rank))
    reduced = tuple(sorted({axis_of(axis, x.type.rank) for axis in given}))
    if not symbolic.is_loose(x.type.size) and not x.type.size:
        x = build.full(x, 0)  # so that it folds
    result = cast(formula(x, reduced), x.type.kind)
    kept = (1 if axis in reduced else size for axis, size in enumerate(x.dims))
    return build.reshape(result, *kept) if keepdims else result


def _arg_extreme(
    kind: type[ir.ArgExtreme],
    call: OperatorCall,
    x: Node,
    *,
    axis: int,
    keepdims: int,
    select_last_index: int = 0,
) -> Node:
    axis = axis_of(axis, x.type.rank)
    found = (
        build.sub(x.dims[axis] - 1, kind(build.flip(x, axis), axis)) if select_last_index else kind(x, axis)
    )
    return build.unsqueeze(found, axis) if keepdims else found


def _accumulate(
    kind: type[ir.AlongAxis],
    neutral: int,
    call: OperatorCall,
    x: Node,
    axis: Node,
    *,
    exclusive: int,
    reverse: int,
) -> Node:
    along = axis_of(call.integer(axis), x.type.rank)
    x = build.flip(x, along) if reverse else x
    if exclusive and x.dims[along]:
        x = build.pad_axis(build.take_range(x, along, 0, x.dims[along] - 1), along, 1, 0, neutral)
    return build.flip(kind(x, along), along) if reverse else kind(x, along)


CONVERTERS.update({name: partial(_reduce, formula) for name, formula in _FORMULAS.items()})
CONVERTERS.update(ArgMax=partial(_arg_extreme, ir.ArgMax), ArgMin=partial(_arg_extreme, ir.ArgMin))
CONVERTERS.update(CumSum=partial(_accumulate, ir.CumSum, 0), CumProd=partial(_accumulate, ir.CumProd, 1))


@converts("TopK")
def top_k(
    call: OperatorCall, x: Node, k: Node | int, *, axis: int, largest: int = 1, sorted: int = 1
) -> list[Node]:
    axis = axis_of(axis, x.type.rank)
    ranked = ir.TopK(build.move_axis(x, axis, -1), call.integer(k), bool(largest))
    return [build.move_axis(ir.Result(ranked, index), -1, axis) for index in range(2)]
