"""Lookups in embedding tables."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, ElemKind
from glowcfg.engine.ir import SplitEmbeddingSparseType as RowType
from glowcfg.engine.reference.evaluation import semantics
from glowcfg.engine.reference.indexing import checked_indices
from glowcfg.engine.reference.quantization import real
from glowcfg.engine.reference.rowwise import dequantize_rows, row_values
from glowcfg.engine.symbolic import round_up
from glowcfg.errors import InputError

_BITS = {
    RowType.EST_FLOAT.value: 32,
    RowType.EST_FLOAT16.value: 16,
    RowType.EST_INT8.value: 8,
    RowType.EST_INT4.value: 4,
    RowType.EST_INT2.value: 2,
}
_BUFFERS = {
    ir.WeightsPlacement.HOST.value: 0,
    ir.WeightsPlacement.MANAGED.value: 1,
    ir.WeightsPlacement.MANAGED_CACHING.value: 1,
}


def offset_out_of_range(node: ir.Node, offset: int, previous: int, count: int) -> InputError:
    return InputError(
        f"{node.label}: offset {offset} is out of range; expected from {previous} to {count}, since offsets"
        f" never fall and there are {count} indices"
    )


def length_out_of_range(node: ir.Node, length: int, left: int) -> InputError:
    return InputError(
        f"{node.label}: length {length} is out of range; expected from 0 to {left}, the indices that are left"
    )


def _checked_offsets(node: ir.Node, offsets: Array, count: int) -> Array:
    offsets = offsets.astype(np.int64)
    previous = np.concatenate([[0], offsets])[:-1]
    is_wrong = (offsets < previous) | (offsets > count)
    if is_wrong.any():
        at = is_wrong.argmax()
        raise offset_out_of_range(node, int(offsets[at]), int(previous[at]), count)
    return offsets


def _offsets_of_lengths(node: ir.Node, lengths: Array, count: int) -> Array:
    offsets = np.concatenate([[0], lengths.clip(0, count).cumsum(dtype=np.int64)])
    left = count - offsets[:-1]
    is_wrong = (lengths < 0) | (lengths > left)
    if is_wrong.any():
        at = is_wrong.argmax()
        raise length_out_of_range(node, int(lengths[at]), int(left[at]))
    return offsets


def _pooled(
    rows_of: Callable[[Array], Array],
    indices: Array,
    edges: Array,
    weights: Array | None = None,
    *,
    mean: bool = False,
    in_fp16: bool = False,
) -> Array:
    """Bag `i` lies between `edges[i]` and `edges[i + 1]`. Its rows are added in order, as the kernels do."""
    used = slice(edges[0], edges[-1])
    rows = rows_of(indices[used])
    rows = rows.astype(np.promote_types(rows.dtype, np.float32), copy=False)
    column = (-1,) + (1,) * (rows.ndim - 1)
    if weights is not None:
        rows = rows * weights[used].astype(rows.dtype).reshape(column)
    starts, lengths = edges[:-1] - edges[0], np.diff(edges)
    sums = np.zeros((len(starts), *rows.shape[1:]), np.float16 if in_fp16 else rows.dtype)
    for position in range(lengths.max(initial=0)):
        bags = np.flatnonzero(lengths > position)
        sums[bags] = sums[bags] + rows[starts[bags] + position]
    return sums / np.maximum(lengths, 1).astype(rows.dtype).reshape(column) if mean else sums


@semantics.register
def _bags(node: ir.Bags, *operands: Array) -> Array:
    arrays = dict(zip(node.operand_fields, operands, strict=True))
    table, indices, bounds = arrays["data"], arrays["indices"], operands[-1]

    def rows_of(wanted: Array) -> Array:
        rows = table[checked_indices(node, wanted, len(table))]
        if isinstance(node, ir.RowwiseQuantizedSparseLengthsWeightedSum):
            scales, offsets = (arrays[name][wanted].astype(np.float32) for name in ("scales", "row_offsets"))
            return np.asarray((rows.T * scales + offsets).T)
        if isinstance(node, ir.RowwiseBags):
            return dequantize_rows(rows, node.data.type.kind)
        return real(rows, node.data.type)

    if isinstance(node, ir.OffsetBags):
        edges = _checked_offsets(node, bounds, len(indices))
        edges = edges if node.has_end_offset else np.append(edges, len(indices))
    else:
        edges = _offsets_of_lengths(node, bounds, len(indices))
    in_fp16 = isinstance(node, ir.RowwiseBags) and node.fp16_accumulation
    sums = _pooled(rows_of, indices, edges, arrays.get("weights"), mean=node.mean, in_fp16=in_fp16)
    return sums.astype(node.type.dtype, copy=False)


@semantics.register
def _embedding(node: ir.Embedding, table: Array, indices: Array) -> Array:
    rows = table.take(checked_indices(node, indices, len(table)), 0)
    if node.pad_index >= 0:
        rows[indices % len(table) == node.pad_index] = 0
    return rows


def _edges_by_table(node: ir.BatchedTables, offsets: Array, tables: int) -> list[Array]:
    edges = _checked_offsets(node, offsets, node.indices.dims[0])
    batch = (len(edges) - 1) // tables
    return [edges[table * batch : (table + 1) * batch + 1] for table in range(tables)]


def unary_tables(node: ir.BatchedUnaryEmbeddingsBags, table_offsets: Array) -> list[slice]:
    """Each table's rows."""
    bounds, rows = table_offsets.tolist(), node.data.dims[1]
    if bounds != sorted(bounds) or bounds[0] < 0 or bounds[-1] != rows:
        raise InputError(f"{node.label}: the table offsets {bounds} must rise from 0 to the {rows} rows")
    return [slice(*pair) for pair in pairwise(bounds)]


@semantics.register
def _unary_bags(
    node: ir.BatchedUnaryEmbeddingsBags, data: Array, table_offsets: Array, offsets: Array, indices: Array
) -> Array:
    def pool(rows: slice, edges: Array) -> Array:
        table = data.reshape(data.shape[:2]).T[rows]
        return _pooled(
            lambda wanted: real(table[checked_indices(node, wanted, len(table))], node.type), indices, edges
        ).T

    tables = unary_tables(node, table_offsets)
    sums = map(pool, tables, _edges_by_table(node, offsets, len(tables)))
    return np.stack(list(sums), -1).astype(node.type.dtype)


class SplitTable(NamedTuple):
    """Where one table of a table-batched node lies, in bytes."""

    buffer: int  # which of the node's `tables`
    start: int
    stride: int
    rows: int
    header: int  # the scale and offset before a row's values, or 0 in a floating-point table
    bits: int  # of a value
    columns: range  # of the result


def split_tables(node: ir.SplitTables, *descriptions: Array) -> list[SplitTable]:
    """From the placements, offsets, types and dim offsets. A table ends where its buffer's next starts."""
    placements, starts, types, bounds = (each.tolist() for each in descriptions)
    if bounds != sorted(set(bounds)) or (bounds[0], bounds[-1]) != (0, node.total_dims):
        raise InputError(f"{node.label}: the dim offsets {bounds} must rise from 0 to {node.total_dims}")
    buffers = [_BUFFERS.get(placement) for placement in placements]
    tables = []
    for index, (buffer, start, columns) in enumerate(zip(buffers, starts, pairwise(bounds), strict=True)):
        where = f"{node.label}: table {index}"
        if buffer is None:
            expected = "MANAGED (1), MANAGED_CACHING (2) or HOST (3)"
            raise InputError(f"{where} has the placement {placements[index]}; expected {expected}")
        if (bits := _BITS.get(types[index])) is None:
            raise InputError(f"{where} has the type {types[index]}; expected from 0 to {max(_BITS)}")
        size, width = node.tables[buffer].type.size, columns[1] - columns[0]
        if not 0 <= start <= size:
            raise InputError(f"{where} has the offset {start}; expected from 0 to {size}")
        if width * bits % 8:
            raise InputError(f"{where} has rows of {width} {bits}-bit values; expected whole bytes")
        scale_and_offset = 8 if node.fp32_headers else 4
        header = scale_and_offset if bits <= 8 else 0
        length = header + width * bits // 8
        stride = round_up(length, node.row_alignment)
        later = (at for at, other in zip(starts, buffers, strict=True) if other == buffer and at > start)
        rows = (min([size, *later]) - start + stride - length) // stride
        tables.append(SplitTable(buffer, start, stride, rows, header, bits, range(*columns)))
    return tables


@semantics.register
def _split_bags(node: ir.SplitTables, *operands: Array) -> Array:
    tables, (indices, offsets, *weights) = split_tables(node, *operands[2:6]), operands[6:]

    def pool(table: SplitTable, edges: Array) -> Array:
        def rows_of(wanted: Array) -> Array:
            wanted = checked_indices(node, wanted, table.rows).astype(np.int64) % max(table.rows, 1)
            length = table.header + len(table.columns) * table.bits // 8
            addresses = table.start + wanted[:, None] * table.stride + np.arange(length)
            rows: Array = operands[table.buffer].reshape(-1)[addresses]
            if not table.header:
                return rows.view(f"float{table.bits}")
            pair_kind = ElemKind.FLOAT if node.fp32_headers else ElemKind.FLOAT16
            return row_values(rows[:, table.header :], rows[:, : table.header], table.bits, pair_kind)

        return _pooled(
            rows_of, indices, edges, *weights, mean=node.pooling is ir.SplitEmbeddingPoolingMode.EP_MEAN
        )

    sums = map(pool, tables, _edges_by_table(node, offsets, len(tables)))
    return np.hstack(list(sums)).astype(node.type.dtype)
