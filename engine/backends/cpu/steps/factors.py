"""The one way to the kernels for products: every matrix product and convolution becomes three views."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from glowcfg.engine.backends.cpu.builder import Builder, literal
from glowcfg.engine.backends.cpu.instructions import Instruction
from glowcfg.engine.backends.cpu.steps.panels import packed_in_panels
from glowcfg.engine.backends.cpu.views import View, offsets
from glowcfg.engine.symbolic import ceil_div, per_size, round_up, varies

WORD = np.dtype(np.uint32)

_PANEL_WORDS = 32 * 1024  # in one block of the depth, which then stays in the second-level cache
_BLOCK_WORDS = 64 * 1024  # of the left factor's rows, which stay there beside it
_FEW_ROWS_PER_COLUMN = 4  # of a tile; with fewer, a second pass over the weights costs more than it saves
_UNITS_PER_THREAD = 4  # for which even the rows are cut, though each block of them reads the weights again
_FINE_UNITS_PER_THREAD = 32  # a thread that finishes first waits for half a unit, on average
_ROW_PANELS = 6  # a lone row reads up to this many at once
_ROWS, _COLUMNS = range(2)
_COST_OF_SHARING = 4  # moving a value to another core, beside that of reading a weight on both
_PRODUCTS_PER_ELEMENT = 16  # take about as long as an element of any other kernel


class Factors(NamedTuple):
    """`c` [batch, m, n] is `a` [batch, m, k] times `b` [batch, k, n]. Each row of `c` is contiguous."""

    a: View
    b: View
    c: View

    @classmethod
    def of_matrices(cls, plan: Builder, lhs: View, rhs: View, result: View) -> "Factors":
        a, b, c = (view if len(view.axes) == 3 else view.grouped([], [0], [1]) for view in (lhs, rhs, result))
        return cls(a if a.strides[2] in (0, 1) else plan.dense(a), b, c)


class KernelCall(NamedTuple):
    units: int
    unit_work: int
    operations: int
    gemm: dict[str, Any]  # a `gc_gemm`, without its epilogue


def describe(
    plan: Builder, factors: Factors, *, in_blocks: bool = True, packed: View | None = None
) -> KernelCall:
    """Cuts the product into units, and packs the right factor unless it is `packed` already.

    Only floats can be summed `in_blocks`.
    """
    a, b, c = factors
    (batches, m, k), n = a.dims, c.dims[2]
    depth, taps = (a.axes[2][-1][0], a.axes[2][:-1]) if a.strides[2] == 1 else (1, a.axes[2])
    tile, columns_first = plan.processor.tile, _goes_by_columns(m, n, k, depth)
    product = tile.rows, tile.columns, plan.processor.threads, batches, m, n, k, columns_first
    rows, columns = _block(_ROWS, *product), _block(_COLUMNS, *product)
    gemm = {
        "a": a,
        "b": packed or packed_in_panels(plan, b),
        "c": c,
        "m": m,
        "n": n,
        "taps": k // depth,
        "depth": depth,
        "a_batches": offsets(a.axes[0]),
        "a_rows": offsets(a.axes[1]),
        "a_taps": offsets(taps),
        "c_batches": offsets(c.axes[0]),
        "c_rows": offsets(c.axes[1]),
        "block_rows": rows,
        "block_columns": columns,
        "block_depth": _block_depth(k, tile.columns) if in_blocks else k,
        "columns_first": columns_first,
    }
    units = batches * ceil_div(m, rows) * ceil_div(n, columns)
    return KernelCall(
        units, ceil_div(rows * columns * k, _PRODUCTS_PER_ELEMENT), 2 * batches * m * n * k, gemm
    )


@per_size
def _goes_by_columns(m: int, n: int, k: int, depth: int) -> int:
    """Threads that split the rows keep their own from step to step, but each reads all of the weights."""
    return int(n * k > _COST_OF_SHARING * m * (depth + n))


@per_size
def _block_depth(k: int, tile_columns: int) -> int:
    return ceil_div(k, ceil_div(k, _PANEL_WORDS // tile_columns))


@per_size
def _block(
    side: int,
    tile_rows: int,
    tile_columns: int,
    threads: int,
    batches: int,
    m: int,
    n: int,
    k: int,
    columns_first: int,
) -> int:
    """The rows or columns of one unit: what the cache holds, cut further until each thread has several."""
    down = ceil_div(m, max(_BLOCK_WORDS // min(k, 2 * (_PANEL_WORDS // tile_columns)), 8 * tile_rows))
    if m <= _FEW_ROWS_PER_COLUMN * tile_columns:
        down = 1
    if not columns_first and batches == 1:
        down = round_up(down, threads)
    wanted = threads * _UNITS_PER_THREAD if threads > 1 else 1
    panels = ceil_div(n, tile_columns)
    across = min(panels, ceil_div(wanted, batches * down))
    if m == 1 and side == _COLUMNS and panels >= threads * _ROW_PANELS:
        return round_up(panels // across, _ROW_PANELS) * tile_columns
    if batches * down * across < wanted:
        down = max(down, min(ceil_div(wanted, batches * across), m // (4 * tile_rows)))
    if side == _ROWS:
        return round_up(ceil_div(m, down), tile_rows)
    if threads > 1:
        across = min(panels, ceil_div(threads * _FINE_UNITS_PER_THREAD, batches * down))
    return panels // across * tile_columns


def as_words(
    plan: Builder, view: View, program: Sequence[Instruction], dtype: np.dtype[Any], groups: int
) -> View:
    """Narrows each element with `program`, and joins those of the last axis into words.

    That axis is `groups` runs, and each is padded with zeros to a whole number of words.
    """
    *outer, total = view.dims
    depth, per_word = total // groups, WORD.itemsize // dtype.itemsize
    words = ceil_div(depth, per_word)
    source = plan.reshaped(view, (*outer, groups, depth))
    target = View.fresh(dtype, (*outer, groups, words * per_word))

    def fill(plan: Builder) -> None:
        corner = [0] * (len(outer) + 1)
        # If the depth varies, the whole last word is cleared, so that one plan serves every remainder.
        first = (words - 1) * per_word if varies(depth) else depth
        spare = target.sliced([*corner, first], [*outer, groups, words * per_word - first])
        plan.copy(literal(0, dtype).broadcast(spare.dims), spare)
        plan.map(program, [source], target.sliced([*corner, 0], source.dims))

    buffer = plan.derive(source, f"words of {program}", target, fill).buffer
    return View.whole(buffer, WORD, (*outer, groups * words))


def flipped(matrices: View) -> View:
    """The last two axes, exchanged."""
    return replace(matrices, axes=(*matrices.axes[:-2], matrices.axes[-1], matrices.axes[-2]))
