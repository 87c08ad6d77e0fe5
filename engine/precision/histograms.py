"""The values that a tensor has held, and the range that represents them best."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from glowcfg.engine.ir import Array

_LEVELS = 255  # that a quantized tensor is taken to have
_CANDIDATES = 128  # about how many ranges are tried
_BLOCK = 1 << 16


@dataclass(frozen=True)
class Histogram:
    """Counts in equal bins from `low` to `high`."""

    low: float
    high: float
    counts: Array

    @classmethod
    def of(cls, values: Array, bins: int, earlier: "Histogram | None" = None) -> "Histogram | None":
        """The finite `values`, together with the `earlier` ones. None if there are none at all."""
        values = values.ravel("K")
        if not np.isfinite(values).all():
            values = values[np.isfinite(values)]
        if not values.size:
            return earlier
        low, high = float(values.min()), float(values.max())
        blank = cls(low, high, np.zeros(bins))
        merged = earlier._widened(low, high) if earlier else blank
        blocks = (values[start : start + _BLOCK] for start in range(0, values.size, _BLOCK))
        counts = sum((np.bincount(merged._bins_of(each), minlength=bins) for each in blocks), merged.counts)
        return cls(merged.low, merged.high, counts)

    def _bins_of(self, values: Array) -> Array:
        per_unit = len(self.counts) / ((self.high - self.low) or 1)
        positions: Array = ((values.astype(np.float64) - self.low) * per_unit).astype(np.intp)
        return positions.clip(0, len(self.counts) - 1)

    def _edges(self) -> Array:
        return np.linspace(self.low, self.high, len(self.counts) + 1)

    def _widened(self, low: float, high: float) -> Self:
        if self.low <= low and high <= self.high:
            return self
        wide = type(self)(min(low, self.low), max(high, self.high), np.zeros(len(self.counts)))
        if self.low == self.high:
            wide.counts[wide._bins_of(np.array([self.low]))] = self.counts.sum()
        else:  # each old bin's count is spread evenly over its width
            below = np.interp(wide._edges(), self._edges(), np.append(0, self.counts.cumsum()))
            wide.counts[:] = np.diff(below.round())
        return wide

    def least_divergent_range(self) -> tuple[float, float]:
        """The range whose quantization changes the distribution least, by Kullback and Leibler's measure."""
        counts, edges = self.counts.astype(np.float64), self._edges()
        if len(counts) <= _LEVELS or self.low == self.high or not counts.any():
            return self.low, self.high
        if self.low <= 0 <= self.high:
            # Zero is exact in any range. The spike that a Relu leaves there would outweigh all the rest.
            zero = self._bins_of(np.zeros(1))[0]
            beside = [at for at in (zero - 1, zero + 1) if 0 <= at < len(counts)]
            counts[zero] = min(counts[zero], counts[beside].max())
        below = np.append(0, counts.cumsum())
        step = max(1, (len(counts) - _LEVELS) // _CANDIDATES)
        start, end = 0, len(counts)
        tried = []
        while end - start >= _LEVELS:
            tried.append((_divergence(counts, start, end), start, end))
            # Give up whichever end saturates fewer values. Every range holds zero, so none goes past it.
            costs = (
                below[start + step] if edges[start + step] <= 0 else np.inf,
                below[-1] - below[end - step] if edges[end - step] >= 0 else np.inf,
            )
            if min(costs) == np.inf:
                break
            start, end = (start + step, end) if costs[0] < costs[1] else (start, end - step)
        _, start, end = min(tried, key=lambda each: each[0])
        return float(edges[start]), float(edges[end])


def _divergence(counts: Array, start: int, end: int) -> float:
    """Between the values saturated to these bins, and the values within them merged into the levels."""
    inside = counts[start:end]
    saturated = inside.copy()
    saturated[0] += counts[:start].sum()
    saturated[-1] += counts[end:].sum()
    occupied = saturated > 0
    if not inside.any():
        return np.inf
    levels = (np.arange(len(inside)) * _LEVELS // len(inside))[occupied]
    merged = np.bincount(levels, inside[occupied])[levels] / np.bincount(levels)[levels]
    wanted, found = saturated[occupied] / saturated.sum(), np.maximum(merged / merged.sum(), 1e-12)
    return float((wanted * np.log(wanted / found)).sum())
