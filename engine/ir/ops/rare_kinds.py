"""Kinds that ONNX has, few models use, and other kinds cannot express exactly."""

from glowcfg.engine.ir.node import Computation, Node, op
from glowcfg.engine.ir.ops.elementwise import Binary, Elementwise, Unary
from glowcfg.engine.ir.ops.reductions import AlongAxis
from glowcfg.engine.ir.types import Dims, ElemKind, Type


@op
class RareFunction(Unary):
    """A function of real numbers, under its ONNX name."""


@op
class Asin(RareFunction):
    """The inverse sine."""


@op
class Acos(RareFunction):
    """The inverse cosine."""


@op
class Atan(RareFunction):
    """The inverse tangent."""


@op
class Sinh(RareFunction):
    """The hyperbolic sine."""


@op
class Cosh(RareFunction):
    """The hyperbolic cosine."""


@op
class Asinh(RareFunction):
    """The inverse hyperbolic sine."""


@op
class Acosh(RareFunction):
    """The inverse hyperbolic cosine."""


@op
class Atanh(RareFunction):
    """The inverse hyperbolic tangent."""


@op
class Expm1(RareFunction):
    """exp(x) - 1, accurate near zero."""


@op
class Log1p(RareFunction):
    """log(1 + x), accurate near zero."""


@op
class ShiftLeft(Binary):
    """lhs << rhs. A shift that is negative, or past the width, moves every bit out."""


@op
class ShiftRight(Binary):
    """lhs >> rhs, keeping the sign. A shift that is negative, or past the width, moves every bit out."""


@op
class BitCast(Elementwise):
    """The same bits, read as another type."""

    input: Node
    to: ElemKind

    def infer(self) -> Type:
        self.require(
            self.to.dtype.itemsize == self.input.type.dtype.itemsize, "the types must be equally wide"
        )
        return self.input.type.with_kind(self.to)


@op
class CumProd(AlongAxis):
    """The running product, each element included."""


@op
class Determinant(Computation):
    """The determinant of each matrix in the last two axes."""

    input: Node

    def infer(self) -> Type:
        dims = self.input.dims
        self.require(len(dims) >= 2 and dims[-1] == dims[-2], "the matrices must be square")
        return self.input.type.with_dims(*dims[:-2])


@op
class FourierTransform(Computation):
    """Transforms the last axis but one, which is cut or padded with zeros to suit `length`.

    The last axis holds a real part and, optionally, an imaginary one. If `onesided`, the signal is real
    and the spectrum lacks its mirrored half.
    """

    input: Node
    length: int
    inverse: bool = False
    onesided: bool = False

    def infer(self) -> Type:
        dims = self.input.dims
        self.require(len(dims) >= 2 and dims[-1] in (1, 2), "the last axis must hold one or two parts")
        self.require(self.length > 0 and dims[-2] > 0, "the signal must not be empty")
        if not self.onesided:
            return self.input.type.with_dims(*dims[:-2], self.length, 2)
        self.require(self.inverse or dims[-1] == 1, "only a real signal has a one-sided spectrum")
        return self.input.type.with_dims(
            *dims[:-2], *((self.length, 1) if self.inverse else (self.length // 2 + 1, 2))
        )


#: The input that decides the draws of a model's random operators. The runtime fills it for each run.
RANDOM_KEY = "glowcfg.random_key"


@op
class Random(Node):
    """Numbers that look random, but follow from `key` and `stream`: uniform in [0, 1), or standard normal.

    So it is a pure function like any other, which gives the same numbers on every device.
    """

    key: Node
    shape: Dims
    stream: int
    normal: bool = False
    to: ElemKind = ElemKind.FLOAT

    def infer(self) -> Type:
        is_list = self.key.type.kind is ElemKind.INT64 and self.key.type.rank == 1 and self.key.dims[0] > 0
        self.require(is_list, "the key must be a list of int64")
        self.require(self.to.is_float, "the result must be floating-point")
        self.require(0 <= self.stream < 2**63, "the stream is out of range")
        return Type(self.to, self.shape)
