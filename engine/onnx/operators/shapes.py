"""Operators that read shapes, make tensors, or move elements about by a fixed rule."""

from math import ceil, prod

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Dims, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import axes_of, axis_of, reshape
from glowcfg.engine.onnx.operators.registry import Call, Ints, choose, converts, require
from glowcfg.engine.onnx.tensors import element_kind

PADDING_MODES = {mode.name.lower(): mode for mode in ir.PaddingMode}


@converts("Shape")
def shape_of(call: Call, x: Node, *, start: int = 0, end: int | None = None) -> Node:
    return ir.Constant.of(x.dims[start:end], np.int64)


@converts("Size")
def size_of(call: Call, x: Node) -> Node:
    return ir.Constant.of(x.type.size, np.int64)


@converts("ConstantOfShape")
def constant_of_shape(call: Call, shape: Node, *, value: Array | None = None) -> Node:
    fill = np.zeros(1, np.float32) if value is None else value
    return ir.Splat(ir.Type.of(fill).with_dims(*call.ints(shape)), fill.item())


@converts("Range")
def range_of(call: Call, start: Node, limit: Node, delta: Node, *, stash_type: int = 1) -> Node:
    first, end, step = map(call.scalar, (start, limit, delta))
    require(step != 0, "the step must not be zero")
    count = ceil((end - first) / step) if start.type.kind.is_float else -((first - end) // step)
    return build.constant(first + build.arange(max(count, 0)) * step, like=start)


@converts("EyeLike")
def eye_like(call: Call, x: Node, *, k: int, dtype: int | None = None) -> Node:
    return build.cast(_diagonals(ir.CmpEQ, x.dims, k), x.type.kind if dtype is None else element_kind(dtype))


@converts("Trilu")
def triangle(call: Call, x: Node, k: Node | None = None, *, upper: int) -> Node:
    diagonal = 0 if k is None else call.integer(k)
    if upper:
        return build.where(_diagonals(ir.CmpLTE, x.dims[-2:], diagonal), x, 0)
    return build.where(_diagonals(ir.CmpLT, x.dims[-2:], diagonal), 0, x)


def _diagonals(compare: type[ir.Comparison], dims: Dims, k: int) -> Node:
    """A matrix that compares row + k with the column."""
    rows, columns = dims
    shifted = build.arange(rows)[:, None] + min(max(k, -rows), columns)
    return build.binary(compare, ir.Constant.of(shifted), ir.Constant.of(build.arange(columns)))


@converts("Reshape")
def reshape_to(call: Call, x: Node, shape: Node, *, allowzero: int = 0) -> Node:
    asked = call.ints(shape)
    impossible = f"{x.type.size} elements cannot take the shape {list(asked)}"
    require(allowzero or 0 not in asked[x.type.rank :], impossible)
    dims = [x.dims[axis] if size == 0 and not allowzero else size for axis, size in enumerate(asked)]
    if -1 in dims:
        require(dims.count(-1) == 1 and prod(dims) != 0, impossible)
        dims[dims.index(-1)] = x.type.size // -prod(dims)
    require(prod(dims) == x.type.size and min(dims, default=0) >= 0, impossible)
    return reshape(x, *dims)


@converts("Flatten")
def flatten(call: Call, x: Node, *, axis: int) -> Node:
    return build.flatten(x, axis if axis == x.type.rank else axis_of(axis, x.type.rank))


@converts("Squeeze")
def squeeze(call: Call, x: Node, axes: Ints | None = None) -> Node:
    dropped = {axis_of(axis, x.type.rank) for axis in call.ints(axes)}
    dropped = dropped or {axis for axis, size in enumerate(x.dims) if size == 1}
    require(all(x.dims[axis] == 1 for axis in dropped), f"the axes {sorted(dropped)} must have size 1")
    return reshape(x, *(size for axis, size in enumerate(x.dims) if axis not in dropped))


@converts("Unsqueeze")
def unsqueeze(call: Call, x: Node, axes: Ints) -> Node:
    added, dims = call.ints(axes), list(x.dims)
    for axis in sorted(axes_of(added, len(dims) + len(added))):
        dims.insert(axis, 1)
    return reshape(x, *dims)


@converts("Transpose")
def transpose(call: Call, x: Node, *, perm: Dims | None = None) -> Node:
    return ir.Transpose(x, tuple(reversed(range(x.type.rank))) if perm is None else perm)


@converts("Expand")
def expand(call: Call, x: Node, shape: Node) -> Node:
    return build.broadcast(x, build.common_dims(x.dims, call.ints(shape)))


@converts("Tile")
def tile(call: Call, x: Node, repeats: Node) -> Node:
    counts = call.ints(repeats)
    require(
        len(counts) == x.type.rank and min(counts, default=0) >= 0, "each axis needs a count of 0 or more"
    )
    for axis, count in enumerate(counts):
        x = x if count == 1 else ir.Tile(x, count, axis)
    return x


@converts("Concat")
def concat(call: Call, *parts: Node, axis: int) -> Node:
    axis = axis_of(axis, max(part.type.rank for part in parts))
    # PyTorch and ONNX Runtime let an empty tensor of any shape join in.
    return build.concat(
        [part for part in parts if part.type.size or part.dims[axis : axis + 1] > (0,)] or parts, axis
    )


@converts("Split")
def split(call: Call, x: Node, split: Ints | None = None, *, axis: int, num_outputs: int = 0) -> list[Node]:
    axis, count = axis_of(axis, x.type.rank), len(call.outputs)
    sizes, length = call.ints(split), x.dims[axis]
    if not sizes:
        require(num_outputs or length % count == 0, f"{length} does not split into {count} equal parts")
        size = -(-length // count)
        sizes = tuple(min(size, max(length - index * size, 0)) for index in range(count))
    require(len(sizes) == count, f"{count} outputs need {count} sizes")
    return build.split(x, axis, sizes)


@converts("Slice")
def slice_of(
    call: Call, x: Node, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Node:
    firsts = call.ints(starts)
    sliced = axes_of(call.ints(axes) or range(len(firsts)), x.type.rank)
    lasts, strides = call.ints(ends), call.ints(steps) or (1,) * len(firsts)
    require(len(firsts) == len(lasts) == len(sliced) == len(strides), "each axis needs a start and an end")
    require(all(strides), "a step must not be zero")
    ranges = [range(size) for size in x.dims]
    for axis, first, last, step in zip(sliced, firsts, lasts, strides, strict=True):
        # Unlike Python, ONNX moves a start that lies before the first element onto it, even going backward.
        ranges[axis] = ranges[axis][max(first, -x.dims[axis]) : last : step]
    shape = tuple(map(len, ranges))
    corner = tuple(each.start if each else 0 for each in ranges)
    strides = tuple(each.step if len(each) > 1 else 1 for each in ranges)
    if set(strides) - {1}:
        return ir.StridedSlice(x, corner, strides, shape)
    return x if shape == x.dims else ir.Slice(x, corner, shape)


@converts("Pad")
def pad(
    call: Call, x: Node, pads: Ints, value: Node | float | None = None, axes: Node | None = None, *, mode: str
) -> Node:
    rank, amounts = x.type.rank, call.ints(pads)
    padded = range(rank) if axes is None else axes_of(call.ints(axes), rank)
    require(len(amounts) == 2 * len(padded), "each axis needs two pads")
    margins = [0] * 2 * rank
    for index, axis in enumerate(padded):
        margins[axis], margins[rank + axis] = amounts[index], amounts[len(padded) + index]
    known_mode = choose("mode", mode, {**PADDING_MODES, "wrap": None})
    if known_mode is None:
        return _wrap_around(x, margins[:rank], margins[rank:])
    if (
        mode == "constant"
        and x.dims
        and (np.add(x.dims, np.minimum(margins, 0).reshape(2, -1).sum(0)) < 0).any()
    ):
        dims = (size + margins[axis] + margins[rank + axis] for axis, size in enumerate(x.dims))
        x, margins = build.full(x, 0, (0,) * rank), [*dims, *[0] * rank]  # nothing of the input is left
    if mode != "constant" or value is None or (isinstance(value, Node) and not value.type.size):
        return ir.Pad(x, tuple(margins), known_mode)
    if not isinstance(value, Node) or build.uniform_value(value) is not None:
        return ir.Pad(x, tuple(margins), value=call.scalar(value))
    inside = ir.Pad(ir.Splat(x.type.with_kind(ir.ElemKind.BOOL), True), tuple(margins))
    return build.where(inside, ir.Pad(x, tuple(margins)), reshape(value))


def _wrap_around(x: Node, befores: list[int], afters: list[int]) -> Node:
    for axis, (before, after) in enumerate(zip(befores, afters, strict=True)):
        x = build.pad_axis(x, axis, min(before, 0), min(after, 0))
        before, after, size = max(before, 0), max(after, 0), x.dims[axis]
        if before or after:
            require(size, "an empty axis has nothing to repeat")
            x = build.gather(x, (build.arange(before + size + after) - before) % size, axis)
    return x


@converts("DepthToSpace")
def depth_to_space(call: Call, x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    batch, channels, height, width = x.dims
    depth = channels // blocksize**2
    if choose("mode", mode, {"DCR": True, "CRD": False}):
        moved = ir.Transpose(
            reshape(x, batch, blocksize, blocksize, depth, height, width), (0, 3, 4, 1, 5, 2)
        )
    else:
        moved = ir.Transpose(
            reshape(x, batch, depth, blocksize, blocksize, height, width), (0, 1, 4, 2, 5, 3)
        )
    return reshape(moved, batch, depth, height * blocksize, width * blocksize)


@converts("SpaceToDepth")
def space_to_depth(call: Call, x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    batch, channels, height, width = x.dims
    if choose("mode", mode, {"DCR": True, "CRD": False}):
        return build.move_axis(ir.SpaceToDepth(build.move_axis(x, 1, -1), blocksize), -1, 1)
    rows, columns = height // blocksize, width // blocksize
    moved = ir.Transpose(reshape(x, batch, channels, rows, blocksize, columns, blocksize), (0, 1, 3, 5, 2, 4))
    return reshape(moved, batch, channels * blocksize**2, rows, columns)
