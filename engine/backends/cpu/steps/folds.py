"""The one way to the kernel for pools, depthwise convolutions and reductions over outer axes."""

from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product
from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder
from glowcfg.engine.backends.cpu.views import Axis, View, offset_array
from glowcfg.engine.backends.native import lib
from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.symbolic import Deferred, ceil_div, deferred, per_size, surely_less, varies

_MOST_PADDED_TAPS = 1024


@dataclass(frozen=True, eq=False)
class Taps:
    """What each row of a result reads. Padding is never read: a row at an edge has a smaller set of taps."""

    rows: Array  # the offset of each row's window in the input
    sets: Array  # which set each row has
    set_starts: Array  # where each set begins in the next two, and where the last ends
    offsets: Array  # where each tap lies within a window
    numbers: Array  # and which tap of the whole kernel it is

    @property
    def counts(self) -> Array:
        """How many taps each row has."""
        return np.asarray(np.diff(self.set_starts)[self.sets])


def taps_of_axes(windows: View) -> Taps | Deferred:
    """Each row of [rows, taps, channels] reads every tap."""
    return deferred(_every_tap, windows.axes[0], windows.axes[1])


def _every_tap(row_axis: Axis, tap_axis: Axis) -> Taps:
    rows, taps = offset_array(row_axis), offset_array(tap_axis)
    return Taps(rows, np.zeros_like(rows), np.array([0, len(taps)]), taps, np.arange(len(taps)))


def has_too_many_sets(window: ir.Window) -> bool:
    """With padding, there are about as many sets as taps, so that their table grows with the square."""
    is_large = surely_less(_MOST_PADDED_TAPS, window.taps)
    return is_large and (varies(*window.pads) or any(window.pads))


def taps_along(image: View, window: ir.Window, axis: int, positions: int) -> Taps | Deferred:
    """For a pool along one spatial axis of the window, however long its kernel is."""
    return deferred(
        _taps_along, image.axes[0], image.dims[1:-1], image.strides[1:-1], window, axis, positions
    )


def _taps_along(
    batch: Axis, sizes: Dims, strides: Dims, window: ir.Window, axis: int, positions: int
) -> Taps:
    """Each row starts at its first tap inside the image. So every set is a beginning of one list."""
    begins, ends = window.taps_inside(axis, positions, sizes[axis])
    stride, gap = strides[axis], window.dilations[axis]
    offsets = [np.arange(size) * step for size, step in zip(sizes, strides, strict=True)]
    offsets[axis] = (window.starts(axis, positions) + begins * gap) * stride
    rows = reduce(np.add.outer, offsets, offset_array(batch))
    counts = np.broadcast_to((ends - begins).reshape(-1, *[1] * (window.rank - 1 - axis)), rows.shape)
    numbers = np.arange(counts.max(initial=0))
    bounds = np.zeros(2 * len(numbers) + 2, np.int64)  # set 2n has the first n taps
    bounds[1::2] = np.arange(len(numbers) + 1)
    return Taps(rows.ravel(), 2 * counts.ravel(), bounds, numbers * gap * stride, numbers)


def taps_of_window(image: View, window: ir.Window, positions: Dims) -> Taps | Deferred:
    """The image is channels-last, with one stride for each axis. See `has_too_many_sets`."""
    return deferred(_taps_inside, image.axes[0], image.dims[1:-1], image.strides[1:-1], window, positions)


def _taps_inside(batch: Axis, sizes: Dims, strides: Dims, window: ir.Window, positions: Dims) -> Taps:
    rows = offset_array(batch)
    sets, reaches = np.zeros_like(rows), []
    for axis, stride in enumerate(strides):
        starts = window.starts(axis, positions[axis])
        begins, ends = window.taps_inside(axis, positions[axis], sizes[axis])
        distinct, which = np.unique(begins * (base := window.kernels[axis] + 1) + ends, return_inverse=True)
        rows = np.add.outer(rows, starts * stride).ravel()
        sets = np.add.outer(sets * len(distinct), which).ravel()
        reaches.append(tuple(range(*divmod(reach, base)) for reach in distinct.tolist()))
    starts, coordinates = _tap_coordinates(tuple(reaches))
    numbering = np.cumprod([1, *window.kernels[:0:-1]])[::-1]
    return Taps(
        rows, sets, starts, np.multiply(strides, window.dilations) @ coordinates, numbering @ coordinates
    )


@lru_cache(maxsize=256)  # the same for most sizes of an image
def _tap_coordinates(reaches: tuple[tuple[range, ...], ...]) -> tuple[Array, Array]:
    """Where each set starts, and all their taps as [axes, taps]. A set has one reach along each axis."""
    boxes = list(product(*reaches))
    counts = np.array([[len(reach) for reach in box] for box in boxes]).T
    firsts = np.array([[reach.start for reach in box] for box in boxes]).T
    sizes = counts.prod(0)
    starts = np.concatenate([[0], sizes.cumsum()])
    owners = np.repeat(np.arange(len(boxes)), sizes)
    left, coordinates = np.arange(starts[-1]) - starts[owners], firsts[:, owners]
    for axis in reversed(range(len(reaches))):
        left, within = np.divmod(left, counts[axis, owners])
        coordinates[axis] += within
    return starts, coordinates


def _weight_offsets(taps: Taps, channels: int) -> Array:
    return taps.numbers * channels


@per_size
def _count_reads(taps: Any) -> int:
    return int(taps.counts.sum())


def fold(
    plan: Builder,
    input: View,
    taps: Taps | Deferred,
    result: View,
    channels: int,
    op: int,
    output_stride: int | None = None,
    **extras: Any,
) -> View:
    """Fills the result's memory row by row, with no gaps unless there is an `output_stride`.

    The input's channels are adjacent. `extras` are further fields of `gc_window`.
    """
    rows, operations = result.size // channels, _count_reads(taps) * channels
    units = rows * ceil_div(channels, lib.GC_WINDOW_CHANNELS)
    tables = {name: deferred(getattr, taps, name) for name in ("rows", "sets", "set_starts", "offsets")}
    plan.call(
        "window",
        units,
        1 + operations // units // 4,
        operations * (2 if "weights" in extras else 1),
        input=input,
        output=result,
        output_stride=channels if output_stride is None else output_stride,
        fold=op,
        channels=channels,
        row_count=rows,
        rows=tables["rows"],
        sets=tables["sets"],
        set_starts=tables["set_starts"],
        taps=tables["offsets"],
        weight_taps=deferred(_weight_offsets, taps, channels) if "weights" in extras else None,
        **extras,
    )
    return result
