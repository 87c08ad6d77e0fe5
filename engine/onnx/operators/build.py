"""Building nodes as NumPy would: with broadcasting, plain numbers and negative axes, and no idle steps."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from math import prod
from typing import TypeAlias

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array, Dims, ElemKind, Node
from glowcfg.engine.onnx.known_values import require_affordable
from glowcfg.engine.onnx.operators.registry import require

Operand: TypeAlias = Node | float


def axis_of(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> Dims:
    normal = tuple(axis_of(axis, rank) for axis in axes)
    require(len(set(normal)) == len(normal), f"the axes {list(normal)} must be distinct")
    return normal


def arange(count: int) -> Array:
    require_affordable(ir.Type(ElemKind.INT64, (count,)))
    return np.arange(count, dtype=np.int64)


def positions(count: int) -> Node:
    """0, 1, 2 and so on. The count may vary."""
    return ir.tabulated(ir.Type(ElemKind.INT64, (count,)), arange, count)


def constant(values: Array, like: Node) -> ir.Constant:
    return ir.Constant.of(np.asarray(values).astype(like.type.dtype))


def full(like: Node, value: float, dims: Dims | None = None) -> ir.Splat:
    return ir.Splat(like.type if dims is None else like.type.with_dims(*dims), value)


def uniform_value(x: Node) -> float | None:
    """The one value of a Splat or of a single constant element."""
    if isinstance(x, ir.Splat):
        return x.value
    return x.array.item() if isinstance(x, ir.Constant) and x.type.size == 1 else None


def cast(x: Node, kind: ElemKind) -> Node:
    return x if x.type.kind is kind else ir.ConvertTo(x, kind)


def widened(x: Node) -> Node:
    """At least float32, for an operator that takes several steps but should round only once."""
    return x if x.type.kind is ElemKind.FLOAT64 else cast(x, ElemKind.FLOAT)


def reshape(x: Node, *dims: int) -> Node:
    return x if symbolic.same(x.dims, dims) else ir.Reshape(x, dims)


def flatten(x: Node, axis: int) -> Node:
    return reshape(x, prod(x.dims[:axis]), prod(x.dims[axis:]))


def unsqueeze(x: Node, axis: int) -> Node:
    return reshape(x, *x.dims[:axis], 1, *x.dims[axis:])


def along(vector: Node, axis: int, rank: int) -> Node:
    """A vector, shaped to broadcast along one axis."""
    return reshape(vector, vector.type.size, *(1,) * (rank - axis - 1))


def transpose(x: Node, *shuffle: int) -> Node:
    return x if shuffle == tuple(range(x.type.rank)) else ir.Transpose(x, shuffle)


def move_axis(x: Node, source: int, target: int) -> Node:
    shuffle = list(range(x.type.rank))
    shuffle.insert(target % x.type.rank, shuffle.pop(source))
    return transpose(x, *shuffle)


def common_dims(*shapes: Dims) -> Dims:
    rank = max(map(len, shapes))
    dims = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        larger = [size for size in sizes if not symbolic.same(size, 1)]
        if not all(symbolic.same(size, larger[0]) for size in larger):
            larger = [size for size in larger if size != 1]
        if any(size != larger[0] for size in larger):
            require(
                False,
                f"the shapes {' and '.join(str(list(each)) for each in shapes if each)} do not broadcast",
            )
        dims.append(larger[0] if larger else 1)
    return tuple(dims)


def broadcast(x: Node, dims: Dims) -> Node:
    if symbolic.same(x.dims, dims):
        return x
    spread = ir.Broadcast(x, dims)
    value = uniform_value(x)
    return spread if value is None else ir.Splat(spread.type, value)


def aligned(*operands: Operand, dims: Dims = ()) -> list[Node]:
    """The operands in one shape. Plain numbers take the element type of the first node."""
    nodes = [each for each in operands if isinstance(each, Node)]
    dims = common_dims(dims, *(each.dims for each in nodes))
    return [
        broadcast(each, dims) if isinstance(each, Node) else _spread(nodes[0], each, dims)
        for each in operands
    ]


def _spread(like: Node, value: float, dims: Dims) -> Node:
    if symbolic.varies(value):
        return broadcast(ir.tabulated(like.type.with_dims(), ir.listing, value), dims)
    return full(like, symbolic.fixed(value), dims)


def binary(kind: Callable[[Node, Node], Node], lhs: Operand, rhs: Operand) -> Node:
    return kind(*aligned(lhs, rhs))


add, sub, mul, div = (partial(binary, kind) for kind in (ir.Add, ir.Sub, ir.Mul, ir.Div))
maximum, minimum, power = (partial(binary, kind) for kind in (ir.Max, ir.Min, ir.Pow))
equal, less, less_equal = (partial(binary, kind) for kind in (ir.CmpEQ, ir.CmpLT, ir.CmpLTE))


def scaled(x: Node, factor: float) -> Node:
    return x if factor == 1 else mul(x, factor)


def where(condition: Node, lhs: Operand, rhs: Operand) -> Node:
    branches = aligned(lhs, rhs, dims=condition.dims)
    return ir.Select(broadcast(condition, branches[0].dims), *branches)


def take_range(x: Node, axis: int, start: int, count: int) -> Node:
    if symbolic.same((start, count), (0, x.dims[axis])):
        return x
    return ir.Slice(x, ir.with_axis((0,) * x.type.rank, axis, start), ir.with_axis(x.dims, axis, count))


def take_one(x: Node, axis: int, index: int) -> Node:
    return reshape(take_range(x, axis, index, 1), *ir.with_axis(x.dims, axis))


def split(x: Node, axis: int, sizes: Sequence[int]) -> list[Node]:
    require(sum(sizes) == x.dims[axis], f"parts of {list(sizes)} do not add up to {x.dims[axis]}")
    return [take_range(x, axis, sum(sizes[:index]), size) for index, size in enumerate(sizes)]


def flip(x: Node, axis: int) -> Node:
    if x.dims[axis] < 2:
        return x
    starts = ir.with_axis((0,) * x.type.rank, axis, x.dims[axis] - 1)
    return ir.StridedSlice(x, starts, ir.with_axis((1,) * x.type.rank, axis, -1), x.dims)


def concat(parts: Sequence[Node], axis: int) -> Node:
    return parts[0] if len(parts) == 1 else ir.Concat(tuple(parts), axis)


def stack(parts: Sequence[Node], axis: int) -> Node:
    return concat([unsqueeze(part, axis) for part in parts], axis)


def pad_axis(x: Node, axis: int, before: int, after: int, value: float = 0) -> Node:
    zeros = (0,) * x.type.rank
    pads = ir.with_axis(zeros, axis, before) + ir.with_axis(zeros, axis, after)
    return ir.Pad(x, pads, value=value) if any(pads) else x


def gather(x: Node, indices: Array, axis: int) -> Node:
    return ir.Gather(x, ir.Constant.of(indices, np.int64), axis)


def windows_along(x: Node, axis: int, count: int, taps: int, start: int, stride: int, gap: int) -> Node:
    """The axis becomes [taps, count]: what each of `count` sliding windows holds, with zeros for padding."""
    table = ir.Type(ElemKind.INT64, (taps, count))
    require_affordable(table)
    read = ir.tabulated(table, _window_positions, x.dims[axis], count, taps, start, stride, gap)
    return ir.Gather(pad_axis(x, axis, 0, 1), read, axis)


def _window_positions(size: int, count: int, taps: int, start: int, stride: int, gap: int) -> Array:
    """A tap on the padding looks just past the end."""
    found = start + arange(taps)[:, None] * gap + arange(count) * stride
    return np.where((found >= 0) & (found < size), found, size)


def reduce(kind: type[ir.Reduction], x: Node, axes: Iterable[int], keepdims: bool = True) -> Node:
    axes = tuple(sorted(axes))
    if not axes:
        return x
    kept = (1 if axis in axes else size for axis, size in enumerate(x.dims))
    return reshape(kind(x, axes), *kept) if keepdims else kind(x, axes)


def unit_of(x: Node, axes: Iterable[int], least: float = 0) -> Node:
    """The largest magnitude along the axes, kept positive and finite.

    Powers of `x` over this neither overflow nor fade away, whatever the scale of `x`.
    """
    peak = ir.Clip(reduce(ir.BatchedReduceMax, ir.Abs(x), axes), least, float(np.finfo(x.type.dtype).max))
    # A Select would share its caller's range in a profile.
    return add(peak, cast(equal(peak, 0), x.type.kind))


def norm(x: Node, axes: Sequence[int], p: int, fold: type[ir.Reduction] = ir.BatchedReduceAdd) -> Node:
    """The root of the sum, or of the mean, of the magnitudes' powers. The axes are kept."""
    unit = unit_of(x, axes)
    return mul(plain_norm(div(x, unit), axes, p, fold), unit)


def plain_norm(x: Node, axes: Sequence[int], p: int, fold: type[ir.Reduction] = ir.BatchedReduceAdd) -> Node:
    """`norm`, for values that are already over their unit."""
    if p == 2:
        return ir.Sqrt(reduce(fold, ir.Mul(x, x), axes))
    total = reduce(fold, ir.Abs(x) if p == 1 else power(ir.Abs(x), p), axes)
    return total if p == 1 else power(total, 1 / p)


def matmul(lhs: Node, rhs: Node) -> Node:
    """NumPy's matmul."""
    require(lhs.dims and rhs.dims, "a scalar is not a matrix")
    if lhs.type.rank == 1:
        product = matmul(unsqueeze(lhs, 0), rhs)
        return reshape(product, *ir.with_axis(product.dims, max(product.type.rank - 2, 0)))
    if rhs.type.rank == 1:
        return reshape(matmul(lhs, unsqueeze(rhs, 1)), *lhs.dims[:-1])
    batch = common_dims(lhs.dims[:-2], rhs.dims[:-2])
    dims = (*batch, lhs.dims[-2], rhs.dims[-1])
    if prod(rhs.dims[:-2]) == 1:
        return reshape(ir.MatMul(flatten(lhs, -1), reshape(rhs, *rhs.dims[-2:])), *dims)
    stacks = (
        reshape(broadcast(each, batch + each.dims[-2:]), prod(batch), *each.dims[-2:]) for each in (lhs, rhs)
    )
    return reshape(ir.BatchMatMul(*stacks), *dims)
