"""Nodes that only move elements. Most are views; the rest are copies. They work on any element type."""

from collections.abc import Iterator, Sequence

from glowcfg.engine import ir, symbolic
from glowcfg.engine.backends.cpu.builder import Builder, constant, emit, filled
from glowcfg.engine.backends.cpu.views import Table, View, shared_order
from glowcfg.engine.symbolic import same


@emit.register
def _constant(node: ir.Constant, plan: Builder) -> View:
    return constant(node.payload, node.type)


@emit.register
def _tabulated(node: ir.Tabulated, plan: Builder) -> View:
    contents = symbolic.deferred(ir.tabulate, node.type, node.function, node.arguments)
    return View.whole(Table(node.type.nbytes, contents=contents), node.type.dtype, node.dims)


@emit.register
def _splat(node: ir.Splat | ir.Touch, plan: Builder) -> View:
    return filled(node.type, node.value if isinstance(node, ir.Splat) else 0)


@emit.register
def _reshape(node: ir.Reshape, plan: Builder, x: View) -> View:
    return plan.reshaped(x, node.shape)


@emit.register
def _transpose(node: ir.Transpose, plan: Builder, x: View) -> View:
    return x.transposed(node.shuffle)


@emit.register
def _broadcast(node: ir.Broadcast, plan: Builder, x: View) -> View:
    return x.broadcast(node.shape)


@emit.register
def _tile(node: ir.Tile, plan: Builder, x: View) -> View:
    return x.tiled(node.count, node.axis)


@emit.register
def _slice(node: ir.Slice | ir.StridedSlice, plan: Builder, x: View) -> View:
    return plan.strided(x).sliced(
        node.starts, node.shape, node.steps if isinstance(node, ir.StridedSlice) else ()
    )


@emit.register
def _concat(node: ir.Concat, plan: Builder, *parts: View) -> View:
    result = plan.homes.get(node) or View.fresh(node.type.dtype, node.dims, shared_order(parts))
    for part, place in zip(parts, places_of_parts(node, result), strict=True):
        if not (part.buffer is place.buffer and same((part.offset, part.axes), (place.offset, place.axes))):
            plan.copy(part, place)
    return result


def places_of_parts(node: ir.Concat, result: View) -> Iterator[View]:
    starts = [0] * node.type.rank
    for part in node.operands:
        yield result.sliced(starts, part.dims)
        starts[node.axis] += part.dims[node.axis]


@emit.register
def _insert(node: ir.InsertTensor, plan: Builder, big: View, small: View) -> View:
    result = View.fresh(big.dtype, big.dims)
    if not isinstance(node.big, ir.Touch):
        plan.copy(big, result)
    copies = small.tiled(node.count, node.axis)
    plan.copy(copies, result.sliced(node.starts, copies.dims))
    return result


@emit.register
def _pad(node: ir.Pad, plan: Builder, x: View) -> View | None:
    if node.mode is not ir.PaddingMode.CONSTANT:
        return None
    return padded(plan, x, node.margins, filled(node.type.with_dims(), node.value), shared_order([x]))


def padded(
    plan: Builder, x: View, margins: Sequence[tuple[int, int]], value: View, order: Sequence[int] = ()
) -> View:
    """A copy of `x` inside margins that hold the scalar `value`. A negative margin crops."""
    axes = list(zip(x.dims, margins, strict=True))
    result = View.fresh(x.dtype, tuple(size + sum(margin) for size, margin in axes), order)
    kept = [ir.Pad.kept_of(size, *margin) for size, margin in axes]
    corner = [symbolic.larger(before, 0) for before, _ in margins]
    if not same(x.dims, tuple(kept)):
        x = plan.strided(x).sliced([symbolic.larger(-before, 0) for before, _ in margins], kept)
    if symbolic.varies(*margins):  # filling each margin by itself would need a plan for each that is empty
        plan.copy(value.broadcast(result.dims), result)
        plan.copy(x, result.sliced(corner, kept))
        return result
    plan.copy(x, result.sliced(corner, kept))
    starts, sizes = [0] * len(kept), list(result.dims)
    for axis, total in enumerate(result.dims):
        end = corner[axis] + kept[axis]
        for start, size in ((0, corner[axis]), (end, total - end)):
            starts[axis], sizes[axis] = start, size
            plan.copy(value.broadcast(tuple(sizes)), result.sliced(starts, sizes))
        starts[axis], sizes[axis] = corner[axis], kept[axis]
    return result
