"""Embedding tables: quantizing them by row, and the flags that act on tables so quantized."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.journal import Journal
from glowcfg.engine.precision.rebuilder import serving, succeeding
from glowcfg.engine.reference.rowwise import convert_pairs, quantize_rows
from glowcfg.phrases import counted

_CONVERT_FUSED_SCALE_OFFSET_TO_FP16 = flag_key("fp16.convert_fused_scale_offset_to_fp16")
_FORCE_SLS_TO_FP16_ACCUM = flag_key("fp16.force_sls_to_fp16_accum")
_KEEP_FLOAT = flag_key("quantization.keep_float")
_QUANTIZATION_TABLES = flag_key("quantization.tables")

_NARROWER = {ElemKind.UINT8_FUSED: ElemKind.UINT8_FUSED_FP16}
_WIDER = {ElemKind.UINT8_FUSED_FP16: ElemKind.UINT8_FUSED, ElemKind.UINT4_FUSED_FP16: ElemKind.UINT4_FUSED}
_FUSED_KINDS: dict[type[Node], Callable[..., Node]] = {
    ir.SparseLengthsSum: ir.FusedRowwiseQuantizedSparseLengthsSum,
    ir.SparseLengthsWeightedSum: ir.FusedRowwiseQuantizedSparseLengthsWeightedSum,
    ir.EmbeddingBag: ir.EmbeddingBagByteRowwiseOffsets,
}
_WIDENING = flag_key("fp32.convert_fused_scale_offset_to_fp32")


def quantize_tables(
    function: ir.Function, config: GlowConfig, kept: Collection[Node], journal: Journal
) -> None:
    """Store each constant matrix that is only looked up in as a fused table."""
    packs, widens = config.quantization.tables == "int4", config.fp32.convert_fused_scale_offset_to_fp32
    kinds, before, after = [], 0, 0
    for table in function.of_kind(ir.Constant):
        lookups = list(function.users(table))
        if not lookups or not all(_looks_up(each, table) for each in lookups):
            continue
        if any(each in kept for each in lookups):
            journal.acted(_KEEP_FLOAT, "left tables unquantized")
            continue
        kind = ElemKind.UINT8_FUSED
        if packs and table.dims[1] % 2 == 0:
            kind = ElemKind.UINT4_FUSED if widens else ElemKind.UINT4_FUSED_FP16
        type = ir.fused_type(kind, *table.dims)
        payload = ir.Payload.derive(
            kind.value, partial(quantize_rows, kind=kind), [table.payload], type.nbytes
        )
        fused = succeeding(table, ir.Constant(type, payload))
        for lookup in lookups:
            _replace(function, lookup, _fused_lookup(lookup, fused))
        _take_name(function, fused, table.name)
        kinds.append(kind)
        before, after = before + table.type.nbytes, after + type.nbytes
    if ElemKind.UINT4_FUSED in kinds:
        journal.acted(_WIDENING, "gave 4-bit tables float32 scales and offsets")
    if kinds:
        effect = f"quantized {counted(len(kinds), 'table')} from {before:,} to {after:,} bytes"
        odd = kinds.count(ElemKind.UINT8_FUSED) if packs else 0
        if odd:
            effect += f"; {odd} of odd width kept 8 bits"
        journal.acted(_QUANTIZATION_TABLES, effect)


def _looks_up(node: Node, table: Node) -> bool:
    if (
        table.type.rank != 2
        or not table.type.size
        or table.type.kind not in (ElemKind.FLOAT, ElemKind.FLOAT16)
    ):
        return False
    if isinstance(node, ir.Gather):  # of few columns, it is more likely coordinates than embeddings
        is_smaller = ir.fused_type(ElemKind.UINT8_FUSED, *table.dims).nbytes * 2 <= table.type.nbytes
        return node.axis == 0 and is_smaller
    return isinstance(node, ir.Bags | ir.Embedding) and node.data is table


def _fused_lookup(node: Node, table: ir.Constant) -> Node:
    kind, operands = node.type.kind, node.operands[1:]
    if isinstance(node, ir.Bags):
        fused = _FUSED_KINDS[type(node)]
        return succeeding(node, fused(table, *operands, **node.attributes, to=kind))
    count = operands[0].type.size
    indices = serving(node, ir.Reshape(operands[0], (count,)))
    ones = serving(node, ir.tabulated(ir.Type(ElemKind.INT32, (count,)), np.ones, count))
    weights: Node = ir.Splat(ir.Type(kind, (count,)), 1)
    if isinstance(node, ir.Embedding) and node.pad_index >= 0:
        is_row = np.arange(table.dims[0]) != node.pad_index
        weights = ir.Gather(ir.Constant.of(is_row, kind.dtype), indices)
    rows = ir.FusedRowwiseQuantizedSparseLengthsWeightedSum(
        table, weights, indices, ones, lengths_mode=ir.LengthsMode.AllOne, to=kind
    )
    return serving(node, ir.Reshape(succeeding(node, rows), node.dims))


def _replace(function: ir.Function, old: Node, new: Node) -> None:
    function.replace(old, new)
    _take_name(function, new, old.name)


def _take_name(function: ir.Function, node: Node, name: str) -> None:
    if node in function and not function.find(name):
        function.rename(node, name)


def _retype_pairs(function: ir.Function, kinds: dict[ElemKind, ElemKind], kept: Collection[Node]) -> int:
    """Change the kind of the rows' scales and offsets in constant tables. Returns how many there were."""
    count = 0
    for table in function.of_kind(ir.Constant):
        lookups = [each for each in function.users(table) if isinstance(each, ir.RowwiseBags)]
        lookups = [each for each in lookups if each not in kept]
        if not lookups or not (target := kinds.get(table.type.kind)):
            continue
        type = ir.fused_type(target, table.dims[0], ir.fused_width(table.type))
        convert = partial(convert_pairs, source=table.type.kind, target=target)
        payload = ir.Payload.derive(f"pairs of {target.value}", convert, [table.payload], type.nbytes)
        retyped = succeeding(table, ir.Constant(type, payload))
        for lookup in lookups:
            changed = replace(lookup, to=lookup.type.kind).with_operands(retyped, *lookup.operands[1:])
            _replace(function, lookup, succeeding(lookup, changed))
        _take_name(function, retyped, table.name)
        count += 1
    return count


def narrow_pairs(function: ir.Function, kept: Collection[Node], journal: Journal) -> None:
    if count := _retype_pairs(function, _NARROWER, kept):
        effect = f"narrowed the scales and offsets of {counted(count, 'table')} to float16"
        journal.acted(_CONVERT_FUSED_SCALE_OFFSET_TO_FP16, effect)


def widen_pairs(function: ir.Function, journal: Journal) -> None:
    if count := _retype_pairs(function, _WIDER, ()):
        journal.acted(_WIDENING, f"widened the scales and offsets of {counted(count, 'table')} to float32")
    for node in function.of_kind(ir.SplitTables):
        if not node.fp32_headers and _may_have_headers(node):
            _replace(function, node, succeeding(node, replace(node, fp32_headers=True)))
            journal.acted(_WIDENING, "read table-batched rows as starting with float32 scales and offsets")


def _may_have_headers(node: ir.SplitTables) -> bool:
    types, first_quantized = node.weights_types, ir.SplitEmbeddingSparseType.EST_INT8.value
    return not isinstance(types, ir.Constant) or bool((types.array >= first_quantized).any())


def settle_accumulation(function: ir.Function, in_fp16: bool, journal: Journal) -> None:
    nodes = function.of_kind(ir.RowwiseBags)
    nodes = [each for each in nodes if each.type.kind is ElemKind.FLOAT16 and not each.fp16_accumulation]
    if in_fp16:
        for node in nodes:
            _replace(function, node, succeeding(node, replace(node, fp16_accumulation=True)))
    if nodes:
        effect = f"summed the rows of {counted(len(nodes), 'lookup')} in float{16 if in_fp16 else 32}"
        journal.acted(_FORCE_SLS_TO_FP16_ACCUM, effect)
