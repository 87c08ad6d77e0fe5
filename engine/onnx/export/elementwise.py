"""Element-wise nodes in standard operators."""

from math import inf

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind
from glowcfg.engine.onnx.export.standard import OnnxWriter, emit, no_standard_form, working_kind
from glowcfg.engine.onnx.operators.elementwise import BINARY, UNARY
from glowcfg.engine.onnx.storage.tensors import element_code

_OP_TYPES: dict[type[ir.Node], str] = {
    **{kind: name for name, kind in (UNARY | BINARY).items()},
    ir.Add: "Add",
    ir.Pow: "Pow",
    ir.PRelu: "PRelu",
}


@emit.register
def _function(node: ir.Unary | ir.Binary, out: OnnxWriter, *operands: str) -> str:
    if type(node) not in _OP_TYPES:
        raise no_standard_form(node)
    return out.op(_OP_TYPES[type(node)], *operands)


@emit.register
def _logical(node: ir.And | ir.Or | ir.Xor | ir.Not, out: OnnxWriter, *operands: str) -> str:
    return out.op(node.kind if node.type.kind is ElemKind.BOOL else f"Bitwise{node.kind}", *operands)


@emit.register
def _shift(node: ir.ShiftLeft | ir.ShiftRight, out: OnnxWriter, x: str, amount: str) -> str:
    if node.type.dtype.kind == "i":
        out.opset = max(out.opset, 28)
    return out.op("BitShift", x, amount, direction=node.kind.removeprefix("Shift").upper())


@emit.register
def _unequal(node: ir.CmpNEQ, out: OnnxWriter, lhs: str, rhs: str) -> str:
    return out.op("Not", out.op("Equal", lhs, rhs))


@emit.register
def _remainder(node: ir.Fmod | ir.Modulo, out: OnnxWriter, lhs: str, rhs: str) -> str:
    is_floored = isinstance(node, ir.Modulo)
    if is_floored and working_kind(node.type).is_float:
        out.opset = max(out.opset, 28)
    return out.op("Mod", lhs, rhs, fmod=int(not is_floored))


@emit.register
def _floor_divide(node: ir.FloorDiv, out: OnnxWriter, lhs: str, rhs: str) -> str:
    if working_kind(node.type).is_float:
        return out.op("Floor", out.op("Div", lhs, rhs))
    return out.op("Div", out.op("Sub", lhs, out.op("Mod", lhs, rhs)), rhs)


@emit.register
def _swish(node: ir.Swish, out: OnnxWriter, x: str) -> str:
    return out.op("Mul", x, out.op("Sigmoid", x))


@emit.register
def _expm1(node: ir.Expm1, out: OnnxWriter, x: str) -> str:
    """Runtimes do not have this operator or the next yet. The identities are as accurate near zero."""
    half = out.op("Mul", x, out.number(0.5, node))
    return out.op("Mul", out.op("Tanh", half), out.op("Add", out.op("Exp", x), out.number(1, node)))


@emit.register
def _log1p(node: ir.Log1p, out: OnnxWriter, x: str) -> str:
    one = out.number(1, node)
    rounded = out.op("Add", x, one)
    lost = out.op("Div", out.op("Sub", x, out.op("Sub", rounded, one)), rounded)
    is_small = out.op("Less", out.op("Abs", x), one)
    return out.op("Add", out.op("Log", rounded), out.op("Where", is_small, lost, out.number(0, node)))


@emit.register
def _gelu(node: ir.Gelu, out: OnnxWriter, x: str) -> str:
    return out.op("Gelu", x, approximate="tanh" if node.approximate else "none")


@emit.register
def _leaky_relu(node: ir.LeakyRelu, out: OnnxWriter, x: str) -> str:
    return out.op("LeakyRelu", x, alpha=float(node.alpha))


@emit.register
def _clip(node: ir.Clip, out: OnnxWriter, x: str) -> str:
    return clip(node, out, x, node.low, node.high)


def clip(node: ir.Node, out: OnnxWriter, x: str, *bounds: float) -> str:
    kind = working_kind(node.type)
    lowest, highest = (np.iinfo(kind.dtype).min, np.iinfo(kind.dtype).max) if kind.is_integer else (-inf, inf)
    with np.errstate(over="ignore"):
        return out.op("Clip", x, *(out.number(min(max(bound, lowest), highest), node) for bound in bounds))


@emit.register
def _select(node: ir.Select, out: OnnxWriter, condition: str, lhs: str, rhs: str) -> str:
    kind = working_kind(node.type)
    if kind.is_float or kind in (ElemKind.INT32, ElemKind.INT64):
        return out.op("Where", condition, lhs, rhs)
    # ONNX Runtime selects among few of the other types.
    return out.cast(
        out.op("Where", condition, *(out.cast(each, ElemKind.INT64) for each in (lhs, rhs))), kind
    )


@emit.register
def _convert(node: ir.ConvertTo, out: OnnxWriter, x: str) -> str:
    if ir.Family.FUSED in (node.to.family, node.input.type.kind.family):
        raise no_standard_form(node)
    return out.cast(x, node.to)


@emit.register
def _bit_cast(node: ir.BitCast, out: OnnxWriter, x: str) -> str:
    out.opset = max(out.opset, 26)
    return out.op("BitCast", x, to=element_code(node.to))


@emit.register
def _quantize(node: ir.Quantize, out: OnnxWriter, x: str) -> str:
    return out.from_real(out.cast(x, ElemKind.FLOAT), node.type)


@emit.register
def _dequantize(node: ir.Dequantize, out: OnnxWriter, steps: str) -> str:
    return out.cast(out.to_real(steps, node.input.type), node.to)


@emit.register
def _rescale(node: ir.RescaleQuantized, out: OnnxWriter, x: str) -> str:
    return x


@emit.register
def _look_up(node: ir.LookupTable, out: OnnxWriter, x: str, table: str) -> str:
    lowest = out.constant(np.iinfo(node.input.type.dtype).min)
    return out.op("Gather", table, out.op("Sub", out.cast(x, ElemKind.INT64), lowest))
