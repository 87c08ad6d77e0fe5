"""The one way to the kernel for pools, depthwise convolutions and reductions over outer axes."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder
from glowcfg.engine.backends.cpu.native import lib
from glowcfg.engine.backends.cpu.views import View, offsets
from glowcfg.engine.ir import Array, Dims


class Taps(NamedTuple):
    """What each row of a result reads. Padding is never read: a row at an edge has a smaller set of taps."""

    rows: Array  # the offset of each row's window in the input
    sets: Array  # which set each row has
    offsets: list[Array]  # for each set: where its taps lie within a window
    numbers: list[Array]  # and which taps of the whole kernel they are

    @classmethod
    def of_axes(cls, windows: View) -> "Taps":
        """Each row of [rows, taps, channels] reads every tap."""
        rows, taps = offsets(windows.axes[0]), offsets(windows.axes[1])
        return cls(rows, np.zeros_like(rows), [taps], [np.arange(len(taps))])

    @classmethod
    def of_window(cls, image: View, window: ir.Window, positions: Dims) -> "Taps":
        """The image is channels-last, with one stride for each axis."""
        rows = offsets(image.axes[0])
        sets, reaches = np.zeros_like(rows), []
        for axis, stride in enumerate(image.strides[1:-1]):
            starts = window.starts(axis, positions[axis])
            inside = window.taps_inside(axis, positions[axis], image.dims[axis + 1])
            distinct, which = np.unique(inside, axis=1, return_inverse=True)
            rows = np.add.outer(rows, starts * stride).ravel()
            sets = np.add.outer(sets * distinct.shape[1], which.ravel()).ravel()
            reaches.append([np.arange(*reach) for reach in distinct.T])
        spacing = np.multiply(image.strides[1:-1], window.dilations)
        numbering = np.cumprod([1, *window.kernels[:0:-1]])[::-1]
        return cls(rows, sets, list(_weighed(reaches, spacing)), list(_weighed(reaches, numbering)))

    @property
    def counts(self) -> Array:
        """How many taps each row has."""
        return np.array([len(each) for each in self.offsets])[self.sets]


def _weighed(reaches: list[list[Array]], weights: Array) -> Iterator[Array]:
    for box in product(*reaches):
        yield np.ravel(sum(np.ix_(*(taps * weight for taps, weight in zip(box, weights, strict=True)))))


def fold(plan: Builder, input: View, taps: Taps, result: View, channels: int, op: int, **extras: Any) -> View:
    """Fills a dense result. The input's channels are adjacent. `extras` are further fields of `gc_window`."""
    rows, operations = len(taps.rows), int(taps.counts.sum()) * channels
    units = rows * -(-channels // lib.GC_WINDOW_CHANNELS)
    plan.call(
        "window",
        units,
        1 + operations // units // 4,
        operations * (2 if "weights" in extras else 1),
        input=input,
        output=result,
        fold=op,
        channels=channels,
        row_count=rows,
        rows=taps.rows,
        sets=taps.sets,
        set_starts=np.cumsum([0, *map(len, taps.offsets)]),
        taps=np.concatenate(taps.offsets),
        weight_taps=np.concatenate(taps.numbers) * channels if "weights" in extras else None,
        **extras,
    )
    return result
