"""Embedding lookups in standard operators."""

import numpy as np
from onnx import numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.onnx.export.standard import OnnxWriter, emit, no_standard_form
from glowcfg.engine.reference.rowwise import dequantize_rows


def _filled(out: OnnxWriter, dims: ir.Dims, value: int, kind: ElemKind) -> str:
    fill = numpy_helper.from_array(np.array([value], kind.dtype))
    return out.op("ConstantOfShape", out.constant(dims), value=fill)


def _between(out: OnnxWriter, x: str, start: int, end: int) -> str:
    return out.op("Slice", x, out.constant([start]), out.constant([end]))


def _edges(node: ir.Bags, out: OnnxWriter, bounds: str) -> str:
    """Where each bag starts, and the last one ends."""
    bounds = out.cast(bounds, ElemKind.INT64)
    if not isinstance(node, ir.OffsetBags):
        return out.op("Concat", out.constant([0]), out.op("CumSum", bounds, out.constant(0)), axis=0)
    return (
        bounds if node.has_end_offset else out.op("Concat", bounds, out.constant(node.indices.dims), axis=0)
    )


@emit.register
def _bags(node: ir.Bags, out: OnnxWriter, *operands: str) -> str:
    """Each row is added to its bag's place. Those in no bag go to a spare place at either end."""
    named = dict(zip(node.operand_fields, operands, strict=True))
    (count,), bags = node.indices.dims, node.bag_count
    kind = ElemKind.FLOAT64 if node.type.kind is ElemKind.FLOAT64 else ElemKind.FLOAT

    def by_row(values: str, rows: int) -> str:
        return out.reshape(out.cast(values, kind), rows, *[1] * (node.type.rank - 1))

    edges = _edges(node, out, operands[-1])
    blank, ones = _filled(out, (count + 1,), 0, ElemKind.INT64), _filled(out, (bags + 1,), 1, ElemKind.INT64)
    marks = out.op("ScatterElements", blank, edges, ones, reduction="add")
    places = _between(out, out.op("CumSum", marks, out.constant(0)), 0, count)
    is_used = out.op(
        "And", out.op("Greater", places, out.constant(0)), out.op("Less", places, out.constant(bags + 1))
    )
    indices = out.op("Where", is_used, out.cast(named["indices"], ElemKind.INT64), out.constant(0))
    rows = out.cast(out.op("Gather", _table(node, out, named["data"]), indices), kind)
    if "scales" in named:
        scales, offsets = (
            by_row(out.op("Gather", named[each], indices), count) for each in ("scales", "row_offsets")
        )
        rows = out.op("Add", out.op("Mul", rows, scales), offsets)
    if node.index_weights:
        rows = out.op("Mul", rows, by_row(named["weights"], count))
    zeros = _filled(out, (bags + 2, *node.dims[1:]), 0, kind)
    sums = _between(
        out, out.op("ScatterND", zeros, out.reshape(places, count, 1), rows, reduction="add"), 1, -1
    )
    if node.mean:
        lengths = out.op("Sub", _between(out, edges, 1, bags + 1), _between(out, edges, 0, bags))
        sums = out.op("Div", sums, by_row(out.op("Max", lengths, out.constant(1)), bags))
    return out.cast(sums, node.type.kind)


def _table(node: ir.Bags, out: OnnxWriter, data: str) -> str:
    if isinstance(node, ir.RowwiseBags) and node.fp16_accumulation:
        raise no_standard_form(node)
    if node.data.type.kind not in ir.FUSED_ROWS:
        return data
    if not isinstance(node.data, ir.Constant):
        raise no_standard_form(node)
    return out.constant(dequantize_rows(node.data.array, node.data.type.kind), None)


@emit.register
def _embedding(node: ir.Embedding, out: OnnxWriter, table: str, indices: str) -> str:
    rows = out.op("Gather", table, indices)
    if node.pad_index < 0:
        return rows
    is_padding = out.constant(np.arange(node.data.dims[0])[:, None] == node.pad_index, None)
    return out.op("Where", out.op("Gather", is_padding, indices), out.constant(0, node.type.dtype), rows)
