"""Where a tensor's elements lie. Reshaping, transposing, slicing and repeating only change a view."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import prod
from operator import mul
from typing import Any, TypeAlias

import numpy as np

from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.passes.building import inverse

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
class Weight(Buffer):
    """Constant memory, which is only filled if a step reads it. Equal keys mean equal contents."""

    key: Hashable
    load: Callable[[], Array]
    release: Callable[[], None] = lambda: None  # says that another form has been made of it


def joined(runs: Iterable[Run]) -> Axis:
    """The same walk through memory, in as few runs as possible."""
    merged: list[Run] = []
    for count, stride in runs:
        if count == 1:
            continue
        if merged and merged[-1][1] == count * stride:
            count *= merged.pop()[0]
        merged.append((count, stride))
    return tuple(merged)


def length(axis: Axis) -> int:
    return prod(count for count, _ in axis)


def offsets(axis: Axis) -> Array:
    """The offset of each position along an axis."""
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
        return joined(run for axis in self.axes for run in axis)

    @property
    def is_dense(self) -> bool:
        return self.size == 0 or self.runs in ((), ((self.size, 1),))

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
    def memory_order(self) -> Dims:
        """The axes from the outermost in memory to the innermost. Those of one element keep their place."""
        strides = self.strides
        moving = [axis for axis, runs in enumerate(self.axes) if runs]
        ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
        return tuple(next(ranked) if runs else axis for axis, runs in enumerate(self.axes))

    @property
    def is_inside_buffer(self) -> bool:
        reaches = [(count - 1) * stride for axis in self.axes for count, stride in axis]
        first = self.offset + sum(reach for reach in reaches if reach < 0)
        last = self.offset + sum(reach for reach in reaches if reach > 0)
        return self.size == 0 or (first >= 0 and (last + 1) * self.dtype.itemsize <= self.buffer.nbytes)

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
        axes: list[list[Run]] = []
        for size in reversed(dims):
            axes.insert(0, [])
            while size > 1:
                count, stride = runs.pop()
                taken = min(size, count)
                if size % taken or count % taken:
                    return None
                if taken < count:
                    runs.append((count // taken, stride * taken))
                axes[0].insert(0, (taken, stride))
                size //= taken
        return self.with_axes(*axes)

    def sliced(self, starts: Sequence[int], dims: Sequence[int], steps: Sequence[int] = ()) -> "View":
        """Any axis that is cut must have one stride."""
        axes, shift = [], 0
        for axis, start, size, step in zip(self.axes, starts, dims, steps or [1] * len(dims), strict=True):
            if (size, step) != (length(axis), 1):
                [(_, stride)] = axis or [(1, 0)]
                axis, shift = ((size, stride * step),), shift + start * stride
            axes.append(axis)
        return self.with_axes(*axes, shift=shift)


def in_common_axes(views: Sequence[View]) -> Sequence[View]:
    """Tensors of one shape, reshaped to the fewest axes that have one stride in each, if there are such."""
    spans = sorted({span for view in views for span in accumulate((n for n, _ in view.runs[::-1]), mul)})
    dims = tuple(outer // inner for inner, outer in pairwise([1, *spans]))[::-1]
    if prod(dims) != views[0].size:
        return views
    return [view.reshaped(dims) or view for view in views]


def shared_order(views: Iterable[View]) -> Dims:
    """The memory order of the largest view that repeats nothing, which a result does well to keep."""
    largest = max((view for view in views if not view.repeats), key=lambda view: view.size, default=None)
    return largest.memory_order if largest else ()
