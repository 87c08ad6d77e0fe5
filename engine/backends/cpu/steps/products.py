"""Matrix products in float32, and the epilogues that they share with convolutions."""

from dataclasses import dataclass
from functools import singledispatch

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.fused_nodes import FusedProduct
from glowcfg.engine.backends.cpu.instructions import Instruction, conversion, float_instruction, on_each
from glowcfg.engine.backends.cpu.steps.factors import WORD, Factors, as_words, describe, flipped
from glowcfg.engine.backends.cpu.steps.panels import packed_short
from glowcfg.engine.backends.cpu.views import View, WeightBuffer, offsets
from glowcfg.engine.backends.native import lib
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.symbolic import ceil_div, same, smaller

_TO_BFLOAT16 = conversion(ir.Type(ElemKind.FLOAT, ()), ir.Type(ElemKind.BFLOAT16, ()))


@dataclass(frozen=True)
class Epilogue:
    """What happens to a product before it is stored: `activation(product + residual)`."""

    residual: View | None = None
    activation: Instruction | None = None


@singledispatch
def emit_product(node: ir.Node, plan: Builder, epilogue: Epilogue, *operands: View) -> View:
    """Like `emit`, for a float32 node that can take an epilogue."""
    raise NotImplementedError(node.kind)


@singledispatch
def emit_integer_product(node: ir.Node, plan: Builder, *operands: View) -> View | None:
    """Like `emit`, for a node on quantized types."""
    return None


@emit.register
def _plain(
    node: ir.MatMul | ir.BatchMatMul | ir.FullyConnected | ir.Convolving, plan: Builder, *operands: View
) -> View | None:
    if node.type.kind is ElemKind.FLOAT:
        return emit_product(node, plan, Epilogue(), *operands)
    return emit_integer_product(node, plan, *operands)


@emit.register
def _fused(node: FusedProduct, plan: Builder, *operands: View) -> View:
    views = dict(zip(node.body.parameters, operands, strict=True))
    product, *rest = node.body.nodes
    residual = next((views[each] for part in rest for each in part.operands if each in views), None)
    activation = next((float_instruction(part) for part in rest if isinstance(part, ir.Unary)), None)
    epilogue = Epilogue(residual and plan.dense(residual), activation)
    result = emit_product(product, plan, epilogue, *(views[each] for each in product.operands))
    return result if same(result.dims, node.dims) else plan.reshaped(result, node.dims)


@emit_product.register
def _product(
    node: ir.MatMul | ir.BatchMatMul | ir.FullyConnected,
    plan: Builder,
    epilogue: Epilogue,
    lhs: View,
    rhs: View,
    bias: View | None = None,
) -> View:
    result = View.fresh(node.type.dtype, node.dims)
    lhs, rhs = at_precision(plan, lhs), flipped(at_precision(plan, flipped(rhs)))
    factors = Factors.of_matrices(plan, lhs, rhs, result)
    if _is_read_once(factors):
        _multiply_in_place(plan, factors, bias, epilogue)
    else:
        multiply(plan, factors, bias, epilogue, packed_short(plan, factors.b))
    return result


def has_lines(matrices: View) -> bool:
    """Whether their rows are contiguous, and evenly spaced."""
    *_, rows, columns = matrices.axes
    return len(rows) < 2 and (not columns or same(columns, ((matrices.dims[-1], 1),)))


def _is_read_once(factors: Factors) -> bool:
    """Whether one row meets a matrix that is new in each run, so that packing it would not pay."""
    a, b, _ = factors
    if isinstance(b.buffer, WeightBuffer) or a.dtype == WORD or not same(a.dims[1], 1):
        return False
    return has_lines(b) or has_lines(flipped(b))


def _multiply_in_place(plan: Builder, factors: Factors, bias: View | None, epilogue: Epilogue) -> None:
    a, b, c = factors
    row = a if has_lines(a) else plan.dense(a)
    (batches, k, n), is_turned = b.dims, not has_lines(b)
    plan.call(
        "row_product",
        batches * ceil_div(n, lib.GC_ROW_BLOCK),
        k * smaller(n, lib.GC_ROW_BLOCK),
        2 * batches * k * n,
        row=row,
        matrix=b,
        bias=bias and plan.dense(bias),
        residual=epilogue.residual,
        output=c,
        row_batches=offsets(row.axes[0]),
        matrix_batches=offsets(b.axes[0]),
        k=k,
        n=n,
        stride=b.strides[2 if is_turned else 1],
        is_turned=is_turned,
        activation=epilogue.activation,
    )


def at_precision(plan: Builder, factor: View, groups: int = 1, *, in_words: bool = True) -> View:
    """A factor whose last axis is summed over, as `cpu.matmul_precision` wants it."""
    if not plan.processor.multiplies_in_bf16:
        return factor
    if in_words and plan.processor.has_bf16:
        return as_words(plan, factor, _TO_BFLOAT16, ElemKind.BFLOAT16.dtype, groups)
    return plan.mapped(factor, on_each(lib.GC_OP_ROUND_BFLOAT16, ElemKind.FLOAT), factor.dtype)


def multiply(
    plan: Builder, factors: Factors, bias: View | None, epilogue: Epilogue, short: View | None = None
) -> None:
    """The bias is [batch * n]. A residual lies in its buffer as the result does in its own.

    `short` is the right factor, if that is packed in 16 bits.
    """
    units, unit_work, operations, gemm = describe(plan, factors, packed=short)
    in_pairs, (a, _, c), residual = factors.a.dtype == WORD, factors, epilogue.residual
    if residual and same((gemm["block_depth"], residual.buffer.nbytes), (a.dims[2], c.buffer.nbytes)):
        # Each value is then read just before its result is stored, and one cache line can serve for both.
        is_read_elsewhere = residual.buffer in (a.buffer, bias and bias.buffer)
        c.buffer.may_overwrite = None if is_read_elsewhere else residual.buffer
    float_kernel = "short_gemm" if short else "gemm"
    plan.call(
        "bf16_gemm" if in_pairs else float_kernel,
        units,
        unit_work,
        operations * (2 if in_pairs else 1),
        **gemm,
        bias=bias and plan.dense(bias),
        residual=residual and residual.with_axes(*c.axes, shift=c.offset),
        activation=epilogue.activation,
    )
