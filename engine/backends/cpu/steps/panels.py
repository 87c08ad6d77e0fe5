"""The right factor of a product, laid out as the kernels read it."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from glowcfg.engine.backends.cpu.builder import Builder
from glowcfg.engine.backends.cpu.views import Axis, View, WeightBuffer, length, offsets
from glowcfg.engine.ir import Array
from glowcfg.engine.memory import aligned_bytes
from glowcfg.engine.symbolic import ceil_div, round_up, same, smaller, varies

_LEAST_SHORTENED = 2**16  # weights; fewer stay in the cache anyway
_FIRST_LOOK = 256  # weights, which tell most matrices from those that can be short


def packed_in_panels(plan: Builder, b: View, *, is_short: bool = False) -> View:
    source = plan.dense(b) if len(b.axes[2]) > 1 else b
    (batches, k, n), tile = b.dims, plan.processor.tile
    words = round_up(n, tile.lanes)
    packed = View.fresh(b.dtype, (batches, k, words // 2 if is_short else words))

    def pack(plan: Builder) -> None:
        plan.call(
            "pack",
            batches * ceil_div(n, tile.columns),
            k * smaller(n, tile.columns),
            source=source,
            packed=packed,
            k=k,
            n=n,
            column_stride=source.strides[2],
            batches=offsets(source.axes[0]),
            rows=None if same(source.axes[1], ((k, 1),)) else offsets(source.axes[1]),
            is_short=is_short,
        )

    unpack = partial(_unpacked, source.axes, tile.columns, tile.lanes if is_short else 0)
    return plan.derive(source, "packed short" if is_short else "packed", packed, pack, unpack)


def packed_short(plan: Builder, b: View) -> View | None:
    """Float32 weights in half the memory, if the lower 16 bits of each are 0.

    That is so for a model that was trained in bfloat16. A decoder's speed is that of reading its weights.
    """
    source, (_, k, n), processor = b.buffer, b.dims, plan.processor
    if not isinstance(source, WeightBuffer) or b.dtype != np.float32 or varies(b.axes, b.offset) or b.repeats:
        return None
    has_lines = b.is_strided and 1 in b.strides[1:]
    if not has_lines or k * n < _LEAST_SHORTENED or ceil_div(n, processor.tile.lanes) % 2:
        return None
    full, short = (packed_in_panels(plan, b, is_short=each) for each in (False, True))
    full_buffer, short_buffer = full.buffer, short.buffer
    assert isinstance(full_buffer, WeightBuffer) and isinstance(short_buffer, WeightBuffer)

    def load() -> Array:
        # Held, so that packing need not load them again.
        values = processor.contents(source.key, source.load)
        smallest = short_buffer if _are_short(values) else full_buffer
        return processor.contents(smallest.key, smallest.load)

    # Later plans find the answer under this key, without reading the weights.
    chosen = plan.contents(WeightBuffer(0, key=("smallest", full_buffer.key), load=load))
    return short if chosen.nbytes == short_buffer.nbytes else None


def _are_short(values: Array) -> bool:
    words = values.reshape(-1).view(np.uint32)
    return not any(np.bitwise_or.reduce(part) & 0xFFFF for part in (words[:_FIRST_LOOK], words))


def _unpacked(axes: Sequence[Axis], columns: int, short_lanes: int, packed: Array) -> Array:
    """The buffer from which the panels were made, by a view with these axes."""
    (batches, k, n), (*outer, across) = map(length, axes), axes
    counts, strides = zip(*(run for axis in (*outer, across or ((1, 0),)) for run in axis), strict=True)
    matrices = packed.view(np.uint32)
    if short_lanes:
        pairs = matrices.reshape(-1, short_lanes)
        matrices = np.concatenate([pairs << 16, pairs & 0xFFFF0000], 1)
    words = aligned_bytes(batches * k * n * matrices.itemsize).view(np.uint32)
    source = as_strided(words, counts, [stride * words.itemsize for stride in strides])
    for first in range(0, n, columns):
        panel = matrices.reshape(batches, -1)[:, first * k : (first + columns) * k].reshape(*counts[:-1], -1)
        source[..., first : first + columns] = panel[..., : n - first]
    return words
