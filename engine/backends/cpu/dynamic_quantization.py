"""Quantizing a tensor to its own range: the pass that recognises it, and its steps."""

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.recognition import is_float32
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.passes.driver import Context, new_pass, rewrite
from glowcfg.engine.passes.patterns import uniform_value
from glowcfg.engine.symbolic import ceil_div, per_size

FUSE_DYNAMIC_QUANTIZATION = new_pass("FuseDynamicQuantization")

_TOP = 255
_MOST_PARTS = 64
_PART_MULTIPLE = 2048  # values


@ir.op
class DynamicQuantize(ir.MultiResult):
    """Gives bytes that span a tensor's values and 0, their scale, and the byte that stands for 0."""

    input: Node

    def infer_results(self) -> tuple[ir.Type, ...]:
        self.require(is_float32(self.input), "the input must be float32, and not empty")
        return (
            self.input.type.with_kind(ElemKind.UINT8),
            ir.Type(ElemKind.FLOAT, ()),
            ir.Type(ElemKind.UINT8, ()),
        )


@reference.semantics.register
def _semantics(node: DynamicQuantize, x: Array) -> tuple[Array, ...]:
    def as_bytes(steps: Array) -> Array:
        return np.asarray(np.nan_to_num(steps.clip(0, _TOP)), np.uint8)

    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray(1 if high == low else (high - low) / np.float32(_TOP), np.float32)
    zero = as_bytes(np.rint(-low / scale))
    return as_bytes(np.rint(x / scale) + zero), scale, zero


def _is_byte_range(node: ir.Clip) -> bool:
    return (node.low, node.high) == (0, _TOP)


def _is_bound(node: Node, kind: type[ir.Min | ir.Max], reduction: type[ir.Reduction], x: Node) -> bool:
    """Whether it is the least or the greatest of all of `x` and 0."""
    if not isinstance(node, kind) or node.dims or uniform_value(node.rhs) != 0:
        return False
    return isinstance(node.lhs, reduction) and node.lhs.input is x


def _spans_range(scale: Node, zero: Node, x: Node) -> bool:
    match scale, zero:
        case (
            ir.Select(operands=(ir.CmpEQ() as is_flat, one, ir.Div(lhs=ir.Sub() as span, rhs=top))),
            ir.ConvertTo(input=ir.Round(input=ir.Clip(input=ir.Neg(input=ir.Div() as ratio)) as clip)),
        ):
            high, low = span.operands
            return (
                (is_flat.operands, ratio.operands) == ((high, low), (low, scale))
                and (uniform_value(one), uniform_value(top), zero.type.kind) == (1, _TOP, ElemKind.UINT8)
                and _is_byte_range(clip)
                and _is_bound(low, ir.Min, ir.BatchedReduceMin, x)
                and _is_bound(high, ir.Max, ir.BatchedReduceMax, x)
            )
    return False


@rewrite(FUSE_DYNAMIC_QUANTIZATION)
def recognise_dynamic_quantization(node: ir.ConvertTo, context: Context) -> dict[Node, Node] | None:
    """The twenty nodes that ONNX's DynamicQuantizeLinear stands for need only two passes over the tensor."""
    match node.input:
        case (
            ir.Clip(
                input=ir.Add(
                    lhs=ir.Round(input=ir.Div(lhs=x, rhs=ir.Broadcast(input=scale))),
                    rhs=ir.Broadcast(input=ir.ConvertTo(input=zero)),
                )
            ) as clip
        ) if node.type.kind is ElemKind.UINT8 and _is_byte_range(clip):
            if is_float32(x) and _spans_range(scale, zero, x):
                whole = DynamicQuantize(x)
                return {node: ir.Result(whole, 0), zero: ir.Result(whole, 2), scale: ir.Result(whole, 1)}
    return None


@per_size
def _part_size(size: int) -> int:
    return ceil_div(size, _MOST_PARTS * _PART_MULTIPLE) * _PART_MULTIPLE


@emit.register
def _steps(node: DynamicQuantize, plan: Builder, x: View) -> tuple[View, ...]:
    output, scale, zero = (View.fresh(each.dtype, each.dims) for each in node.infer_results())
    part_size = _part_size(x.size)
    parts = ceil_div(x.size, part_size)
    ranges = View.fresh(x.dtype, (2 * parts,))
    search = {"input": plan.dense(x), "ranges": ranges, "size": x.size, "part_size": part_size}
    plan.call("find_range", parts, part_size, **search)
    plan.call("quantize", parts, part_size, range=search, output=output, scale=scale, zero=zero)
    return output, scale, zero
