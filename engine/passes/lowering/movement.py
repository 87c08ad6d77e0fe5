"""Lowering the nodes that move elements to the few that every backend has."""

from typing import Literal

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.passes.builders import converted, reshaped, spread
from glowcfg.engine.passes.lowering.registry import lowering
from glowcfg.engine.reference.movement import sample_positions
from glowcfg.engine.symbolic import larger, same


def _gathered(node: Node, positions: Array, axis: int) -> Node:
    return ir.Gather(node, ir.Constant.of(positions, np.int64), axis)


def _padded_positions(size: int, width: tuple[int, int], mode: Literal["edge", "reflect"]) -> Array:
    return np.pad(np.arange(size), width, mode)


@lowering
def lower_pad(node: ir.Pad) -> Node:
    source, margins = node.input, node.margins
    if not node.type.size:
        return ir.Splat(node.type, 0)
    kept = tuple(node.kept_of(size, *margin) for size, margin in zip(source.dims, margins, strict=True))
    if not same(kept, source.dims):
        source = ir.Slice(source, tuple(larger(-before, 0) for before, _ in margins), kept)
    widths = [(larger(before, 0), larger(after, 0)) for before, after in margins]
    if node.mode is ir.PaddingMode.CONSTANT and not all(same(width, (0, 0)) for width in widths):
        return ir.InsertTensor(ir.Splat(node.type, node.value), source, tuple(before for before, _ in widths))
    for axis, width in enumerate(widths):
        if not same(width, (0, 0)):
            mode: Literal["edge", "reflect"] = "edge" if node.mode is ir.PaddingMode.EDGE else "reflect"
            table = ir.Type(ir.ElemKind.INT64, (kept[axis] + sum(width),))
            source = ir.Gather(source, ir.tabulated(table, _padded_positions, kept[axis], width, mode), axis)
    return source


@lowering
def lower_tile(node: ir.Tile) -> Node:
    if not node.type.size:
        return ir.Splat(node.type, 0)
    return ir.InsertTensor(ir.Touch(node.type), node.input, (0,) * node.type.rank, node.count, node.axis)


@lowering
def lower_broadcast(node: ir.Broadcast) -> Node:
    result = reshaped(node.input, (1,) * (node.type.rank - node.input.type.rank) + node.input.dims)
    for axis, size in enumerate(node.dims):
        if result.dims[axis] != size:
            result = ir.Tile(result, size, axis)
    return result


@lowering
def lower_channel_shuffle(node: ir.ChannelShuffle) -> Node:
    axis = node.axis
    split = reshaped(node.input, ir.with_axis(node.dims, axis, node.group, node.dims[axis] // node.group))
    swap = (*range(axis), axis + 1, axis, *range(axis + 2, split.type.rank))
    return ir.Reshape(ir.Transpose(split, swap), node.dims)


@lowering
def lower_space_to_depth(node: ir.SpaceToDepth) -> Node:
    batch, height, width, _ = node.dims
    blocks = reshaped(node.input, (batch, height, node.block, width, node.block, node.input.dims[3]))
    return ir.Reshape(ir.Transpose(blocks, (0, 1, 3, 2, 4, 5)), node.dims)


@lowering
def lower_resize(node: ir.Resize) -> Node:
    blends = isinstance(node, ir.ResizeBilinear)
    x = converted(node.input, ir.ElemKind.FLOAT64) if blends and not node.type.kind.is_float else node.input
    for axis, (size, resized) in enumerate(zip(x.dims, node.dims, strict=True)):
        if size == resized:
            continue
        before, past = sample_positions(size, resized)
        sampled = _gathered(x, before, axis)
        if blends and size > 1:
            following = _gathered(x, np.minimum(before + 1, size - 1), axis)
            near, far = (
                spread(ir.Constant.of(w, x.type.dtype), axis, sampled.dims) for w in (1 - past, past)
            )
            sampled = ir.Add(ir.Mul(sampled, near), ir.Mul(following, far))
        x = sampled
    return converted(x, node.type.kind)


@lowering
def lower_lookup_table(node: ir.LookupTable) -> Node:
    given = node.input.type
    steps = converted(node.input, ir.ElemKind.FLOAT)
    if given.kind.is_quantized:
        steps = ir.Round(ir.Div(steps, ir.Splat(steps.type, given.scale)))
    position = ir.Add(steps, ir.Splat(steps.type, given.offset - np.iinfo(given.dtype).min))
    return ir.Gather(node.table, converted(position, ir.ElemKind.INT32))
