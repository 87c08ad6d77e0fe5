"""Arithmetic, comparisons, casts and activations."""

from collections.abc import Callable
from functools import partial, reduce
from math import inf, isnan

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import add, binary, cast, div, less, mul, sub, where
from glowcfg.engine.onnx.operators.registry import CONVERTERS, OperatorCall, Value, choose, converts, require
from glowcfg.engine.onnx.storage.tensors import element_kind
from glowcfg.errors import ModelError

# The operators that are one node. The exporter reads these tables backward.
UNARY: dict[str, type[ir.Unary]] = {
    **{kind.__name__: kind for kind in (ir.Abs, ir.Neg, ir.Sign, ir.Floor, ir.Ceil, ir.Round, ir.Reciprocal)},
    **{kind.__name__: kind for kind in (ir.Sqrt, ir.Exp, ir.Log, ir.Sin, ir.Cos, ir.Erf, ir.Tanh)},
    **{kind.__name__: kind for kind in (ir.Sigmoid, ir.Relu, ir.HardSwish)},
    **{kind.__name__: kind for kind in ir.RareFunction.__subclasses__()},
    "Softplus": ir.SoftPlus,
    "BitwiseNot": ir.Not,
    "Not": ir.Not,
}
BINARY: dict[str, type[ir.Binary]] = {
    **{f"Bitwise{kind.__name__}": kind for kind in (ir.And, ir.Or, ir.Xor)},
    **{kind.__name__: kind for kind in (ir.Add, ir.Sub, ir.Mul, ir.Div, ir.And, ir.Or, ir.Xor)},
    **{kind.__name__: kind for kind in (ir.Max, ir.Min)},
    "Sum": ir.Add,
    "Equal": ir.CmpEQ,
    "Less": ir.CmpLT,
    "LessOrEqual": ir.CmpLTE,
}


def _unary(kind: Callable[[Node], Node], call: OperatorCall, x: Node) -> Node:
    return kind(x)


def _chain(kind: type[ir.Binary], call: OperatorCall, *operands: Node) -> Node:
    return reduce(partial(binary, kind), operands)


CONVERTERS.update({name: partial(_unary, kind) for name, kind in UNARY.items()})
CONVERTERS.update({name: partial(_chain, kind) for name, kind in BINARY.items()})


@converts("Identity")
def identity(call: OperatorCall, x: Value) -> Value:
    return x


@converts("Dropout")
def dropout(
    call: OperatorCall,
    x: Node,
    ratio: Node | float | None = None,
    training: Node | None = None,
    *,
    seed: int = 0,
) -> list[Node]:
    if training is not None and call.scalar(training):
        raise ModelError("dropout in training mode is not supported inside SequenceMap, or a Scan of opset 8")
    return [x, ir.Splat(x.type.with_kind(ElemKind.BOOL) if call.version >= 10 else x.type, 1)]


@converts("Cast")
def cast_to(call: OperatorCall, x: Node, *, to: int, saturate: int = 1, round_mode: str = "up") -> Node:
    return cast(x, element_kind(to))  # the other attributes concern 8-bit floats only


@converts("CastLike")
def cast_like(call: OperatorCall, x: Node, like: Node, *, saturate: int = 1, round_mode: str = "up") -> Node:
    return cast(x, like.type.kind)


@converts("BitCast")
def bit_cast(call: OperatorCall, x: Node, *, to: int) -> Node:
    return ir.BitCast(x, element_kind(to))


@converts("BitShift")
def bit_shift(call: OperatorCall, x: Node, amount: Node, *, direction: str) -> Node:
    return binary(choose("direction", direction, {"LEFT": ir.ShiftLeft, "RIGHT": ir.ShiftRight}), x, amount)


@converts("Sub")
def subtract(call: OperatorCall, lhs: Node, rhs: Node) -> Node:
    """LogSoftmax, when written out, loses small results to log(1 + tiny). As one node it keeps them."""
    match lhs, rhs:
        case (
            ir.Sub(x, ir.Broadcast(ir.Reshape(ir.BatchedReduceMax(peak_of, (axis,)), peak_dims))),
            ir.Log(ir.Reshape(ir.BatchedReduceAdd(ir.Exp(shifted), summed), total_dims)),
        ) if (peak_of, shifted, summed) == (x, lhs, (axis,)):
            if peak_dims == total_dims == ir.with_axis(x.dims, axis, 1):
                return ir.LogSoftMax(x, axis)
    return sub(lhs, rhs)


@converts("Greater")
def greater(call: OperatorCall, lhs: Node, rhs: Node) -> Node:
    return less(rhs, lhs)


@converts("GreaterOrEqual")
def greater_or_equal(call: OperatorCall, lhs: Node, rhs: Node) -> Node:
    return build.less_equal(rhs, lhs)


@converts("Where")
def select(call: OperatorCall, condition: Node, lhs: Node, rhs: Node) -> Node:
    return where(condition, lhs, rhs)


@converts("Mean")
def mean(call: OperatorCall, *operands: Node) -> Node:
    # A power of two, which scales exactly, so that the sum fits.
    share = 0.5 ** (len(operands) - 1).bit_length()
    total = reduce(add, (build.scaled(build.widened(each), share) for each in operands))
    return cast(div(total, len(operands) * share), operands[0].type.kind)


@converts("Mod")
def remainder(call: OperatorCall, lhs: Node, rhs: Node, *, fmod: int) -> Node:
    return binary(ir.Fmod if fmod else ir.Modulo, lhs, rhs)


@converts("Pow")
def power(call: OperatorCall, base: Node, exponent: Node) -> Node:
    kind, value = base.type.kind, build.uniform_value(exponent)
    if value is not None and (kind.is_float or (float(value).is_integer() and 0 <= value < 128)):
        return build.power(base, ir.Splat(exponent.type.with_kind(kind), value))
    if exponent.type.kind is not kind and kind not in (ElemKind.FLOAT, ElemKind.FLOAT64):
        # The base's type may not hold the exponent.
        wide = ElemKind.INT64 if kind.is_integer and exponent.type.kind.is_integer else ElemKind.FLOAT64
        return cast(build.power(cast(base, wide), cast(exponent, wide)), kind)
    return build.power(base, cast(exponent, kind))


@converts("Tan")
def tangent(call: OperatorCall, x: Node) -> Node:
    wide = build.widened(x)
    return cast(div(ir.Sin(wide), ir.Cos(wide)), x.type.kind)


@converts("IsNaN")
def is_nan(call: OperatorCall, x: Node) -> Node:
    return ir.CmpNEQ(x, x)


@converts("IsInf")
def is_infinite(call: OperatorCall, x: Node, *, detect_negative: int, detect_positive: int) -> Node:
    if isinstance(x, ir.ConvertTo) and x.to is ElemKind.FLOAT64 and x.input.type.kind.is_float:
        x = x.input  # PyTorch widens it first, for nothing
    if detect_negative and detect_positive:
        return build.equal(ir.Abs(x), inf)
    if detect_negative or detect_positive:
        return build.equal(x, inf if detect_positive else -inf)
    return ir.Splat(x.type.with_kind(ElemKind.BOOL), False)


@converts("Clip")
def clip(
    call: OperatorCall, x: Node, min: Node | float | None = None, max: Node | float | None = None
) -> Node:
    bounds = -inf if min is None else min, inf if max is None else max
    require(all(each.type.size == 1 for each in bounds if isinstance(each, Node)), "a bound must be a scalar")
    low, high = (build.uniform_value(each) if isinstance(each, Node) else each for each in bounds)
    if low is not None and high is not None and x.type.kind.is_float and not (isnan(low) or isnan(high)):
        return ir.Clip(x, low, high)
    for limit, bound in ((build.maximum, min), (build.minimum, max)):
        if bound is not None:
            x = limit(x, build.reshape(bound) if isinstance(bound, Node) else bound)
    return x


@converts("LeakyRelu")
def leaky_relu(call: OperatorCall, x: Node, *, alpha: float) -> Node:
    return ir.LeakyRelu(x, alpha)


@converts("PRelu")
def parametric_relu(call: OperatorCall, x: Node, slope: Node) -> Node:
    return ir.PRelu(x, build.broadcast(slope, x.dims))


@converts("Gelu")
def gelu(call: OperatorCall, x: Node, *, approximate: str) -> Node:
    return ir.Gelu(x, choose("approximate", approximate, {"none": False, "tanh": True}))


@converts("Swish")
def swish(call: OperatorCall, x: Node, *, alpha: float) -> Node:
    return ir.Swish(x) if alpha == 1 else mul(x, ir.Sigmoid(mul(x, alpha)))


@converts("HardSigmoid")
def hard_sigmoid(call: OperatorCall, x: Node, *, alpha: float, beta: float) -> Node:
    return ir.Clip(add(mul(x, alpha), beta), 0.0, 1.0)


@converts("Mish")
def mish(call: OperatorCall, x: Node) -> Node:
    wide = build.widened(x)
    return cast(mul(wide, ir.Tanh(ir.SoftPlus(wide))), x.type.kind)


@converts("Celu")
def celu(call: OperatorCall, x: Node, *, alpha: float) -> Node:
    wide = build.widened(x)
    return cast(where(less(wide, 0), mul(_exp_minus_one(div(wide, alpha)), alpha), wide), x.type.kind)


def _exp_minus_one(x: Node) -> Node:
    """Without the cancellation near zero."""
    return mul(ir.Tanh(mul(x, 0.5)), add(ir.Exp(x), 1))


@converts("Elu")
def elu(call: OperatorCall, x: Node, *, alpha: float) -> Node:
    return exponential_linear(x, alpha)


@converts("Selu")
def selu(call: OperatorCall, x: Node, *, alpha: float, gamma: float) -> Node:
    """ONNX's function body would compute in float64."""
    wide = build.widened(x)
    return cast(mul(where(less(wide, 0), mul(_exp_minus_one(wide), alpha), wide), gamma), x.type.kind)


def exponential_linear(x: Node, alpha: float) -> Node:
    wide = build.widened(x)
    return cast(where(less(wide, 0), build.scaled(_exp_minus_one(wide), alpha), wide), x.type.kind)
