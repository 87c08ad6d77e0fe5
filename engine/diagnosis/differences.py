"""How far one tensor is from what it should be."""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from glowcfg.engine.ir import Array

_BLOCK = 1 << 16  # elements that are widened at a time


class Difference(NamedTuple):
    """A NaN or an infinity that only one side has makes every figure infinite."""

    absolute: float  # the largest difference
    relative: float  # that, over the largest expected magnitude; for integers, the share that differ
    cosine: float  # 1 less the cosine similarity
    not_finite: int = 0  # how many such values there are


def difference(found: Array, expected: Array) -> Difference:
    """The arrays have one shape. Positions where both have NaN, or the same infinity, agree."""
    found, expected = found.reshape(-1), expected.reshape(-1)
    largest_gap = largest = 0.0
    not_finite = unequal = 0
    sums = np.zeros(3, np.longdouble)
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
            sums += (a * b).sum(), (a * a).sum(), (b * b).sum()
        if not_finite:
            return Difference(inf, inf, inf, not_finite)
        similarity = np.nan_to_num(sums[0] / (sqrt(sums[1]) * sqrt(sums[2])))
    cosine = max(0.0, 1 - float(similarity)) if largest_gap else 0.0
    if found.dtype.kind in "biu":
        return Difference(max(float(largest_gap), float(unequal > 0)), unequal / (found.size or 1), cosine)
    relative = largest_gap / largest if largest else inf if largest_gap else 0
    return Difference(float(largest_gap), float(relative), cosine)


class Tolerance(NamedTuple):
    """A tensor passes if it is within either bound."""

    relative: float
    absolute: float = 0.0

    def excess(self, found: Difference) -> float:
        """How many times the allowed error it has: up to 1 is a pass."""
        pairs = (found.relative, self.relative), (found.absolute, self.absolute)
        return min(error / bound if bound else inf if error else 0 for error, bound in pairs)
