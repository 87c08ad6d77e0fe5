"""Operators whose result's shape depends on values. They are worked out while importing, for those values."""

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.registry import Call, converts, require


@converts("NonZero")
def non_zero(call: Call, x: Node) -> Node:
    return ir.Constant.of(np.nonzero(np.atleast_1d(call.array(x))), np.int64)


@converts("Compress")
def compress(call: Call, x: Node, condition: Node, *, axis: int | None = None) -> Node:
    if axis is None:
        x, axis = build.reshape(x, x.type.size), 0
    axis = build.axis_of(axis, x.type.rank)
    return build.gather(x, np.flatnonzero(call.array(condition)[: x.dims[axis]]), axis)


@converts("Unique")
def unique(call: Call, x: Node, *, sorted: int, axis: int | None = None) -> list[Node]:
    _, firsts, inverse, counts = np.unique(call.array(build.cast(x, _sortable(x))), True, True, True, axis)
    order = np.arange(len(firsts)) if sorted else np.argsort(firsts)
    if axis is None:
        x, axis = build.reshape(x, x.type.size), 0
    tables = firsts[order], np.argsort(order)[inverse.ravel()], counts[order]
    distinct = build.gather(x, firsts[order], build.axis_of(axis, x.type.rank))
    return [distinct, *(ir.Constant.of(table, np.int64) for table in tables)]


def _sortable(x: Node) -> ir.ElemKind:
    return ir.ElemKind.FLOAT if x.type.kind is ir.ElemKind.BFLOAT16 else x.type.kind


@converts("NonMaxSuppression")
def suppress(call: Call, boxes: Node, scores: Node, *settings: Node | None, center_point_box: int) -> Node:
    fits = scores.type.rank == 3 and boxes.dims == (scores.dims[0], scores.dims[2], 4)
    require(fits, "expected boxes of [batch, count, 4] and scores of [batch, classes, count]")
    limit, overlap, threshold = (
        default if given is None or not given.type.size else call.scalar(given)
        for given, default in zip((*settings, None, None, None), (0, 0.0, -np.inf), strict=False)
    )
    first, second = np.split(call.array(boxes), 2, -1)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    lows, highs, ratings = np.minimum(first, second), np.maximum(first, second), call.array(scores)
    chosen = [
        (image, label, box)
        for image, label in np.ndindex(*scores.dims[:2])
        for box in _best_apart(lows[image], highs[image], ratings[image, label], limit, overlap, threshold)
    ]
    return ir.Constant.of(np.array(chosen, np.int64).reshape(-1, 3))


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
