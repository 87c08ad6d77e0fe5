"""Gathers and scatters."""

from math import prod

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import axis_of, cast, reshape
from glowcfg.engine.onnx.operators.registry import OperatorCall, choose, converts, require
from glowcfg.engine.onnx.shape_arithmetic import truncated

SCATTER_MODES = {
    "none" if mode is ir.ScatterMode.REPLACE else mode.name.lower(): mode for mode in ir.ScatterMode
}


@converts("Gather")
def gather(call: OperatorCall, data: Node, indices: Node, *, axis: int) -> Node:
    axis = axis_of(axis, data.type.rank)
    if isinstance(indices, ir.Constant) and indices.type.size:
        size = data.dims[axis]
        for index in (int(indices.array.min()), int(indices.array.max())):
            require(-size <= index < size, f"index {index} is out of range; expected {-size} to {size - 1}")
        if indices.type.size == 1:
            picked = build.take_range(data, axis, index % size, 1)
            return reshape(picked, *ir.with_axis(data.dims, axis, *indices.dims))
    return ir.Gather(data, indices, axis)


def _positions(dims: ir.Dims, axis: int) -> Node:
    """Each element's position along `axis`."""
    return build.broadcast(build.along(build.positions(dims[axis]), axis, len(dims)), dims)


def _element_coordinates(data: Node, indices: Node, axis: int) -> Node:
    """The full coordinates that `indices` stands for, in a new last axis."""
    rank, axis = data.type.rank, axis_of(axis, data.type.rank)
    require(indices.type.rank == rank, "the indices must have the data's rank")
    fits = all(indices.dims[each] <= data.dims[each] for each in range(rank) if each != axis)
    require(fits, "the indices must be no larger than the data on the other axes")
    parts = [
        cast(indices, ElemKind.INT64) if each == axis else _positions(indices.dims, each)
        for each in range(rank)
    ]
    return build.stack(parts, rank)


@converts("GatherElements")
def gather_elements(call: OperatorCall, data: Node, indices: Node, *, axis: int) -> Node:
    return ir.GatherND(data, _element_coordinates(data, indices, axis))


@converts("GatherND")
def gather_nd(call: OperatorCall, data: Node, indices: Node, *, batch_dims: int = 0) -> Node:
    if not batch_dims:
        return ir.GatherND(data, indices)
    shared = 0 < batch_dims < indices.type.rank and data.dims[:batch_dims] == indices.dims[:batch_dims]
    require(shared, f"the data and indices must share their first {batch_dims} axes")
    leading = [_positions((*indices.dims[:-1], 1), axis) for axis in range(batch_dims)]
    return ir.GatherND(data, build.concat([*leading, cast(indices, ElemKind.INT64)], indices.type.rank - 1))


@converts("ScatterElements", "Scatter")
def scatter_elements(
    call: OperatorCall, data: Node, indices: Node, updates: Node, *, axis: int, reduction: str = "none"
) -> Node:
    return scatter_nd(call, data, _element_coordinates(data, indices, axis), updates, reduction=reduction)


@converts("ScatterND")
def scatter_nd(
    call: OperatorCall, data: Node, indices: Node, updates: Node, *, reduction: str = "none"
) -> Node:
    mode = choose("reduction", reduction, {**SCATTER_MODES, "mean": ir.ScatterMode.ADD})
    result = ir.ScatterData(data, indices, updates, mode)
    if reduction != "mean":
        return result
    divide = ir.Div if data.type.kind.is_float else ir.FloorDiv
    return divide(result, ir.ScatterData(build.full(data, 1), indices, build.full(updates, 1), mode))


@converts("OneHot")
def one_hot(call: OperatorCall, indices: Node, depth: Node, values: Node, *, axis: int) -> Node:
    count, rank = truncated(call.number(depth)), indices.type.rank + 1
    require(count > 0 and values.dims == (2,), "expected a positive depth, and two values")
    axis = axis_of(axis, rank)
    chosen = build.unsqueeze(cast(indices, ElemKind.INT64), axis)
    if call.version >= 11:
        chosen = build.where(build.less(chosen, 0), build.add(chosen, count), chosen)
    hot = build.equal(chosen, build.along(build.positions(count), axis, rank))
    return build.where(hot, build.take_one(values, 0, 1), build.take_one(values, 0, 0))


@converts("ReverseSequence")
def reverse_sequence(call: OperatorCall, x: Node, lengths: Node, *, batch_axis: int, time_axis: int) -> Node:
    require({batch_axis, time_axis} == {0, 1}, "the batch and time axes must be 0 and 1")
    require(lengths.dims == (x.dims[batch_axis],), "each sequence needs a length")
    times = _positions(x.dims[:2], time_axis)
    last = build.sub(build.along(checked_lengths(lengths, x.dims[time_axis]), batch_axis, 2), 1)
    sources = build.where(build.less_equal(times, last), build.sub(last, times), times)
    parts = {batch_axis: _positions(x.dims[:2], batch_axis), time_axis: sources}
    return ir.GatherND(x, build.stack([parts[0], parts[1]], 2))


def checked_lengths(lengths: Node, longest: int) -> Node:
    """The lengths as int64, looked up in a table so that one out of range is an error when the model runs."""
    lengths = cast(lengths, ElemKind.INT64)
    unsigned = build.where(build.less(lengths, 0), build.sub(lengths, longest + 1), lengths)
    return ir.Gather(build.positions(longest + 1), unsigned)


@converts("TensorScatter")
def tensor_scatter(
    call: OperatorCall, cache: Node, update: Node, starts: Node | None = None, *, axis: int, mode: str
) -> Node:
    axis = axis_of(axis, cache.type.rank)
    require(axis > 0, "the sequence axis must not be the batch's")
    dims = (cache.dims[0], prod(cache.dims[1:axis]), update.dims[axis])
    times = _positions(dims, 2)
    if starts is not None:
        times = build.add(times, build.along(starts, 0, 3))
    if choose("mode", mode, {"linear": False, "circular": True}):
        times = build.binary(ir.Modulo, times, cache.dims[axis])
    coordinates = build.stack([_positions(dims, 0), _positions(dims, 1), times], 3)
    cache_rows, update_rows = (reshape(each, *dims[:2], *each.dims[axis:]) for each in (cache, update))
    return reshape(ir.ScatterData(cache_rows, coordinates, update_rows), *cache.dims)
