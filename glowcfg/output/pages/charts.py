"""The geometry of charts. The macros in `templates/charts.html` draw them."""

from collections.abc import Sequence
from math import ceil, floor, inf, isfinite, log10
from typing import NamedTuple

_WIDTH, _HEIGHT = 960, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 24, 28, 46
_TICKS = 5


class Bar(NamedTuple):
    label: str
    value: float
    text: str  # the value, as it is written beside the bar
    marked: bool = False


def bars(rows: Sequence[Bar], full: float = 0) -> list[tuple[Bar, float]]:
    """Each with its length, in percent of `full` or else of the longest."""
    full = full or max((row.value for row in rows), default=0) or 1
    return [(row, round(100 * min(row.value / full, 1), 2)) for row in rows]


class Point(NamedTuple):
    x: float
    y: float  # one that is not finite is drawn above the rest
    label: str
    marked: bool = False


class Axis:
    """Places values between two pixel positions, with round numbers at both ends."""

    def __init__(self, title: str, values: Sequence[float], start: int, end: int, log: bool = False) -> None:
        self.title, self.start, self.end, self._log = title, start, end, log
        shown = [self._scaled(each) for each in values if isfinite(self._scaled(each))] or [0]
        low, high = min(shown) if log else min(0, *shown), max(shown)
        rough = (high - low) / _TICKS or 1
        unit = 10 ** floor(log10(rough))
        step = ceil(rough) if log else next(unit * each for each in (1, 2, 5, 10) if unit * each >= rough)
        first = floor(low / step)
        self._ticks = [step * each for each in range(first, max(ceil(high / step), first + 1) + 1)]

    def _scaled(self, value: float) -> float:
        if not self._log:
            return value
        return log10(value) if value > 0 else -inf

    def _pixel(self, scaled: float) -> float:
        share = (scaled - self._ticks[0]) / (self._ticks[-1] - self._ticks[0])
        return round(self.start + (self.end - self.start) * min(max(share, 0), 1), 1)

    def place(self, value: float) -> float:
        return self._pixel(self._scaled(value)) if isfinite(value) else _TOP / 2

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self._pixel(each), f"{10.0**each if self._log else each:g}") for each in self._ticks]


class Scatter(NamedTuple):
    points: Sequence[Point]
    x: Axis
    y: Axis
    limit: float | None  # a level to draw a line at
    width: int = _WIDTH
    height: int = _HEIGHT

    @property
    def has_infinite(self) -> bool:
        return not all(isfinite(point.y) for point in self.points)


def scatter(
    points: Sequence[Point], x_title: str, y_title: str, log_y: bool = False, limit: float | None = None
) -> Scatter:
    levels = [point.y for point in points] + ([limit] if limit else [])
    x = Axis(x_title, [point.x for point in points], _LEFT, _WIDTH - _RIGHT)
    return Scatter(points, x, Axis(y_title, levels, _HEIGHT - _BOTTOM, _TOP + 6, log_y), limit)
