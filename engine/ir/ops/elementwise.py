"""Nodes that work on each element by itself. Operands have equal shapes: broadcasting is explicit."""

from math import isnan

from glowcfg.engine.ir.node import Computation, Node, op
from glowcfg.engine.ir.types import ElemKind, Quantization, Type


class Elementwise(Node):
    """Each element of the result depends only on the same element of each operand."""

    def require_alike(self, lhs: Node, rhs: Node) -> None:
        alike = lhs.dims == rhs.dims and lhs.type.kind is rhs.type.kind
        self.require(alike, "the operands must have one shape and element type")


@op
class Unary(Elementwise, Computation):
    input: Node

    def infer(self) -> Type:
        return self.input.type


@op
class Binary(Elementwise, Computation):
    lhs: Node
    rhs: Node

    def infer(self) -> Type:
        self.require_alike(self.lhs, self.rhs)
        return self.lhs.type


@op
class Comparison(Binary):
    def infer(self) -> Type:
        return super().infer().with_kind(ElemKind.BOOL)


@op
class Add(Binary):
    """lhs + rhs."""


@op
class Sub(Binary):
    """lhs - rhs."""


@op
class Mul(Binary):
    """lhs * rhs."""


@op
class Div(Binary):
    """lhs / rhs. Integers round toward zero."""


@op
class FloorDiv(Binary):
    """lhs / rhs, rounded down."""


@op
class Fmod(Binary):
    """The remainder with the sign of lhs."""


@op
class Modulo(Binary):
    """The remainder with the sign of rhs."""


@op
class Pow(Binary):
    """lhs to the power rhs."""


@op
class Max(Binary):
    """The larger operand, or NaN if either is NaN."""


@op
class Min(Binary):
    """The smaller operand, or NaN if either is NaN."""


@op
class PRelu(Binary):
    """lhs, times the slope rhs where lhs is negative."""


@op
class And(Binary):
    """Logical on booleans, bitwise on integers."""


@op
class Or(Binary):
    """Logical on booleans, bitwise on integers."""


@op
class Xor(Binary):
    """Logical on booleans, bitwise on integers."""


@op
class CmpEQ(Comparison):
    """lhs == rhs."""


@op
class CmpNEQ(Comparison):
    """lhs != rhs."""


@op
class CmpLT(Comparison):
    """lhs < rhs."""


@op
class CmpLTE(Comparison):
    """lhs <= rhs."""


@op
class Not(Unary):
    """Logical on booleans, bitwise on integers."""


@op
class Neg(Unary):
    """-x."""


@op
class Abs(Unary):
    """|x|."""


@op
class Sign(Unary):
    """-1, 0 or 1."""


@op
class Floor(Unary):
    """Rounds down."""


@op
class Ceil(Unary):
    """Rounds up."""


@op
class Round(Unary):
    """Rounds to the nearest integer, and ties to even."""


@op
class Sqrt(Unary):
    """The square root."""


@op
class Reciprocal(Unary):
    """1 / x."""


@op
class Exp(Unary):
    """e to the power x."""


@op
class Log(Unary):
    """The natural logarithm."""


@op
class Sin(Unary):
    """The sine."""


@op
class Cos(Unary):
    """The cosine."""


@op
class Erf(Unary):
    """The error function."""


@op
class Tanh(Unary):
    """The hyperbolic tangent."""


@op
class Sigmoid(Unary):
    """1 / (1 + exp(-x))."""


@op
class Relu(Unary):
    """max(x, 0)."""


@op
class Swish(Unary):
    """x * sigmoid(x)."""


@op
class HardSwish(Unary):
    """x * clip(x / 6 + 1 / 2, 0, 1)."""


@op
class SoftPlus(Unary):
    """log(1 + exp(x))."""


@op
class Gelu(Unary):
    """x times the normal distribution function of x, or the usual tanh approximation of that."""

    approximate: bool = False


@op
class LeakyRelu(Unary):
    """x, times `alpha` where x is negative."""

    alpha: float


@op
class Clip(Unary):
    """min(max(x, low), high), so `high` wins where the bounds cross."""

    low: float
    high: float

    def infer(self) -> Type:
        self.require(not (isnan(self.low) or isnan(self.high)), "a bound may not be NaN")
        return self.input.type


@op
class Select(Elementwise, Computation):
    """lhs where the condition holds, and rhs elsewhere."""

    condition: Node
    lhs: Node
    rhs: Node

    def infer(self) -> Type:
        self.require_alike(self.lhs, self.rhs)
        mask = self.lhs.type.with_kind(ElemKind.BOOL)
        self.require(self.condition.type == mask, f"the condition must be {mask}")
        return self.lhs.type


@op
class ConvertTo(Elementwise):
    """A cast. Floats become integers by rounding toward zero, and integers wrap when narrowed."""

    input: Node
    to: ElemKind

    def infer(self) -> Type:
        plain = not self.input.type.kind.is_quantized and not self.to.is_quantized
        self.require(plain, "quantized values need Quantize or Dequantize")
        return self.input.type.with_kind(self.to)


@op
class Quantize(Elementwise):
    """round(x / scale) + offset, with ties to even, and saturated."""

    input: Node
    to: Quantization

    def infer(self) -> Type:
        self.require(self.input.type.kind.is_float, "the input must be floating-point")
        self.require(self.to.kind.is_quantized and self.to.scale > 0, "the result needs a quantized type")
        return self.input.type.with_quantization(self.to)


@op
class Dequantize(Elementwise):
    """scale * (q - offset)."""

    input: Node
    to: ElemKind = ElemKind.FLOAT

    def infer(self) -> Type:
        self.require(self.input.type.kind.is_quantized, "the input must be quantized")
        self.require(self.to.is_float, "the result must be floating-point")
        return self.input.type.with_kind(self.to)


@op
class RescaleQuantized(Unary):
    """The same real numbers, under the scale and offset of `quantization`."""

    def infer(self) -> Type:
        self.require(self.input.type.kind.is_quantized, "the input must be quantized")
        return self.input.type
