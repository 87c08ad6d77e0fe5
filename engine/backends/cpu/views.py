"""Where a tensor's elements lie. Reshaping, transposing, slicing and repeating only change a view."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from math import prod
from operator import mul
from typing import Any, TypeAlias

import numpy as np

from glowcfg.engine import symbolic
from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.ir.payload import Unpack
from glowcfg.engine.passes.builders import inverse
from glowcfg.engine.symbolic import Deferred, exact_quotient, same, surely_less

Run: TypeAlias = tuple[int, int]
"""A count of elements, and the stride between them."""

Axis: TypeAlias = tuple[Run, ...]
"""Nested runs, outermost first. An axis needs several when it joins axes that are apart in memory."""


@dataclass(eq=False)
class Buffer:
    """Memory that a plan uses. It lies in the arena, unless it is given another base."""

    nbytes: int
    base: int | None = None  # which of the addresses that a run supplies it is counted from
    offset: int = 0
    may_overwrite: "Buffer | None" = None  # one of its size, whose place the step that fills it could take


@dataclass(eq=False, kw_only=True)
class WeightBuffer(Buffer):
    """Constant memory, which is only filled if a step reads it. Equal keys mean equal contents."""

    key: Hashable
    load: Callable[[], Array]
    release: Callable[[Unpack | None], None] = lambda unpack: None  # says that another form has been made


@dataclass(eq=False, kw_only=True)
class Table(Buffer):
    """Memory that is filled once for each set of sizes."""

    contents: Array | Deferred


@dataclass(frozen=True)
class _Magnitude:
    """Sorts sizes as far as their order is the same in every run."""

    size: int

    def __lt__(self, other: "_Magnitude") -> bool:
        return surely_less(self.size, other.size)


def joined(runs: Iterable[Run]) -> Axis:
    """The same walk through memory, in as few runs as possible."""
    merged: list[Run] = []
    for count, stride in runs:
        if (type(count) is int or not symbolic.is_loose(count)) and count == 1:
            continue
        if merged and same(merged[-1][1], count * stride):
            count *= merged.pop()[0]
        merged.append((count, stride))
    return tuple(merged)


def length(axis: Axis) -> int:
    return axis[0][0] if len(axis) == 1 else prod([count for count, _ in axis])


def offsets(axis: Axis) -> Array | Deferred:
    """The offset of each position along an axis, as a table for a kernel."""
    return symbolic.deferred(offset_array, axis)


def offset_array(axis: Axis) -> Array:
    if len(axis) == 1 and axis[0][1]:
        [(count, stride)] = axis
        return np.arange(0, count * stride, stride, dtype=np.int64)
    table = np.zeros(1, np.int64)
    for count, stride in axis:
        table = np.add.outer(table, np.arange(count, dtype=np.int64) * stride).ravel()
    return table


@dataclass(frozen=True, slots=True)
class View:
    """A tensor in a buffer. The offset and strides count elements."""

    buffer: Buffer
    dtype: np.dtype[Any]
    axes: tuple[Axis, ...]
    offset: int = 0

    @classmethod
    def whole(cls, buffer: Buffer, dtype: np.dtype[Any], dims: Dims) -> "View":
        """The buffer, read in row-major order."""
        axes = (joined([(size, prod(dims[axis + 1 :]))]) for axis, size in enumerate(dims))
        return cls(buffer, dtype, tuple(axes))

    @classmethod
    def fresh(cls, dtype: np.dtype[Any], dims: Dims, order: Sequence[int] = ()) -> "View":
        """A tensor in a new buffer, whose axes lie in memory in the given order, outermost first."""
        buffer = Buffer(prod(dims) * dtype.itemsize)
        if not order:
            return cls.whole(buffer, dtype, dims)
        return cls.whole(buffer, dtype, tuple(dims[axis] for axis in order)).transposed(inverse(tuple(order)))

    @property
    def dims(self) -> Dims:
        return tuple(map(length, self.axes))

    @property
    def size(self) -> int:
        return prod(self.dims)

    @property
    def runs(self) -> Axis:
        """The walk through all elements in row-major order."""
        return joined(chain.from_iterable(self.axes))

    @property
    def is_dense(self) -> bool:
        runs, size = self.runs, self.size
        return not runs or same(runs, ((size, 1),)) or size == 0

    @property
    def is_whole_buffer(self) -> bool:
        """Whether it has each element of its buffer exactly once, in any order."""
        runs = joined(sorted(self.runs, key=lambda run: _Magnitude(-run[1])))
        return self.offset == 0 and runs == ((self.buffer.nbytes // self.dtype.itemsize, 1),)

    @property
    def repeats(self) -> bool:
        return any(stride == 0 for _, stride in self.runs)

    @property
    def is_strided(self) -> bool:
        """Whether each axis has just one stride."""
        return all(len(axis) <= 1 for axis in self.axes)

    @property
    def strides(self) -> Dims:
        """The innermost stride of each axis, and 0 for an axis of one element."""
        return tuple(axis[-1][1] if axis else 0 for axis in self.axes)

    @property
    def line_stride(self) -> int:
        """From one line along the last axis to the next, where they are evenly spaced."""
        return next((axis[-1][1] for axis in reversed(self.axes[:-1]) if axis), self.dims[-1])

    @property
    def memory_order(self) -> Dims:
        """The axes from the outermost in memory to the innermost. Those of one element keep their place."""
        strides = self.strides
        moving = [axis for axis, runs in enumerate(self.axes) if runs]
        ranked = iter(sorted(moving, key=lambda axis: _Magnitude(-abs(strides[axis]))))
        return tuple(next(ranked) if runs else axis for axis, runs in enumerate(self.axes))

    @property
    def is_inside_buffer(self) -> bool:
        size = self.size
        if same((self.offset, self.runs, size * self.dtype.itemsize), (0, ((size, 1),), self.buffer.nbytes)):
            return True
        reaches = [(count - 1) * stride for axis in self.axes for count, stride in axis]
        first = self.offset + sum(reach for reach in reaches if reach < 0)
        last = self.offset + sum(reach for reach in reaches if reach > 0)
        return size == 0 or (first >= 0 and (last + 1) * self.dtype.itemsize <= self.buffer.nbytes)

    def with_axes(self, *axes: Iterable[Run], shift: int = 0) -> "View":
        return View(self.buffer, self.dtype, tuple(map(joined, axes)), self.offset + shift)

    def transposed(self, order: Sequence[int]) -> "View":
        return View(self.buffer, self.dtype, tuple(self.axes[axis] for axis in order), self.offset)

    def grouped(self, *groups: Iterable[int]) -> "View":
        """Each axis of the result joins a group of this view's axes."""
        return self.with_axes(*([run for axis in group for run in self.axes[axis]] for group in groups))

    def broadcast(self, dims: Dims) -> "View":
        axes = ((),) * (len(dims) - len(self.axes)) + self.axes
        return self.with_axes(*(axis or [(size, 0)] for axis, size in zip(axes, dims, strict=True)))

    def tiled(self, count: int, axis: int) -> "View":
        return self.with_axes(*self.axes[:axis], [(count, 0), *self.axes[axis]], *self.axes[axis + 1 :])

    def reshaped(self, dims: Dims) -> "View | None":
        """None if a new axis would end in the middle of a run's element, which never happens when dense."""
        runs = list(self.runs)
        if len(runs) == 1:
            return self.with_axes(
                *([(size, runs[0][1] * prod(dims[at + 1 :]))] for at, size in enumerate(dims))
            )
        axes: list[list[Run]] = []
        for size in reversed(dims):
            axes.insert(0, [])
            while size > 1:
                count, stride = runs.pop()
                if (left := exact_quotient(size, count)) is not None:
                    axes[0].insert(0, (count, stride))
                    size = left
                elif (left := exact_quotient(count, size)) is not None:
                    runs.append((left, stride * size))
                    axes[0].insert(0, (size, stride))
                    size = 1
                else:
                    return None
        return self.with_axes(*axes)

    def sliced(self, starts: Sequence[int], dims: Sequence[int], steps: Sequence[int] = ()) -> "View":
        """Any axis that is cut must have one stride."""
        axes, shift = [], 0
        for axis, start, size, step in zip(self.axes, starts, dims, steps or [1] * len(dims), strict=True):
            if not same((size, step), (length(axis), 1)) and (
                len(axis) < 2 or (size, step) != (length(axis), 1)
            ):
                [(_, stride)] = axis or [(1, 0)]
                axis, shift = ((size, stride * step),), shift + start * stride
            axes.append(axis)
        return self.with_axes(*axes, shift=shift)


def in_common_axes(views: Sequence[View]) -> Sequence[View]:
    """Tensors of one shape, reshaped to the fewest axes that have one stride in each, if there are such."""
    ends = (span for view in views for span in accumulate((n for n, _ in view.runs[::-1]), mul))
    spans = sorted({symbolic.identity(span): span for span in ends}.values(), key=_Magnitude)
    quotients = [exact_quotient(outer, inner) for inner, outer in pairwise([1, *spans])]
    dims = tuple(each for each in reversed(quotients) if each is not None)
    if len(dims) < len(spans) or not same(prod(dims), views[0].size):
        return views
    return [view.reshaped(dims) or view for view in views]


def shared_order(views: Iterable[View]) -> Dims:
    """The memory order of the largest view that repeats nothing, which a result does well to keep."""
    whole = (view for view in views if not view.repeats)
    largest = max(whole, key=lambda view: _Magnitude(view.size), default=None)
    return largest.memory_order if largest else ()
