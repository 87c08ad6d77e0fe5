"""Nodes that take or give indices."""

from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.evaluation import semantics
from glowcfg.engine.reference.faults import index_out_of_range

_COMBINE = {
    ir.ScatterMode.ADD: np.add,
    ir.ScatterMode.MUL: np.multiply,
    ir.ScatterMode.MAX: np.maximum,
    ir.ScatterMode.MIN: np.minimum,
}


def checked_indices(node: ir.Node, indices: Array, size: int) -> Array:
    outside = (indices < -size) | (indices >= size)
    if outside.any():
        raise index_out_of_range(node, int(indices[outside].flat[0]), size)
    return indices


def _coordinates(node: ir.Indexed, indices: Array) -> tuple[Array, ...]:
    sizes = node.data.dims[: indices.shape[-1]]
    return tuple(checked_indices(node, indices[..., axis], size) for axis, size in enumerate(sizes))


@semantics.register
def _gather(node: ir.Gather, data: Array, indices: Array) -> Any:
    return data.take(checked_indices(node, indices, data.shape[node.axis]), node.axis)


@semantics.register
def _gather_nd(node: ir.GatherND, data: Array, indices: Array) -> Any:
    return data[_coordinates(node, indices)]


@semantics.register
def _scatter(node: ir.ScatterData, data: Array, indices: Array, slices: Array) -> Array:
    result = data.copy()
    if node.mode is ir.ScatterMode.REPLACE:
        result[_coordinates(node, indices)] = slices
    else:
        _COMBINE[node.mode].at(result, _coordinates(node, indices), slices)
    return result


@semantics.register
def _range_check(node: ir.RangeCheck, x: Array) -> Array:
    outside = (x < 0) | (x >= node.limit)
    if outside.any():
        raise index_out_of_range(node, int(x[outside].flat[0]), node.limit)
    return x


@semantics.register
def _lookup(node: ir.LookupTable, x: Array, table: Array) -> Any:
    return table[x.astype(np.int64) - np.iinfo(x.dtype).min]


@semantics.register
def _arg_extreme(node: ir.ArgExtreme, x: Array) -> Array:
    return np.asarray((np.argmax if isinstance(node, ir.ArgMax) else np.argmin)(x, node.axis), np.int64)


@semantics.register
def _top_k(node: ir.TopK, x: Array) -> tuple[Array, Array]:
    keys = x.astype(np.float64) if node.type.kind.is_float else x
    if node.largest:  # sorted from the far end, so that equal elements keep their order when reversed
        order = x.shape[-1] - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1]
    else:
        order = np.argsort(keys, kind="stable")
    positions = order[..., : node.k].astype(np.int64)
    return np.take_along_axis(x, positions, -1), positions
