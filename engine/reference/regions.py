"""Pooling over regions of interest."""

from math import ceil, prod

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.evaluation import semantics
from glowcfg.engine.reference.indexing import checked_indices
from glowcfg.errors import InputError

_MAX_SAMPLES = 2**22  # in one box


@semantics.register
def _roi_align(node: ir.ROIAlign, images: Array, boxes: Array, batch_indices: Array) -> Array:
    result = np.zeros(node.dims, images.dtype)
    corners = boxes.reshape(-1, 2, 2)[..., ::-1] * node.spatial_scale - 0.5 * node.aligned
    for index, image in enumerate(checked_indices(node, batch_indices, len(images))):
        start, end = corners[index]
        steps = (end - start if node.aligned else np.maximum(end - start, 1)) / np.array(
            node.bins, start.dtype
        )
        counts = [node.sampling_ratio or ceil(step) for step in np.nan_to_num(steps)]
        if not np.isfinite(corners[index]).all() or prod(counts) * prod(node.bins) > _MAX_SAMPLES:
            raise InputError(
                f"{node.label}: the box {boxes[index].tolist()} is not finite, or is far too large"
            )
        if min(counts) < 1:
            continue
        axes = zip(start, steps, node.bins, counts, images.shape[1:3], strict=True)
        (rows, row_weights), (columns, column_weights) = (_taps(*axis) for axis in axes)
        weighted = (
            images[image][rows][:, :, columns] * np.multiply.outer(row_weights, column_weights)[..., None]
        )
        is_mean = node.mode is ir.PoolingMode.AVG
        result[index] = weighted.sum((1, 3)) / prod(counts) if is_mean else weighted.max((1, 3))
    return result


def _taps(start: float, step: float, bins: int, count: int, size: int) -> tuple[Array, Array]:
    """Along one axis, as [bins, 2 * count]: the pixels on either side of each sample, and their weights."""
    at = start + (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / count) * step
    near = (at >= -1) & (at <= size)
    past, before = np.modf(np.clip(at, 0, size - 1))
    pixels = np.hstack([before, np.minimum(before + 1, size - 1)]).astype(np.int64)
    return pixels, np.hstack([(1 - past) * near, past * near])
