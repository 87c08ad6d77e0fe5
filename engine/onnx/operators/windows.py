"""Convolutions and pools. ONNX puts the channels first, and the typed graph last."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array, Dims, Node, Window
from glowcfg.engine.onnx.known_values import require_affordable
from glowcfg.engine.onnx.operators import build, indexing
from glowcfg.engine.onnx.operators.build import move_axis, reshape
from glowcfg.engine.onnx.operators.registry import OperatorCall, choose, converts, require
from glowcfg.engine.symbolic import ceil_div

_AUTO_PADS = {"": False, "NOTSET": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}


def _channels_last(x: Node) -> Node:
    """A signal becomes an image of one row."""
    return move_axis(build.unsqueeze(x, 2) if x.type.rank == 3 else x, 1, -1)


def _channels_first(y: Node, like: Node) -> Node:
    moved = move_axis(y, -1, 1)
    return reshape(moved, *ir.with_axis(moved.dims, 2)) if like.type.rank == 3 else moved


def _planar(window: Window) -> Window:
    if window.rank > 1:
        return window
    before, after = window.pads
    return Window((1, *window.kernels), (1, *window.strides), (0, before, 0, after), (1, *window.dilations))


def checked_window(
    rank: int, kernel_shape: Dims, strides: Dims = (), pads: Dims = (), dilations: Dims = ()
) -> Window:
    window = Window.of(kernel_shape, strides, pads, dilations)
    ranks = {window.rank, len(window.strides), len(window.dilations), len(window.pads) / 2}
    require(rank > 0 and ranks == {rank}, "each spatial axis needs a kernel size, a stride and two pads")
    require(min(kernel_shape + window.strides + window.dilations) > 0, "sizes and strides must be positive")
    return window


def _halved(totals: list[int], extra_at_end: bool) -> Dims:
    befores = [total // 2 if extra_at_end else total - total // 2 for total in totals]
    return (*befores, *(total - before for total, before in zip(totals, befores, strict=True)))


def _window(x: Node, kernel_shape: Dims, *, auto_pad: str, **geometry: Dims) -> Window:
    window = checked_window(x.type.rank - 2, kernel_shape, **geometry)
    if not choose("auto_pad", auto_pad, _AUTO_PADS):
        return replace(window, pads=(0, 0) * window.rank) if auto_pad == "VALID" else window
    axes = zip(x.dims[2:], window.spans, window.strides, strict=True)
    totals = [
        symbolic.larger((ceil_div(size, stride) - 1) * stride + span - size, 0) for size, span, stride in axes
    ]
    return replace(window, pads=_halved(totals, auto_pad == "SAME_UPPER"))


def _kernels(weights: Node, kernel_shape: Dims) -> Dims:
    require(kernel_shape in ((), weights.dims[2:]), f"kernel_shape {list(kernel_shape)} is not the filter's")
    return weights.dims[2:]


@converts("Conv")
def convolution(
    call: OperatorCall,
    x: Node,
    weights: Node,
    bias: Node | None = None,
    *,
    group: int,
    kernel_shape: Dims = (),
    **geometry: Any,
) -> Node:
    window = _window(x, _kernels(weights, kernel_shape), **geometry)
    require(window.rank <= 3, "a convolution may have at most three spatial axes")
    kind = ir.Convolution3D if window.rank == 3 else ir.Convolution
    bias = bias or build.full(x, 0, weights.dims[:1])
    return _channels_first(kind(_channels_last(x), _channels_last(weights), bias, _planar(window), group), x)


@converts("ConvTranspose")
def transposed_convolution(
    call: OperatorCall,
    x: Node,
    weights: Node,
    bias: Node | None = None,
    *,
    group: int,
    auto_pad: str,
    kernel_shape: Dims = (),
    output_padding: Dims = (),
    output_shape: Dims = (),
    **geometry: Dims,
) -> Node:
    window = checked_window(x.type.rank - 2, _kernels(weights, kernel_shape), **geometry)
    rank, extras = window.rank, output_padding or (0,) * window.rank
    if choose("auto_pad", auto_pad, _AUTO_PADS) and not output_shape:
        output_shape = tuple(size * stride for size, stride in zip(x.dims[2:], window.strides, strict=True))
    pads = window.pads
    if output_shape:
        axes = zip(x.dims[2:], window.strides, window.spans, extras, output_shape[-rank:], strict=True)
        totals = [(size - 1) * stride + span + extra - wanted for size, stride, span, extra, wanted in axes]
        halves = _halved([max(total, 0) for total in totals], auto_pad == "SAME_UPPER")
        pads = (*halves[:rank], *(total - before for total, before in zip(totals, halves, strict=False)))
    pads = (*pads[:rank], *(after - extra for after, extra in zip(pads[rank:], extras, strict=True)))
    inputs, outputs = weights.dims[:2]
    require(group > 0 and inputs % group == 0, f"{group} groups must divide the channels")
    grouped = move_axis(reshape(weights, group, inputs // group, *weights.dims[1:]), 1, -1)
    window = _planar(replace(window, pads=pads))
    filter = reshape(grouped, group * outputs, *window.kernels, inputs // group)
    bias = bias or build.full(x, 0, filter.dims[:1])
    return _channels_first(ir.ConvTranspose(_channels_last(x), filter, bias, window, group), x)


def _pool_windows(x: Node, *, ceil_mode: int = 0, **geometry: Any) -> tuple[Window, Window]:
    """The window as written, and with the further padding that rounding the output's size up takes."""
    window = _window(x, **geometry)
    if not ceil_mode:
        return window, window
    kernels, afters = [], []
    axes = zip(x.dims[2:], window.kernels, window.dilations, window.strides, window.margins, strict=True)
    for size, kernel, gap, stride, (before, after) in axes:
        last = before + size + after - 1
        steps = -((last - (kernel - 1) * gap) // -stride)
        steps -= steps * stride >= before + size  # a window may not start beyond the input
        # A lone window loses the taps that touch nothing: some models pool globally with a huge kernel.
        kernels.append(kernel if steps else min(kernel, last // gap + 1))
        afters.append(symbolic.larger(steps * stride + (kernels[-1] - 1) * gap + 1 - before - size, 0))
    window = replace(window, kernels=tuple(kernels))
    return window, replace(window, pads=(*window.pads[: window.rank], *afters))


@converts("MaxPool")
def max_pool(call: OperatorCall, x: Node, *, storage_order: int = 0, **geometry: Any) -> list[Node]:
    _, window = _pool_windows(x, **geometry)
    y = _channels_first(ir.MaxPool(_channels_last(x), _planar(window)), x)
    if not call.wants(1):
        return [y]
    spatial, planes = x.dims[2:], prod(x.dims[:2])
    windows = prod(counts := y.dims[2:])
    table = ir.Type(ir.ElemKind.INT64, (windows, window.taps))
    read, reported = (
        ir.tabulated(table, _pooled_positions, spatial, window, counts, order) for order in (0, storage_order)
    )
    winners = ir.ArgMax(ir.Gather(build.flatten(x, 2), read, 1), 2)
    rows = build.mul(build.positions(windows), window.taps)
    found = ir.Gather(reshape(reported, table.size), build.add(winners, rows))
    starts = build.along(build.mul(build.positions(planes), prod(spatial)), 0, 2)
    return [y, reshape(build.add(found, starts), *y.dims)]


def _pooled_positions(spatial: Dims, window: Window, counts: Dims, by_columns: int) -> Array:
    """A tap on the padding looks at the window's first real element instead, which changes no winner."""
    positions, inside = _tap_positions(spatial, window, counts)
    positions = np.where(inside, positions, np.take_along_axis(positions, inside.argmax(1)[:, None], 1))
    if by_columns:
        return np.asarray(np.ravel_multi_index(np.unravel_index(positions, spatial), spatial, order="F"))
    return positions


def _tap_positions(spatial: Dims, window: Window, counts: Dims) -> tuple[Array, Array]:
    """As [windows, taps]: the flat position that each tap reads, and whether that is inside the image."""
    require_affordable(ir.Type(ir.ElemKind.INT64, (window.rank, *counts, window.taps)))
    strides, befores, dilations, sizes = (
        np.reshape(each, (-1, 1, 1))
        for each in (window.strides, window.pads[: window.rank], window.dilations, spatial)
    )
    corners = np.indices(counts).reshape(window.rank, -1, 1) * strides - befores
    coordinates = corners + np.indices(window.kernels).reshape(window.rank, 1, -1) * dilations
    inside = ((coordinates >= 0) & (coordinates < sizes)).all(0)
    return np.asarray(np.ravel_multi_index(tuple(coordinates), spatial, mode="clip")), np.asarray(inside)


@converts("AveragePool")
def average_pool(call: OperatorCall, x: Node, *, count_include_pad: int, **geometry: Any) -> Node:
    written, window = map(_planar, _pool_windows(x, **geometry))
    image = _channels_last(x)
    # The written padding counts, and the rest does not.
    if count_include_pad and not symbolic.same(window.pads, written.pads):
        counted = tuple(map(symbolic.smaller, written.pads, window.pads))
        require(
            max(window.dilations) == 1 or counted == window.pads,
            "runtimes disagree on what count_include_pad counts where ceil_mode pushes a dilated window past "
            "the padding; write that padding out in pads, and turn ceil_mode off",
        )
        image = ir.Pad(image, (0, *counted[: window.rank], 0, 0, *counted[window.rank :], 0))
        rest = tuple(pad - part for pad, part in zip(window.pads, counted, strict=True))
        return _channels_first(ir.AvgPool(image, replace(window, pads=rest), count_pads=False), x)
    return _channels_first(ir.AvgPool(image, window, bool(count_include_pad)), x)


@converts("LpPool")
def lp_pool(call: OperatorCall, x: Node, *, p: int, **geometry: Any) -> Node:
    """A norm of norms, an axis at a time. Each window has its own unit, so that no power overflows."""
    _, window = _pool_windows(x, **geometry)
    window, y = _planar(window), _channels_last(build.widened(x))
    counts = ir.AvgPool(y, window).dims[1:-1]
    axes = zip(counts, window.kernels, window.pads, window.strides, window.dilations, strict=False)
    for axis, (count, taps, before, stride, gap) in enumerate(axes, 1):
        held = build.windows_along(y, axis, count, taps, -before, stride, gap)
        y = reshape(build.norm(held, [axis], p), *ir.with_axis(y.dims, axis, count))
    return _channels_first(build.cast(y, x.type.kind), x)


@converts("GlobalAveragePool")
def global_average_pool(call: OperatorCall, x: Node) -> Node:
    if x.type.rank != 4 or not x.type.size:
        return build.reduce(ir.BatchedReduceMean, x, range(2, x.type.rank))
    return _channels_first(ir.AvgPool(_channels_last(x), Window.of(x.dims[2:])), x)


@converts("GlobalMaxPool")
def global_max_pool(call: OperatorCall, x: Node) -> Node:
    return build.reduce(ir.BatchedReduceMax, x, range(2, x.type.rank))


@converts("GlobalLpPool")
def global_lp_pool(call: OperatorCall, x: Node, *, p: int) -> Node:
    return build.cast(build.norm(build.widened(x), range(2, x.type.rank), p), x.type.kind)


@converts("MaxUnpool")
def max_unpool(
    call: OperatorCall, x: Node, indices: Node, shape: Node | None = None, **geometry: Dims
) -> Node:
    window = checked_window(x.type.rank - 2, **geometry)
    axes = zip(x.dims[2:], window.strides, window.kernels, window.margins, strict=True)
    sizes = ((size - 1) * stride + kernel - sum(margin) for size, stride, kernel, margin in axes)
    dims = call.ints(shape) or (*x.dims[:2], *sizes)
    flat = (reshape(each, each.type.size) for each in (indices, x))
    return reshape(indexing.scatter_elements(call, build.full(x, 0, (prod(dims),)), *flat, axis=0), *dims)


@converts("Col2Im")
def columns_to_image(
    call: OperatorCall, x: Node, image_shape: Node, block_shape: Node, **geometry: Dims
) -> Node:
    spatial = call.ints(image_shape)
    window = checked_window(len(spatial), call.ints(block_shape), **geometry)
    axes = zip(spatial, window.spans, window.strides, window.margins, strict=True)
    counts = tuple((size + sum(margin) - span) // stride + 1 for size, span, stride, margin in axes)
    batch, channels = x.dims[0], x.dims[1] // window.taps
    require(
        x.dims[1:] == (channels * window.taps, prod(counts)), "the columns do not suit the image and block"
    )
    table = ir.Type(ir.ElemKind.INT64, (window.taps * prod(counts), 1))
    targets = ir.tabulated(table, _column_targets, spatial, window, counts)
    slices = build.transpose(reshape(x, batch * channels, table.size), 1, 0)
    blank = build.full(x, 0, (prod(spatial) + 1, batch * channels))
    summed = ir.ScatterData(blank, targets, slices, ir.ScatterMode.ADD)
    return reshape(
        build.transpose(build.take_range(summed, 0, 0, prod(spatial)), 1, 0), batch, channels, *spatial
    )


def _column_targets(spatial: Dims, window: Window, counts: Dims) -> Array:
    positions, inside = _tap_positions(spatial, window, counts)
    return np.where(inside, positions, prod(spatial)).T  # padding goes to a spare row
