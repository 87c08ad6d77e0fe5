"""Rows of bytes that carry their own scale and offset: a value is `scale * q + offset`."""

from collections.abc import Callable

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, ElemKind

_BLOCK_BYTES = 1 << 20  # tables are converted in blocks, so that temporaries stay small
_FLAT_RANGE = 1e-10


def unpack_steps(packed: Array, bits: int) -> Array:
    """The integers in rows of bytes. The first of a byte's values is in its lowest bits."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    steps: Array = (packed[..., None] >> shifts) & (2**bits - 1)
    return steps.reshape(len(packed), packed.shape[1] * len(shifts))


def row_values(packed: Array, pairs: Array, bits: int, pair_kind: ElemKind) -> Array:
    """float32 rows, from the bytes of their values and those of their scales and offsets."""
    scale, offset = np.ascontiguousarray(pairs).view(pair_kind.dtype).astype(np.float32).T
    return np.asarray(unpack_steps(packed, bits) * scale[:, None] + offset[:, None])


def dequantize_rows(rows: Array, kind: ElemKind) -> Array:
    bits, pair_kind = ir.FUSED_ROWS[kind]
    end = -2 * pair_kind.dtype.itemsize
    return row_values(rows[:, :end], rows[:, end:], bits, pair_kind)


def quantize_rows(table: Array, kind: ElemKind) -> Array:
    """A matrix as a fused table. Each row's range is spread over all the steps."""
    bits, pair_kind = ir.FUSED_ROWS[kind]
    top = 2**bits - 1

    def convert(block: Array) -> tuple[Array, Array]:
        block = block.astype(np.float32, copy=False)
        low = block.min(1, keepdims=True)
        span = block.max(1, keepdims=True) - low
        scale = np.where(span < _FLAT_RANGE, 1, span / top)
        steps = np.clip((block - low) / scale + 0.5, 0, top).astype(np.uint8)
        packed = steps if bits == 8 else steps[:, 0::2] | steps[:, 1::2] << 4
        return packed, np.hstack([scale, low]).astype(pair_kind.dtype)

    return _in_blocks(table, ir.fused_type(kind, *table.shape), convert)


def convert_pairs(table: Array, source: ElemKind, target: ElemKind) -> Array:
    """A fused table with the same steps, and its scales and offsets in another floating-point kind."""
    old, new = ir.FUSED_ROWS[source][1].dtype, ir.FUSED_ROWS[target][1].dtype
    end = -2 * old.itemsize
    result = ir.fused_type(target, len(table), ir.fused_width(ir.Type(source, table.shape)))
    return _in_blocks(
        table, result, lambda block: (block[:, :end], block[:, end:].copy().view(old).astype(new))
    )


def _in_blocks(table: Array, result: ir.Type, convert: Callable[[Array], tuple[Array, Array]]) -> Array:
    fused = np.empty(result.dims, np.uint8)
    step = max(1, _BLOCK_BYTES // max(1, table[:1].nbytes))
    with np.errstate(all="ignore"):  # a scale that overflows is a result like any other
        for start in range(0, len(table), step):
            packed, pairs = convert(table[start : start + step])
            fused[start : start + step] = np.hstack([packed, np.ascontiguousarray(pairs).view(np.uint8)])
    return fused
