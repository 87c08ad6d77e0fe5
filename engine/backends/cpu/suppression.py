"""Non-maximum suppression, in C. It is no step of a plan, since the size of its result depends on values."""

import numpy as np

from glowcfg.engine.backends.cpu.native import ffi, lib
from glowcfg.engine.ir import Array


def suppress_overlaps(
    lows: Array, highs: Array, scores: Array, limit: int, overlap: float, threshold: float
) -> Array:
    """From the corners as [images, boxes, 2], and scores as [images, classes, boxes]: rows of those three."""
    images, classes, count = scores.shape
    if not lows.shape == highs.shape == (images, count, 2):
        raise ValueError("each score needs a box")
    most = min(max(limit, 0), count)
    chosen, ranking = np.empty((images * classes * most, 3), np.int64), np.empty(count, np.int64)
    floats = {
        name: ffi.from_buffer("float[]", np.require(array, np.float32, ["C", "ALIGNED"]))
        for name, array in (("lows", lows), ("highs", highs), ("scores", scores))
    }
    rooms = {"ranking": ffi.from_buffer("int64_t[]", ranking), "chosen": ffi.from_buffer("int64_t[]", chosen)}
    sizes = {"images": images, "classes": classes, "boxes": count, "most": most}
    job = ffi.new("gc_suppression *", floats | rooms | sizes | {"overlap": overlap, "threshold": threshold})
    return chosen[: lib.gc_suppress(job)].copy()
