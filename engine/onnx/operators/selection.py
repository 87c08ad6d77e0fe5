"""Operators whose result's shape depends on values.

A script runs them on arrays, between its segments. In a whole function they are worked out while importing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.registry import OperatorCall, converts, require


def _coordinates(x: Array) -> Array:
    return np.array(np.nonzero(np.atleast_1d(x)), np.int64)


def _non_zero(x: Array, *, find: Callable[[Array], Array] = _coordinates) -> list[Array]:
    return [find(x)]


@converts("NonZero")
def non_zero(call: OperatorCall, x: Node) -> Node:
    return ir.Constant.of(*_non_zero(call.array(x)))


def _compressed(
    x: Array, condition: Array, *, axis: int | None = None, find: Callable[[Array], Array] = _coordinates
) -> list[Array]:
    if axis is None:
        x, axis = x.ravel(), 0
    axis = build.axis_of(axis, x.ndim)
    return [x.take(find(condition[: x.shape[axis]].ravel())[0], axis)]


@converts("Compress")
def compress(call: OperatorCall, x: Node, condition: Node, *, axis: int | None = None) -> Node:
    if axis is None:
        x, axis = build.reshape(x, x.type.size), 0
    axis = build.axis_of(axis, x.type.rank)
    return build.gather(x, np.flatnonzero(call.array(condition)[: x.dims[axis]]), axis)


def _grouped(x: Array, axis: int | None = None) -> tuple[Array, Array]:
    """Where each distinct element or slice first appears, in that order, and which of them each one is."""
    if axis is not None and not x.size:  # empty slices are all equal, and NumPy would sort billions of them
        return np.zeros(min(x.shape[axis], 1), np.int64), np.zeros(x.shape[axis], np.int64)
    _, firsts, groups = np.unique(x, return_index=True, return_inverse=True, axis=axis)
    return _reordered(firsts, groups.ravel(), np.argsort(firsts))


def _reordered(firsts: Array, groups: Array, order: Array) -> tuple[Array, Array]:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return firsts[order], places[groups]


def _unique(
    x: Array,
    *,
    sorted: int,
    axis: int | None = None,
    group: Callable[[Array], tuple[Array, Array]] = _grouped,
) -> list[Array]:
    sortable = x.astype(np.float32) if x.dtype == ir.ElemKind.BFLOAT16.dtype else x
    axis = None if axis is None else build.axis_of(axis, x.ndim)
    if axis is None or x.ndim == 1:
        firsts, groups = group(sortable.ravel())
        order = np.argsort(sortable.take(firsts))
    else:
        firsts, groups = _grouped(sortable, axis)
        order = np.unique(sortable.take(firsts, axis), return_index=True, axis=axis)[1]
    if sorted:
        firsts, groups = _reordered(firsts, groups, order)
    tables = firsts, groups, np.bincount(groups)
    return [x.take(firsts, axis), *(table.astype(np.int64, copy=False) for table in tables)]


@converts("Unique")
def unique(call: OperatorCall, x: Node, *, sorted: int, axis: int | None = None) -> list[Node]:
    _, *tables = _unique(call.array(x), sorted=sorted, axis=axis)
    if axis is None:
        x, axis = build.reshape(x, x.type.size), 0
    return [build.gather(x, tables[0], build.axis_of(axis, x.type.rank)), *map(ir.Constant.of, tables)]


def _choose_boxes(lows: Array, highs: Array, scores: Array, *settings: Any) -> Array:
    chosen = [
        (image, label, box)
        for image, label in np.ndindex(*scores.shape[:2])
        for box in _best_apart(lows[image], highs[image], scores[image, label], *settings)
    ]
    return np.array(chosen, np.int64).reshape(-1, 3)


def _best_apart(
    lows: Array, highs: Array, scores: Array, limit: float, overlap: float, threshold: float
) -> list[int]:
    areas = (highs - lows).prod(-1)
    candidates = np.argsort(-scores, kind="stable")
    candidates = candidates[scores[candidates] > threshold]
    kept: list[int] = []
    while len(candidates) and len(kept) < limit:
        best, rest = candidates[0], candidates[1:]
        kept.append(int(best))
        sides = np.minimum(highs[best], highs[rest]) - np.maximum(lows[best], lows[rest])
        shared = np.maximum(sides, 0).prod(-1)
        with np.errstate(invalid="ignore"):  # boxes without area overlap nothing
            candidates = rest[~(shared / (areas[best] + areas[rest] - shared) > overlap)]
    return kept


def suppressed(
    boxes: Array,
    scores: Array,
    *settings: Array | None,
    center_point_box: int,
    choose: Callable[..., Array] = _choose_boxes,
) -> list[Array]:
    fits = scores.ndim == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4)
    require(fits, "expected boxes of [batch, count, 4] and scores of [batch, classes, count]")
    for given in settings:
        require(given is None or given.size < 2, "expected a single value for each limit")
    limit, overlap, threshold = (
        default if given is None or not given.size else given.item()
        for given, default in zip((*settings, None, None, None), (0, 0.0, -np.inf), strict=False)
    )
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    return [choose(np.minimum(first, second), np.maximum(first, second), scores, limit, overlap, threshold)]


@converts("NonMaxSuppression")
def suppress(call: OperatorCall, *operands: Node | None, center_point_box: int) -> Node:
    arrays: list[Any] = [each and call.array(each) for each in operands]
    return ir.Constant.of(*suppressed(*arrays, center_point_box=center_point_box))


SELECTIONS: dict[str, Callable[..., list[Array]]] = {
    "Compress": _compressed,
    "NonMaxSuppression": suppressed,
    "NonZero": _non_zero,
    "Unique": _unique,
}
