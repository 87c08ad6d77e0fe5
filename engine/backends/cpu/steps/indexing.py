"""Gathers, scatters and selection."""

from math import prod
from typing import Any

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.fused_nodes import Fused
from glowcfg.engine.backends.cpu.instructions import C_TYPES
from glowcfg.engine.backends.cpu.linker import Structs
from glowcfg.engine.backends.cpu.steps.elementwise import converted
from glowcfg.engine.backends.cpu.steps.reductions import with_last, working_kind
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.backends.native import lib
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.reference.indexing import checked_indices

_SCATTER_FOLDS = {
    ir.ScatterMode.REPLACE: lib.GC_OP_NONE,
    ir.ScatterMode.ADD: lib.GC_OP_ADD,
    ir.ScatterMode.MUL: lib.GC_OP_MUL,
    ir.ScatterMode.MAX: lib.GC_OP_MAX,
    ir.ScatterMode.MIN: lib.GC_OP_MIN,
}


def _lookup(plan: Builder, dims: ir.Dims, itemsize: int, indices: View, depth: int) -> dict[str, Any]:
    """A `gc_lookup` into the first `depth` of these axes."""
    return {
        "indices": converted(plan, indices, ElemKind.INT64),
        "count": indices.size // depth,
        "depth": depth,
        "slice_bytes": prod(dims[depth:]) * itemsize,
        "sizes": Structs("int64_t", dims[:depth]),
    }


@emit.register
def _gather(node: ir.Gather | ir.GatherND, plan: Builder, data: View, indices: View) -> View:
    if isinstance(node, ir.Gather) and isinstance(node.indices, ir.Constant | ir.Splat) and indices.size == 1:
        return _single_slice(node, plan, data)
    axis, depth = (node.axis, 1) if isinstance(node, ir.Gather) else (0, indices.dims[-1])
    return gathered(plan, data, indices, View.fresh(data.dtype, node.dims), axis, depth)


def gathered(plan: Builder, data: View, indices: View, result: View, axis: int = 0, depth: int = 1) -> View:
    slice_size = prod(data.dims[axis + depth :])
    lookup = _lookup(plan, data.dims[axis:], data.dtype.itemsize, indices, depth)
    plan.call(
        "gather",
        result.size // slice_size,
        4 + slice_size,
        data=plan.dense(data),
        output=result,
        lookup=lookup,
    )
    return result


@ir.op
class FusedGather(Fused):
    """Picks rows from an input and from the rows that follow it, without joining the two."""


@emit.register
def _gather_from_two(node: FusedGather, plan: Builder, *operands: View) -> View:
    views = dict(zip(node.body.parameters, operands, strict=True))
    joining, picking = node.body.nodes
    first, rest, indices = (views[each] for each in (*joining.operands, picking.operands[1]))
    result, slice_size = View.fresh(first.dtype, node.dims), prod(first.dims[1:])
    plan.call(
        "gather",
        indices.size,
        4 + slice_size,
        data=plan.dense(first),
        rest=plan.dense(rest),
        first_bytes=first.size * first.dtype.itemsize,
        output=result,
        lookup=_lookup(plan, joining.dims, first.dtype.itemsize, indices, 1),
    )
    return result


def _single_slice(node: ir.Gather, plan: Builder, data: View) -> View:
    size = data.dims[node.axis]
    index = checked_indices(node, reference.evaluate(node.indices), size).item() % size
    starts = ir.with_axis((0,) * len(data.axes), node.axis, index)
    return plan.reshaped(plan.strided(data).sliced(starts, ir.with_axis(data.dims, node.axis, 1)), node.dims)


@emit.register
def _range_check(node: ir.RangeCheck, plan: Builder, x: View) -> View:
    result = View.fresh(x.dtype, node.dims)
    plan.call("range_check", result.size, 1, input=plan.dense(x), output=result, limit=node.limit)
    return result


@emit.register
def _scatter(node: ir.ScatterData, plan: Builder, data: View, indices: View, slices: View) -> View | None:
    kind = node.type.kind
    if node.mode is not ir.ScatterMode.REPLACE and kind not in (ElemKind.FLOAT, ElemKind.INT64):
        return None
    result = plan.copy(data, View.fresh(data.dtype, node.dims))
    plan.call(
        "scatter",
        1,
        slices.size,
        data=result,
        slices=plan.dense(slices),
        lookup=_lookup(plan, data.dims, data.dtype.itemsize, indices, indices.dims[-1]),
        fold=_SCATTER_FOLDS[node.mode],
        type=C_TYPES.get(kind),
    )
    return result


def _select(
    plan: Builder, x: View, kind: ElemKind, k: int, largest: bool, nan_first: bool
) -> tuple[View, View]:
    *outer, length = x.dims
    values, positions = (View.fresh(each.dtype, (*outer, k)) for each in (kind, ElemKind.INT64))
    plan.call(
        "top_k",
        prod(outer),
        4 * length,
        input=converted(plan, x, kind),
        values=values,
        positions=positions,
        type=C_TYPES[kind],
        length=length,
        k=k,
        largest=largest,
        nan_first=nan_first,
    )
    return values, positions


@emit.register
def _top_k(node: ir.TopK, plan: Builder, x: View) -> tuple[View, View] | None:
    if not (kind := working_kind(node.input)):
        return None
    values, positions = _select(plan, x, kind, node.k, node.largest, nan_first=node.largest)
    return converted(plan, values, node.type.kind), positions


@emit.register
def _arg_extreme(node: ir.ArgExtreme, plan: Builder, x: View) -> View | None:
    if not (kind := working_kind(node.input)):
        return None
    lines = x.transposed(with_last(len(x.axes), node.axis))
    _, positions = _select(plan, lines, kind, 1, largest=isinstance(node, ir.ArgMax), nan_first=True)
    return plan.reshaped(positions, node.dims)
