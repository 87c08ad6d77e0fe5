"""Embedding lookups. Every kind of bag is one or more calls of one kernel."""

from typing import Any

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.cpu.builder import Builder, emit, filled
from glowcfg.engine.backends.cpu.steps.elementwise import converted, stored_as
from glowcfg.engine.backends.cpu.steps.indexing import gathered
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.ir import Array, ElemKind
from glowcfg.engine.reference.embeddings import split_tables, unary_tables

Table = dict[str, Any]  # the fields of a `gc_bags` that describe the rows

_FLOATS = (ElemKind.FLOAT, ElemKind.FLOAT16, ElemKind.BFLOAT16)


class _BagOperands:
    """The indices, weights and checked edges of a node's bags."""

    def __init__(
        self, plan: Builder, indices: View, bounds: View, weights: View | None, are_lengths: bool
    ) -> None:
        self._plan = plan
        self._indices = converted(plan, indices, ElemKind.INT64)
        self._weights = weights and converted(plan, weights, ElemKind.FLOAT)
        self._edges = View.fresh(ElemKind.INT64.dtype, (bounds.size + 1,))
        plan.call(
            "bag_edges",
            1,
            bounds.size,
            bounds=converted(plan, bounds, ElemKind.INT64),
            edges=self._edges,
            count=bounds.size,
            index_count=indices.size,
            are_lengths=are_lengths,
        )

    def sum_into(self, output: View, table: Table, first_bag: int = 0, **options: bool) -> None:
        """Fills [bags, width], whose rows are contiguous."""
        bags, width = output.dims
        self._plan.call(
            "bags",
            bags,
            4 * width * (1 + self._indices.size // self._edges.size),  # rows come from main memory
            indices=self._indices,
            edges=self._edges.sliced([first_bag], [bags + 1]),
            weights=self._weights,
            output=output,
            width=width,
            index_count=self._indices.size,
            output_stride=output.strides[0],
            **table,
            **options,
        )


def _float_rows(plan: Builder, rows: View) -> Table:
    rows = plan.dense(rows) if rows.dtype == np.float16 else converted(plan, rows, ElemKind.FLOAT)
    size = rows.dtype.itemsize
    return {
        "table": rows,
        "rows": rows.dims[0],
        "row_bytes": rows.size // rows.dims[0] * size,
        "bits": 8 * size,
    }


def _byte_rows(values: View, bits: int, parameters: View | None = None) -> Table:
    """From [rows, bytes], and the [rows, bytes] that hold a scale and then an offset for each."""
    rows, row_bytes = values.dims[0], values.strides[0]
    table: Table = {"table": values, "rows": rows, "row_bytes": row_bytes, "bits": bits}
    if parameters:
        size = parameters.dims[1] // 2
        scales, offsets = (parameters.sliced((0, start), (rows, size)) for start in (0, size))
        table |= {
            "scales": scales,
            "offsets": offsets,
            "parameter_bytes": row_bytes,
            "half_parameters": size == 2,
        }
    return table


def _table_of(node: ir.Bags, plan: Builder, views: dict[str, View]) -> Table:
    data = views["data"]
    if not isinstance(node, ir.RowwiseBags):
        return _float_rows(plan, data)
    data = plan.dense(data.grouped([0], range(1, len(data.axes))))
    if isinstance(node, ir.RowwiseQuantizedSparseLengthsWeightedSum):
        scales, offsets = (converted(plan, views[name], ElemKind.FLOAT) for name in ("scales", "row_offsets"))
        return _byte_rows(data, 8) | {"scales": scales, "offsets": offsets, "parameter_bytes": 4}
    bits, pair = ir.FUSED_ROWS[node.data.type.kind]
    rows, trailer = data.dims[0], 2 * pair.dtype.itemsize
    length = data.dims[1] - trailer
    return _byte_rows(data.sliced((0, 0), (rows, length)), bits, data.sliced((0, length), (rows, trailer)))


def _has_rare_floats(node: ir.Node) -> bool:
    return any(each.type.kind.is_float and each.type.kind not in _FLOATS for each in node.operands)


@emit.register
def _bags(node: ir.Bags, plan: Builder, *operands: View) -> View | None:
    if _has_rare_floats(node) or not node.data.type.size:
        return None
    views = dict(zip(node.operand_fields, operands, strict=True))
    weights = views["weights"] if node.index_weights else None
    lookup = _BagOperands(plan, views["indices"], operands[-1], weights, not isinstance(node, ir.OffsetBags))
    sums = plan.place_for(node.type.with_kind(ElemKind.FLOAT))
    half_sums = isinstance(node, ir.RowwiseBags) and node.fp16_accumulation
    output = sums.grouped([0], range(1, node.type.rank))
    lookup.sum_into(output, _table_of(node, plan, views), mean=node.mean, half_sums=half_sums)
    return stored_as(plan, sums, node.type)


@emit.register
def _embedding(node: ir.Embedding, plan: Builder, table: View, indices: View) -> View:
    copy = View.fresh(table.dtype, table.dims)

    def clear_padding(plan: Builder) -> None:
        row = plan.copy(table, copy).sliced((node.pad_index, 0), (1, table.dims[1]))
        plan.copy(filled(node.type.with_dims(*row.dims), 0), row)

    rows = (
        table if node.pad_index < 0 else plan.derive(table, f"without {node.pad_index}", copy, clear_padding)
    )
    return gathered(plan, rows, indices, View.fresh(table.dtype, node.dims))


def _descriptions(*nodes: ir.Node) -> list[Array] | None:
    """The values of the operands that lay out the tables, which must be known now to be checked now."""
    known = all(isinstance(each, ir.Constant | ir.Splat) for each in nodes)
    return [reference.evaluate(each) for each in nodes] if known else None


@emit.register
def _unary_bags(
    node: ir.BatchedUnaryEmbeddingsBags, plan: Builder, data: View, _: View, offsets: View, indices: View
) -> View | None:
    if _has_rare_floats(node) or not (descriptions := _descriptions(node.table_offsets)):
        return None
    tables = unary_tables(node, *descriptions)
    if any(rows.start == rows.stop for rows in tables):
        return None
    tasks, batch, count = node.dims
    by_row = plan.strided(plan.reshaped(data, data.dims[:2]).transposed((1, 0)))
    lookup = _BagOperands(plan, indices, offsets, None, are_lengths=False)
    sums = View.fresh(ElemKind.FLOAT.dtype, (count * batch, tasks))
    for index, rows in enumerate(tables):
        table = _float_rows(plan, by_row.sliced((rows.start, 0), (rows.stop - rows.start, tasks)))
        lookup.sum_into(sums.sliced((index * batch, 0), (batch, tasks)), table, index * batch)
    return stored_as(plan, plan.reshaped(sums, (count, batch, tasks)).transposed((2, 1, 0)), node.type)


@emit.register
def _split_bags(node: ir.SplitTables, plan: Builder, *operands: View) -> View | None:
    if _has_rare_floats(node) or not (descriptions := _descriptions(*node.operands[2:6])):
        return None
    buffers, (indices, offsets, *weights) = operands[:2], operands[6:]
    lookup = _BagOperands(plan, indices, offsets, next(iter(weights), None), are_lengths=False)
    sums, batch = View.fresh(ElemKind.FLOAT.dtype, node.dims), node.dims[0]
    for index, each in enumerate(split_tables(node, *descriptions)):
        width, buffer = len(each.columns), plan.dense(buffers[each.buffer])
        header = buffer.with_axes([(each.rows, each.stride)], [(each.header, 1)], shift=each.start)
        values = header.with_axes(header.axes[0], [(width * each.bits // 8, 1)], shift=each.header)
        table = _byte_rows(values, each.bits, header if each.header else None)
        output = sums.sliced((0, each.columns.start), (batch, width))
        lookup.sum_into(
            output, table, index * batch, mean=node.pooling is ir.SplitEmbeddingPoolingMode.EP_MEAN
        )
    return stored_as(plan, sums, node.type)
