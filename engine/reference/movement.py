"""Nodes that fill tensors or move elements about."""

from typing import Any

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.reference.evaluation import semantics
from glowcfg.engine.reference.quantization import stored


def _box(starts: Dims, shape: Dims) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(starts, shape, strict=True))


@semantics.register
def _splat(node: ir.Splat) -> Array:
    return np.broadcast_to(stored(node.value, node.type), node.dims)


@semantics.register
def _touch(node: ir.Touch) -> Array:
    return np.zeros(node.dims, node.type.dtype)


@semantics.register
def _reshape(node: ir.Reshape, x: Array) -> Array:
    return x.reshape(node.shape)


@semantics.register
def _transpose(node: ir.Transpose, x: Array) -> Array:
    return x.transpose(node.shuffle)


@semantics.register
def _broadcast(node: ir.Broadcast, x: Array) -> Array:
    return np.broadcast_to(x, node.shape)


@semantics.register
def _tile(node: ir.Tile, x: Array) -> Array:
    return np.tile(x, ir.with_axis((1,) * x.ndim, node.axis, node.count))


@semantics.register
def _slice(node: ir.Slice, x: Array) -> Array:
    return x[_box(node.starts, node.shape)]


@semantics.register
def _strided_slice(node: ir.StridedSlice, x: Array) -> Array:
    onward = x[tuple(slice(start, None, step) for start, step in zip(node.starts, node.steps, strict=True))]
    return onward[tuple(map(slice, node.shape))]


@semantics.register
def _concat(node: ir.Concat, *inputs: Array) -> Array:
    return np.concatenate(inputs, node.axis)


@semantics.register
def _insert(node: ir.InsertTensor, big: Array, small: Array) -> Array:
    copies = np.concatenate([small] * node.count, node.axis)
    result = big.copy()
    result[_box(node.starts, copies.shape)] = copies
    return result


@semantics.register
def _pad(node: ir.Pad, x: Array) -> Array:
    if not x.ndim:
        return x
    margins = zip(x.shape, node.margins, strict=True)
    cropped = x[tuple(slice(max(-before, 0), size + min(after, 0)) for size, (before, after) in margins)]
    widths = np.maximum(node.margins, 0)
    if node.mode is ir.PaddingMode.CONSTANT:
        return np.pad(cropped, widths, constant_values=stored(node.value, node.type))
    return np.pad(cropped, widths, "edge" if node.mode is ir.PaddingMode.EDGE else "reflect")


@semantics.register
def _channel_shuffle(node: ir.ChannelShuffle, x: Array) -> Array:
    split = x.reshape(ir.with_axis(x.shape, node.axis, node.group, x.shape[node.axis] // node.group))
    return split.swapaxes(node.axis, node.axis + 1).reshape(x.shape)


@semantics.register
def _space_to_depth(node: ir.SpaceToDepth, x: Array) -> Array:
    batch, height, width, _ = node.dims
    return (
        x.reshape(batch, height, node.block, width, node.block, x.shape[3]).swapaxes(2, 3).reshape(node.dims)
    )


def sample_positions(size: int, resized: int) -> tuple[Array, Array]:
    """For each position of a resized axis: the element at or before it, and how far past that it lies."""
    whole, remainder = np.divmod(np.arange(resized) * size, max(resized, 1))
    return whole, remainder / max(resized, 1)


@semantics.register
def _resize(node: ir.Resize, x: Array) -> Any:
    for axis, (size, resized) in enumerate(zip(x.shape, node.shape, strict=True)):
        if size == resized:
            continue
        before, past = sample_positions(size, resized)
        nearest = x.take(before, axis)
        if isinstance(node, ir.ResizeBilinear) and size > 1:
            weight = past.reshape(ir.with_axis((1,) * x.ndim, axis, resized))
            nearest = nearest * (1 - weight) + x.take(np.minimum(before + 1, size - 1), axis) * weight
        x = nearest
    return x


@semantics.register
def _tabulated(node: ir.Tabulated) -> Array:
    of_type, arguments = symbolic.fixed((node.type, node.arguments))
    return ir.tabulate(of_type, node.function, arguments)
