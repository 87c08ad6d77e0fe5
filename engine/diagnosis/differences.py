"""How far one tensor is from what it should be."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from glowcfg.engine.diagnosis.similarity import lowest_similarity
from glowcfg.engine.ir import Array

_BLOCK = 1 << 16  # elements that are widened at a time
_DWARFING = 32  # an expected value this many times an element's own scale is no measure for that element
_QUARTILES = 8  # normal data seldom reaches this many times the lower quartile of its magnitudes


class Difference(NamedTuple):
    """A NaN or an infinity that only one side has makes both errors infinite, and the similarity 0."""

    absolute: float  # the largest difference
    relative: float  # the largest over its element's scale; for integers, the share that differ
    cosine_similarity: float | None  # the lowest of any row; None for integers, and for rows of one value
    not_finite: int = 0  # how many such values there are


def difference(found: Array, expected: Array) -> Difference:
    """The arrays have one shape. Positions where both have NaN, or the same infinity, agree."""
    similarity = lowest_similarity(found, expected)
    shape, found, expected = expected.shape, found.reshape(-1), expected.reshape(-1)
    largest_gap = largest = 0.0
    not_finite = unequal = 0
    with np.errstate(all="ignore"):
        for start in range(0, found.size, _BLOCK):
            ours, theirs = found[start : start + _BLOCK], expected[start : start + _BLOCK]
            a, b = ours.astype(np.float64), theirs.astype(np.float64)
            unequal += int(np.count_nonzero(ours != theirs))
            if not (finite := np.isfinite(a) & np.isfinite(b)).all():
                not_finite += int(np.count_nonzero(~(finite | (a == b) | (np.isnan(a) & np.isnan(b)))))
                a, b = a[finite], b[finite]
            largest_gap = max(largest_gap, np.abs(a - b).max(initial=0))
            largest = max(largest, np.abs(b).max(initial=0))
        if not_finite:
            return Difference(inf, inf, None if similarity is None else 0.0, not_finite)
    if found.dtype.kind in "biu":
        return Difference(max(float(largest_gap), float(unequal > 0)), unequal / (found.size or 1), None)
    relative = _ratio(largest_gap, largest)
    if largest_gap and largest > _DWARFING:
        relative = max(
            relative, _among_dwarfed(found, expected, _own_scales(expected.reshape(shape)), largest)
        )
    return Difference(float(largest_gap), float(relative), similarity)


def worst_of(batches: Sequence[Difference]) -> Difference:
    """The batch with the largest absolute error need not have the largest relative one."""
    absolute, relative, similarities, not_finite = zip(*batches, strict=True)
    lowest = min((each for each in similarities if each is not None), default=None)
    return Difference(max(absolute), max(relative), lowest, sum(not_finite))


def _among_dwarfed(found: Array, expected: Array, scales: Array, largest: float) -> float:
    """The largest relative error of those elements whose errors the tensor's largest value would hide."""
    worst = 0.0
    for start in range(0, found.size, _BLOCK):
        ours, theirs, scale = (
            each[start : start + _BLOCK].astype(np.float64) for each in (found, expected, scales)
        )
        dwarfed = (scale < largest / _DWARFING) & np.isfinite(theirs)
        worst = max(worst, (np.abs(ours[dwarfed] - theirs[dwarfed]) / scale[dwarfed]).max(initial=0))
    return worst


def _own_scales(expected: Array) -> Array:
    """For each element in turn: its own magnitude, or what is usual around it if that is more.

    A sum may come out small by chance, and still has the rounding error of its neighbours. Those are the
    elements in line with it along each axis, and the tensor as a whole. No scale is below 1, since
    probabilities and the like are not meant to be right relative to themselves.
    """
    sizes = np.abs(expected, dtype=np.promote_types(expected.dtype, np.float32))
    sizes = np.atleast_1d(np.where(np.isfinite(sizes), sizes, 0))
    with np.errstate(over="ignore"):
        scales = np.maximum(sizes, np.maximum(_usual(sizes.reshape(-1), 0), 1))
        for axis in range(sizes.ndim):
            np.maximum(scales, _usual(sizes, axis), out=scales)
    return np.ravel(scales)


def _usual(sizes: Array, axis: int) -> Array:
    """How large a line's ordinary values get. Equal ones count once, as a marker may fill most of it."""
    ordered = np.sort(sizes, axis)
    is_new = np.diff(ordered, axis=axis, prepend=ordered.take([0], axis)) > 0
    ranks = is_new.cumsum(axis, np.uint32)
    quartile = (ranks >= ranks.take([-1], axis) // 4).argmax(axis, keepdims=True)
    return np.asarray(np.take_along_axis(ordered, quartile, axis) * _QUARTILES)


class Tolerance(NamedTuple):
    """A tensor passes if it is within any one of the bounds."""

    relative: float
    absolute: float = 0.0
    min_cosine: float | None = None
    without_rows: float = 0.0  # a relative bound, for a tensor that has no cosine similarity

    def excess(self, found: Difference) -> float:
        """How many times the allowed error it has: up to 1 is a pass."""
        pairs = [(found.relative, self.relative), (found.absolute, self.absolute)]
        if found.cosine_similarity is None:
            pairs.append((found.relative, self.without_rows))
        elif self.min_cosine is not None and not found.not_finite:
            pairs.append((1 - found.cosine_similarity, 1 - self.min_cosine))
        return min(_ratio(error, bound) for error, bound in pairs)


def _ratio(error: float, scale: float) -> float:
    if not scale:
        return inf if error else 0
    return error / scale
