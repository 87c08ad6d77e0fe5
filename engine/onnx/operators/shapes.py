"""Operators that read shapes, make tensors, or move elements about by a fixed rule."""

from math import ceil, prod

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array, Dims, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import axes_of, axis_of, reshape
from glowcfg.engine.onnx.operators.registry import Ints, OperatorCall, choose, converts, require
from glowcfg.engine.onnx.storage.tensors import element_kind
from glowcfg.engine.symbolic import ceil_div

PADDING_MODES = {mode.name.lower(): mode for mode in ir.PaddingMode}


@converts("Shape")
def shape_of(call: OperatorCall, x: Node, *, start: int = 0, end: int | None = None) -> Node:
    return ir.tabulated(ir.Type(ir.ElemKind.INT64, (len(x.dims[start:end]),)), ir.listing, *x.dims[start:end])


@converts("Size")
def size_of(call: OperatorCall, x: Node) -> Node:
    return ir.tabulated(ir.Type(ir.ElemKind.INT64, ()), ir.listing, x.type.size)


@converts("ConstantOfShape")
def constant_of_shape(call: OperatorCall, shape: Node, *, value: Array | None = None) -> Node:
    fill = np.zeros(1, np.float32) if value is None else value
    return ir.Splat(ir.Type.of(fill).with_dims(*call.ints(shape)), fill.item())


@converts("Range")
def range_of(call: OperatorCall, start: Node, limit: Node, delta: Node, *, stash_type: int = 1) -> Node:
    first, end, step = map(call.number, (start, limit, delta))
    require(_is_nonzero(step), "the step must not be zero")
    if all(map(_is_whole, (first, end, step))):
        first, end, step = map(call.integer, (start, limit, delta))
        count = -((first - end) // step)
    else:
        count = _steps_between(first, end, step)
    return ir.tabulated(start.type.with_dims(count := max(count, 0)), _progression, first, count, step)


def _is_whole(number: float) -> bool:
    """At every size."""
    return isinstance(number, symbolic.Size) or not (symbolic.varies(number) or number % 1)


@symbolic.per_size
def _is_nonzero(number: float) -> int:
    return int(number != 0)


@symbolic.per_size
def _steps_between(first: float, end: float, step: float) -> int:
    return ceil((end - first) / step)


def _progression(first: float, count: int, step: float) -> Array:
    return first + build.arange(count) * step


@converts("EyeLike")
def eye_like(call: OperatorCall, x: Node, *, k: int, dtype: int | None = None) -> Node:
    return build.cast(_diagonals(ir.CmpEQ, x.dims, k), x.type.kind if dtype is None else element_kind(dtype))


@converts("Trilu")
def triangle(call: OperatorCall, x: Node, k: Node | None = None, *, upper: int) -> Node:
    diagonal = 0 if k is None else call.integer(k)
    if upper:
        return build.where(_diagonals(ir.CmpLTE, x.dims[-2:], diagonal), x, 0)
    return build.where(_diagonals(ir.CmpLT, x.dims[-2:], diagonal), 0, x)


def _diagonals(compare: type[ir.Comparison], dims: Dims, k: int) -> Node:
    """A matrix that compares row + k with the column."""
    rows, columns = dims
    shift = symbolic.smaller(symbolic.larger(k, -rows), columns)
    shifted = ir.tabulated(ir.Type(ir.ElemKind.INT64, (rows, 1)), _progression, shift, rows, 1)
    return build.binary(compare, shifted, build.positions(columns))


@converts("Reshape")
def reshape_to(call: OperatorCall, x: Node, shape: Node, *, allowzero: int = 0) -> Node:
    asked = call.ints(shape)
    impossible = f"{x.type.size} elements cannot take the shape {list(asked)}"
    require(allowzero or 0 not in asked[x.type.rank :], impossible)
    dims = [x.dims[axis] if size == 0 and not allowzero else size for axis, size in enumerate(asked)]
    if -1 in dims:
        require(dims.count(-1) == 1 and prod(dims) != 0, impossible)
        dims[dims.index(-1)] = x.type.size // -prod(dims)
    require(prod(dims) == x.type.size and all(size >= 0 for size in dims), impossible)
    return reshape(x, *dims)


@converts("Flatten")
def flatten(call: OperatorCall, x: Node, *, axis: int) -> Node:
    return build.flatten(x, axis if axis == x.type.rank else axis_of(axis, x.type.rank))


@converts("Squeeze")
def squeeze(call: OperatorCall, x: Node, axes: Ints | None = None) -> Node:
    dropped = {axis_of(axis, x.type.rank) for axis in call.ints(axes)}
    dropped = dropped or {axis for axis, size in enumerate(x.dims) if size == 1}
    require(all(x.dims[axis] == 1 for axis in dropped), f"the axes {sorted(dropped)} must have size 1")
    return reshape(x, *(size for axis, size in enumerate(x.dims) if axis not in dropped))


@converts("Unsqueeze")
def unsqueeze(call: OperatorCall, x: Node, axes: Ints) -> Node:
    added, dims = call.ints(axes), list(x.dims)
    for axis in sorted(axes_of(added, len(dims) + len(added))):
        dims.insert(axis, 1)
    return reshape(x, *dims)


@converts("Transpose")
def transpose(call: OperatorCall, x: Node, *, perm: Dims | None = None) -> Node:
    return ir.Transpose(x, tuple(reversed(range(x.type.rank))) if perm is None else perm)


@converts("Expand")
def expand(call: OperatorCall, x: Node, shape: Node) -> Node:
    return build.broadcast(x, build.common_dims(x.dims, call.ints(shape)))


@converts("Tile")
def tile(call: OperatorCall, x: Node, repeats: Node) -> Node:
    counts = call.ints(repeats)
    require(
        len(counts) == x.type.rank and all(count >= 0 for count in counts),
        "each axis needs a count of 0 or more",
    )
    for axis, count in enumerate(counts):
        x = x if count == 1 else ir.Tile(x, count, axis)
    return x


@converts("Concat")
def concat(call: OperatorCall, *parts: Node, axis: int) -> Node:
    axis = axis_of(axis, max(part.type.rank for part in parts))
    # PyTorch and ONNX Runtime let an empty tensor of any shape join in.
    return build.concat(
        [part for part in parts if part.type.size or part.dims[axis : axis + 1] > (0,)] or parts, axis
    )


@converts("Split")
def split(
    call: OperatorCall, x: Node, split: Ints | None = None, *, axis: int, num_outputs: int = 0
) -> list[Node]:
    axis, count = axis_of(axis, x.type.rank), len(call.outputs)
    sizes, length = call.ints(split), x.dims[axis]
    if not sizes:
        require(num_outputs or length % count == 0, f"{length} does not split into {count} equal parts")
        size = ceil_div(length, count)
        sizes = tuple(min(size, max(length - index * size, 0)) for index in range(count))
    require(len(sizes) == count, f"{count} outputs need {count} sizes")
    return build.split(x, axis, sizes)


@converts("Slice")
def slice_of(
    call: OperatorCall, x: Node, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Node:
    firsts = call.ints(starts)
    sliced = axes_of(call.ints(axes) or range(len(firsts)), x.type.rank)
    lasts, strides = call.ints(ends), call.ints(steps) or (1,) * len(firsts)
    require(len(firsts) == len(lasts) == len(sliced) == len(strides), "each axis needs a start and an end")
    require(all(strides), "a step must not be zero")
    cuts = [(0, 1, size) for size in x.dims]
    for axis, first, last, step in zip(sliced, firsts, lasts, strides, strict=True):
        cuts[axis] = _cut(x.dims[axis], first, last, step)
    corner, strides, shape = (tuple(cut[part] for cut in cuts) for part in range(3))
    if any(step != 1 for step in strides):
        return ir.StridedSlice(x, corner, strides, shape)
    return x if symbolic.same(shape, x.dims) else ir.Slice(x, corner, shape)


def _cut(size: int, first: int, last: int, step: int) -> tuple[int, int, int]:
    """The start, step and count of a slice of one axis."""
    first, last = (each + size if each < 0 else each for each in (first, last))
    # Unlike Python, ONNX moves a start that lies before the first element onto it, even going backward.
    if step > 0:
        first, last = min(max(first, 0), size), min(max(last, 0), size)
    else:
        first, last = min(max(first, 0), size - 1), min(max(last, -1), size - 1)
    count = max(-((first - last) // step), 0)
    return first if count else 0, step if count > 1 else 1, count


@converts("Pad")
def pad(
    call: OperatorCall,
    x: Node,
    pads: Ints,
    value: Node | float | None = None,
    axes: Node | None = None,
    *,
    mode: str,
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
    kept = map(ir.Pad.kept_of, x.dims, margins[:rank], margins[rank:])
    if mode == "constant" and any(size < 0 for size in kept):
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
            table = ir.Type(ir.ElemKind.INT64, (before + size + after,))
            x = ir.Gather(x, ir.tabulated(table, _wrapped, before, size, after), axis)
    return x


def _wrapped(before: int, size: int, after: int) -> Array:
    return np.asarray((build.arange(before + size + after) - before) % size)


@converts("DepthToSpace")
def depth_to_space(call: OperatorCall, x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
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
def space_to_depth(call: OperatorCall, x: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    batch, channels, height, width = x.dims
    if choose("mode", mode, {"DCR": True, "CRD": False}):
        return build.move_axis(ir.SpaceToDepth(build.move_axis(x, 1, -1), blocksize), -1, 1)
    rows, columns = height // blocksize, width // blocksize
    moved = ir.Transpose(reshape(x, batch, channels, rows, blocksize, columns, blocksize), (0, 1, 3, 5, 2, 4))
    return reshape(moved, batch, channels * blocksize**2, rows, columns)
