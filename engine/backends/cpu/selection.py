"""NonMaxSuppression, NonZero and Unique in C. None is a step of a plan, since values decide its size."""

import numpy as np

from glowcfg.engine.backends.native import ffi, lib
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


def find_non_zero(x: Array) -> Array:
    """The coordinates of the elements that are not 0, as [rank, count]. A scalar counts as a vector."""
    flags = np.array(x != 0, order="C", ndmin=1)
    coordinates = np.empty((flags.ndim, np.count_nonzero(flags)), np.int64)
    room = ffi.from_buffer("int64_t[]", coordinates)
    lib.gc_find(ffi.from_buffer("bool[]", flags), flags.shape, *coordinates.shape, room)
    return coordinates


def group_equals(x: Array) -> tuple[Array, Array]:
    """Of a vector: where each distinct value first appears, in that order, and which each element is."""
    if x.dtype.kind == "f":  # so that equal values have equal bits
        x = np.where(np.isnan(x), np.nan, x + 0)
    keys = x.view(f"u{x.itemsize}").astype(np.uint64)
    bits = (2 * len(keys) + 1).bit_length()
    table = np.zeros(2**bits, np.int64)
    firsts, groups = np.empty_like(keys, np.int64), np.empty_like(keys, np.int64)
    arrays = {"table": table, "firsts": firsts, "groups": groups}
    rooms = {name: ffi.from_buffer("int64_t[]", array) for name, array in arrays.items()}
    given = {"keys": ffi.from_buffer("uint64_t[]", keys), "count": len(keys), "table_bits": bits}
    return firsts[: lib.gc_group(ffi.new("gc_grouping *", rooms | given))], groups
