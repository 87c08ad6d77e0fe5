"""The cosine similarity of a tensor's rows with what they should be."""

import numpy as np

from glowcfg.engine.ir import Array

_BLOCK = 1 << 16  # elements that are widened at a time


def lowest_similarity(found: Array, expected: Array) -> float | None:
    """Of any row along the last axis: 1 if all point the right way, and 0 for zeros in place of values.

    It is None for integers and for rows of one value, which have no direction to speak of. Positions that
    are not finite are left out.
    """
    width = expected.shape[-1] if expected.ndim else 1
    if width < 2 or expected.dtype.kind in "biu":
        return None
    found, expected = found.reshape(-1, width), expected.reshape(-1, width)
    lowest, height = 1.0, max(1, _BLOCK // width)
    for start in range(0, len(found), height):
        ours, theirs = (each[start : start + height].astype(np.float64) for each in (found, expected))
        finite = np.isfinite(ours) & np.isfinite(theirs)
        ours, theirs = _directions(np.where(finite, ours, 0)), _directions(np.where(finite, theirs, 0))
        similarities = np.where((ours == theirs).all(1), 1, (ours * theirs).sum(1))
        lowest = min(lowest, float(similarities.min()))
    return max(lowest, -1.0)


def _directions(rows: Array) -> Array:
    """Each row at length 1, or all zeros. It is scaled down first, so that no square overflows."""
    peaks = np.abs(rows).max(1, keepdims=True)
    rows = rows / np.where(peaks > 0, peaks, 1)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1))
