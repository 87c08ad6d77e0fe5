"""Passes on Clip and Relu."""

import math

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.patterns import either_way, uniform_value

_EXACT_IN_FLOAT32 = 2**24


def _bounds(node: ir.Clip | ir.Relu) -> tuple[float, float]:
    return (min(node.low, node.high), node.high) if isinstance(node, ir.Clip) else (0, math.inf)


def _as_one_clip(outer: ir.Clip | ir.Relu, inner: ir.Clip | ir.Relu) -> Node | None:
    """The inner bounds, clipped by the outer ones. That is right for ranges that do not overlap, too."""
    if not outer.type == inner.type == inner.input.type:  # or else each rounds in its own way
        return None
    bottom, top = _bounds(outer)
    low, high = (min(max(bound, bottom), top) for bound in _bounds(inner))
    return ir.Clip(inner.input, low, high, quantization=outer.quantization)


@rewrite("OptimizeClips")
def merge_clips(node: ir.Clip, context: Context) -> Node | None:
    """A Clip of a Clip or of a Relu is one Clip."""
    return _as_one_clip(node, node.input) if isinstance(node.input, ir.Clip | ir.Relu) else None


@rewrite("SinkCode")
def merge_relu_into_clip(node: ir.Relu, context: Context) -> Node | None:
    """A Relu of a Clip is a Clip."""
    return _as_one_clip(node, node.input) if isinstance(node.input, ir.Clip) else None


@rewrite("FoldMinMaxToClip")
def recognise_clip(node: ir.Min | ir.Max, context: Context) -> Node | None:
    """A Min and a Max with uniform bounds, in either order, are a Clip."""
    opposite = ir.Max if isinstance(node, ir.Min) else ir.Min
    for inner, outer_bound in either_way(node):
        if not isinstance(inner, opposite):
            continue
        for x, inner_bound in either_way(inner):
            first, second = uniform_value(inner_bound), uniform_value(outer_bound)
            if first is None or second is None or not x.type == inner.type == node.type:
                continue
            low, high = (first, second) if opposite is ir.Max else (second, first)
            if low <= high and _can_bound(node.type.kind, low, high):
                return ir.Clip(x, low, high)
    return None


def _can_bound(kind: ir.ElemKind, low: float, high: float) -> bool:
    """A Clip's bounds are floats."""
    return max(-low, high) <= _EXACT_IN_FLOAT32 if kind.is_integer else kind is not ir.ElemKind.BOOL


@rewrite("RaiseClipsAboveShapeNodes")
def clip_before_moving(node: ir.Clip, context: Context) -> Node | None:
    """A Clip comes before a node that only moves elements, next to whatever made them."""
    mover = node.input
    if isinstance(mover, ir.Reshape | ir.Transpose | ir.Slice | ir.Tile) and context.has_one_use(mover):
        return mover.with_operands(node.with_operands(mover.input))
    return None
