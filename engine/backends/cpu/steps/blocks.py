"""Weights in blocks of 4 or 8 bits. They are rearranged for the kernels, and take no more room for it."""

from dataclasses import replace
from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit, literal
from glowcfg.engine.backends.cpu.fused_nodes import Fused
from glowcfg.engine.backends.cpu.instructions import Instruction, float_instruction, program_for
from glowcfg.engine.backends.cpu.steps.elementwise import converted, stand_in
from glowcfg.engine.backends.cpu.steps.factors import (
    WORD,
    Factors,
    as_words,
    describe,
    flipped,
)
from glowcfg.engine.backends.cpu.steps.panels import packed_in_panels
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.backends.native import lib
from glowcfg.engine.ir import ElemKind

_FLOAT = ElemKind.FLOAT.dtype
_LONGEST_GROUP = 32  # products of 4 bits by 8, whose sum fits int16
_GROUP_HEADER = 2  # words
_WORK_PER_WORD = 8  # beside a float's product; a word holds several, and is read from main memory


@ir.op
class FusedBlockProduct(Fused):
    """A product with weights in blocks. Then may come a bias, a residual and an activation."""

    has_bias: bool = False


@emit.register
def _plain(node: ir.BlockQuantizedMatMul, plan: Builder, *operands: View) -> View | None:
    return _multiply(node, plan, *operands) if node.type.kind is ElemKind.FLOAT else None


@emit.register
def _fused(node: FusedBlockProduct, plan: Builder, *operands: View) -> View:
    views = dict(zip(node.body.parameters, operands, strict=True))
    product, *rest = node.body.nodes
    assert isinstance(product, ir.BlockQuantizedMatMul)
    addends = [views[each] for part in rest for each in part.operands if each in views]
    bias = None
    if node.has_bias:
        rows = plan.reshaped(addends.pop(0), product.dims)
        bias = plan.dense(rows.with_axes(rows.axes[1]))
    result = _multiply(
        product,
        plan,
        *(views[each] for each in product.operands),
        bias=bias,
        residual=plan.dense(addends[0]) if addends else None,
        activation=float_instruction(rest[-1]) if isinstance(rest[-1], ir.Unary) else None,
    )
    return plan.reshaped(result, node.dims)


def _multiply(
    node: ir.BlockQuantizedMatMul,
    plan: Builder,
    x: View,
    steps: View,
    scales: View,
    offsets: View,
    **epilogue: View | Instruction | None,
) -> View:
    blocks, size = scales.dims[1], node.block_size
    group_size = _LONGEST_GROUP if size % _LONGEST_GROUP == 0 else ir.SMALLEST_BLOCK
    kernel, rows = "block_gemm", _padded(plan, x, blocks * size)
    if node.rounds_input:
        kernel = "vnni_block_gemm" if plan.processor.has_vnni else "rounded_block_gemm"
        rows = _rounded(plan, rows, node.bits, size, group_size)
    result = View.fresh(_FLOAT, node.dims)
    factors = Factors.of_matrices(plan, rows, flipped(_words(plan, steps)), result)
    units, unit_work, _, gemm = describe(plan, factors, in_blocks=False)
    plan.call(
        kernel,
        units,
        unit_work * _WORK_PER_WORD,
        2 * result.size * x.dims[1],
        gemm=gemm | epilogue,
        scales=_in_panels(plan, scales),
        blocks=blocks,
        bits=node.bits,
        block_size=size,
        group_size=group_size,
        **_offsets(plan, offsets),
    )
    return result


def _padded(plan: Builder, x: View, width: int) -> View:
    """Dense rows, with zeros up to the end of the last block."""
    count, used = x.dims
    if used == width:
        return plan.dense(x)
    rows = View.fresh(_FLOAT, (count, width))
    plan.copy(x, rows.sliced([0, 0], x.dims))
    spare = rows.sliced([0, used], [count, width - used])
    plan.copy(literal(0, _FLOAT).broadcast(spare.dims), spare)
    return rows


def _rounded(plan: Builder, rows: View, bits: int, size: int, group_size: int) -> View:
    """Products that share an input share this too."""
    form, input_bytes = lib.GC_PARTED_BYTES, 1
    if bits == 8:
        form, input_bytes = (lib.GC_PLAIN_BYTES, 1) if plan.processor.has_vnni else (lib.GC_PARTED_SHORTS, 2)
    count, blocks = rows.dims[0], rows.dims[1] // size
    words = size // group_size * _GROUP_HEADER + size * input_bytes // WORD.itemsize
    groups = View.fresh(WORD, (count, blocks * words))
    job = {"form": form, "block_size": size, "group_size": group_size, "block_words": words}

    def fill(plan: Builder) -> None:
        plan.call("round_blocks", count * blocks, 2 * size, input=rows, output=groups, **job)

    return plan.derive(rows, f"rounded as {job}", groups, fill)


def _words(plan: Builder, steps: View) -> View:
    """Each row's bytes as words, which is what they are already unless they lie scattered."""
    count, blocks, size = steps.dims
    if not steps.is_dense or steps.offset % WORD.itemsize:
        return as_words(plan, plan.reshaped(steps, (count, blocks * size)), [], steps.dtype, 1)
    words = View.whole(steps.buffer, WORD, (count, blocks * size // WORD.itemsize))
    return replace(words, offset=steps.offset // WORD.itemsize)


def _in_panels(plan: Builder, by_column: View) -> View:
    return packed_in_panels(plan, by_column.grouped([], [1], [0]))


def _offsets(plan: Builder, offsets: View) -> dict[str, Any]:
    if not any(stride for _, stride in offsets.runs):
        one = converted(plan, offsets.with_axes([]), ElemKind.FLOAT)
        return {"offset_form": lib.GC_ONE_OFFSET, "offsets": one}
    if offsets.dtype == _FLOAT:
        return {"offset_form": lib.GC_FLOAT_OFFSETS, "offsets": _in_panels(plan, offsets)}
    words = as_words(plan, offsets, [], np.dtype(np.uint8), 1)
    return {"offset_form": lib.GC_BYTE_OFFSETS, "offsets": _in_panels(plan, words)}


@emit.register
def _dequantize(node: ir.BlockDequantize, plan: Builder, steps: View, *parameters: View) -> View | None:
    """One pass for each step of a byte."""
    if node.type.kind is not ElemKind.FLOAT:
        return None
    count, blocks, size = steps.dims
    views = [steps, *(plan.reshaped(each, (count, blocks, 1)).broadcast(steps.dims) for each in parameters)]
    views.append(literal(2**node.bits, _FLOAT).broadcast(steps.dims))
    packed, scale, offset, base = inputs = [stand_in(view) for view in views]
    byte = ir.ConvertTo(packed, ElemKind.FLOAT)
    high = ir.Floor(ir.Div(byte, base))
    places = [byte] if node.bits == 8 else [ir.Sub(byte, ir.Mul(high, base)), high]
    values = View.fresh(_FLOAT, (count, blocks, size, len(places)))
    for place, step in enumerate(places):
        value = ir.Mul(ir.Sub(step, ir.ConvertTo(offset, ElemKind.FLOAT)), scale)
        program = program_for(ir.post_order([value], skip=inputs.__contains__), inputs) or []
        plan.map(program, views, values.with_axes(*values.axes[:3], shift=place))
    return View.whole(values.buffer, _FLOAT, (count, blocks * node.block_size)).sliced([0, 0], node.dims)
