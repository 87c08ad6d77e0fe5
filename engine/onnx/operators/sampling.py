"""Operators that sample an image at positions that the model computes."""

from math import prod

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Dims, ElemKind, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import add, cast, mul, reshape, sub, where
from glowcfg.engine.onnx.operators.registry import OperatorCall, choose, converts, require
from glowcfg.engine.onnx.operators.windows import checked_window

_TAP_COUNTS = {"nearest": 1, "linear": 2, "bilinear": 2, "cubic": 4, "bicubic": 4}
_CUBIC_A = -0.75


@converts("AffineGrid")
def affine_grid(call: OperatorCall, theta: Node, size: Node, *, align_corners: int) -> Node:
    """ONNX's function body squeezes every axis of size 1, so it fails on a batch of one."""
    batch, _, *sizes = call.ints(size)
    shape = (batch, len(sizes), len(sizes) + 1)
    require(theta.dims == shape, f"theta must have the shape {list(shape)}")
    matrices = build.widened(theta)
    *factors, grid = (
        reshape(build.take_one(matrices, 2, column), batch, *(1,) * len(sizes), len(sizes))
        for column in range(len(sizes) + 1)
    )
    for axis, (count, factor) in enumerate(zip(sizes, reversed(factors), strict=True), 1):  # x comes first
        centres = ir.tabulated(grid.type.with_dims(count), _centres, count, align_corners)
        grid = add(grid, mul(factor, build.along(centres, axis, grid.type.rank)))
    return cast(grid, theta.type.kind)


def _centres(count: int, align_corners: int) -> Array:
    return np.asarray((2 * build.arange(count) + 1 - count) / max(count - align_corners, 1))


@converts("GridSample")
def grid_sample(
    call: OperatorCall, x: Node, grid: Node, *, mode: str, padding_mode: str, align_corners: int
) -> Node:
    rank, (batch, channels, *sizes) = x.type.rank - 2, x.dims
    fits = grid.type.rank == x.type.rank and (grid.dims[0], grid.dims[-1]) == (batch, rank)
    require(fits, f"the grid must hold {rank} coordinates for each position of each image")
    choose("padding_mode", padding_mode, dict.fromkeys(("zeros", "border", "reflection")))
    image = build.widened(x)
    points = reshape(cast(grid, image.type.kind), batch, prod(grid.dims[1:-1]), rank)
    positions = []
    for axis, size in enumerate(sizes):
        from_zero = add(build.take_range(points, 2, rank - 1 - axis, 1), 1)  # the grid lists x first
        half = mul(from_zero, 0.5)
        positions.append(mul(half, size - 1) if align_corners else sub(mul(half, size), 0.5))
    samples = _sample(image, positions, choose("mode", mode, _TAP_COUNTS), padding_mode, bool(align_corners))
    return cast(reshape(ir.Transpose(samples, (0, 2, 1)), batch, channels, *grid.dims[1:-1]), x.type.kind)


def _sample(x: Node, positions: list[Node], taps: int, padding: str = "zeros", aligned: bool = False) -> Node:
    """[N, points, C] from a channels-first image, given each axis's positions as [N, points, 1]."""
    image = build.move_axis(x, 1, -1)
    border = int(padding == "zeros")  # whatever falls outside is clamped onto a border of zeros
    if border:
        image = ir.Pad(image, (0, *(1,) * len(positions), 0) * 2)
    batch, points, _ = positions[0].dims
    rows = build.along(build.positions(batch), 0, 3)
    weights: Node = build.full(x, 1, (1, 1, 1))
    for at, size in zip(positions, image.dims[1:-1], strict=True):
        pixels = (
            ir.Round(at)
            if taps == 1
            else add(ir.Floor(at), build.constant(np.arange(taps) + 1 - taps // 2, at))
        )
        if taps > 1:
            weights = _all_pairs(ir.Mul, weights, _weights(ir.Abs(sub(pixels, at)), taps))
        pixels = _reflected(pixels, size, aligned) if padding == "reflection" else add(pixels, border)
        inside = where(build.less(0, pixels), build.minimum(pixels, size - 1), 0)  # NaN also becomes 0
        rows = _all_pairs(ir.Add, mul(rows, size), cast(inside, ElemKind.INT64))
    picked = ir.Gather(build.flatten(image, -1), rows)
    if taps == 1:
        return reshape(picked, batch, points, x.dims[1])
    return ir.BatchedReduceAdd(mul(picked, build.unsqueeze(weights, 3)), (2,))


def _all_pairs(combine: type[ir.Binary], lhs: Node, rhs: Node) -> Node:
    pairs = build.binary(combine, build.unsqueeze(lhs, 3), build.unsqueeze(rhs, 2))
    return reshape(pairs, *pairs.dims[:2], prod(pairs.dims[2:]))


def _weights(distance: Node, taps: int) -> Node:
    if taps == 2:
        return sub(1, distance)
    near = add(mul(sub(mul(distance, _CUBIC_A + 2), _CUBIC_A + 3), mul(distance, distance)), 1)
    far = mul(mul(sub(distance, 1), _CUBIC_A), mul(from_end := sub(distance, 2), from_end))
    return where(build.less_equal(distance, 1), near, far)


def _reflected(pixels: Node, size: int, aligned: bool) -> Node:
    """The mirror lies on the outer pixels' centres if the corners are aligned, and else on their edges."""
    period = max(2 * size - 2, 1) if aligned else max(2 * size, 1)
    # Not a Modulo, which ONNX has for floats only from opset 28.
    phase = build.binary(ir.Fmod, add(build.binary(ir.Fmod, pixels, period), period), period)
    return build.minimum(phase, sub(period if aligned else period - 1, phase))


@converts("DeformConv")
def deformable_convolution(
    call: OperatorCall,
    x: Node,
    weights: Node,
    offsets: Node,
    bias: Node | None = None,
    mask: Node | None = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: Dims = (),
    **geometry: Dims,
) -> Node:
    window = checked_window(x.type.rank - 2, weights.dims[2:], **geometry)
    batch, channels, *sizes = x.dims
    axes = zip(sizes, window.margins, window.spans, window.strides, strict=True)
    counts = tuple((size + sum(margin) - span) // stride + 1 for size, margin, span, stride in axes)
    expected = (batch, offset_group * window.taps * window.rank, *counts)
    require(offsets.dims == expected, f"the offsets must have the shape {list(expected)}")
    images, places = batch * offset_group, prod(counts)
    shifts = reshape(build.widened(offsets), images, window.taps, window.rank, places)
    positions = []
    for axis in range(window.rank):
        usual = ir.tabulated(shifts.type.with_dims(window.taps, places), _unshifted, window, counts, axis)
        at = add(build.take_one(shifts, 2, axis), usual)
        positions.append(reshape(at, images, window.taps * places, 1))
    samples = cast(
        _sample(reshape(build.widened(x), images, channels // offset_group, *sizes), positions, 2),
        x.type.kind,
    )
    if mask is not None:
        samples = mul(samples, reshape(mask, images, window.taps * places, 1))
    depth = channels // group * window.taps
    columns = reshape(ir.Transpose(samples, (0, 2, 1)), batch, group, depth, places)
    product = build.matmul(reshape(weights, group, weights.dims[0] // group, depth), columns)
    y = reshape(product, batch, weights.dims[0], *counts)
    return y if bias is None else add(y, build.along(bias, 1, y.type.rank))


def _unshifted(window: ir.Window, counts: Dims, axis: int) -> Array:
    """As [taps, places]: where along one axis a plain convolution would read."""
    taps, corners = (np.indices(each)[axis].ravel() for each in (window.kernels, counts))
    starts = corners * window.strides[axis] - window.pads[axis]
    return np.asarray(taps[:, None] * window.dilations[axis] + starts)


@converts("RoiAlign")
def roi_align(
    call: OperatorCall,
    x: Node,
    boxes: Node,
    images: Node,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Node:
    pooling = choose("mode", mode, {"avg": ir.PoolingMode.AVG, "max": ir.PoolingMode.MAX})
    conventions = {"half_pixel": True, "output_half_pixel": False}
    aligned = choose("coordinate_transformation_mode", coordinate_transformation_mode, conventions)
    geometry = (output_height, output_width), sampling_ratio, spatial_scale, aligned
    return build.move_axis(ir.ROIAlign(build.move_axis(x, 1, -1), boxes, images, pooling, *geometry), -1, 1)
