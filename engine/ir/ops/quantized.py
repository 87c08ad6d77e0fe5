"""Products of 8-bit integers that one scale and offset for each tensor cannot describe."""

from dataclasses import field

from glowcfg.engine.ir.node import Computation, Node, op
from glowcfg.engine.ir.ops.products import require_bias
from glowcfg.engine.ir.ops.windows import Convolving
from glowcfg.engine.ir.types import ElemKind, Type

BYTE_KINDS = (ElemKind.INT8Q, ElemKind.UINT8Q)


def _require_channels(node: Node, input: Node, weights: Node, scales: Node, offsets: Node) -> None:
    kind, channels = input.type.kind, weights.dims[:1]
    node.require(kind in BYTE_KINDS, "the input must be quantized to 8 bits")
    is_bare = weights.type == Type(kind, weights.dims)
    node.require(is_bare, "the weights must have the input's element type, with scale 1 and offset 0")
    fits = (scales.type, offsets.type) == (Type(ElemKind.FLOAT, channels), Type(ElemKind.INT32, channels))
    node.require(fits, "each output channel needs a float32 scale and an int32 offset")


@op
class ChannelwiseQuantizedConvolution(Convolving):
    """An NHWC convolution whose filter, for output channel `o`, is `scales[o] * (q - offsets[o])`."""

    scales: Node = field(kw_only=True)
    offsets: Node = field(kw_only=True)

    def infer(self) -> Type:
        self.require(self.input.type.rank == 4, "the input must be NHWC")
        _require_channels(self, self.input, self.filter, self.scales, self.offsets)
        return super().infer()


@op
class RowwiseQuantizedFullyConnected(Computation):
    """[M, K] times the transpose of [N, K], plus a bias. Row `n` is `scales[n] * (q - offsets[n])`."""

    input: Node
    weights: Node
    scales: Node
    offsets: Node
    bias: Node

    def infer(self) -> Type:
        fits = self.input.type.rank == 2 and self.input.dims[1:] == self.weights.dims[1:]
        self.require(fits, "the input and weights must be matrices of one width")
        _require_channels(self, self.input, self.weights, self.scales, self.offsets)
        result = self.input.type.with_dims(self.input.dims[0], self.weights.dims[0])
        require_bias(self, self.bias, result)
        return result


@op
class IntegerMatMul(Node):
    """(lhs - lhs_offset) times (rhs - rhs_offset), exactly, in int32. The factors have rank 2 or 3."""

    lhs: Node
    rhs: Node
    lhs_offset: Node  # a scalar
    rhs_offset: Node  # a scalar, or one for each column

    def infer(self) -> Type:
        lhs, rhs = self.lhs.type, self.rhs.type
        self.require({lhs.kind, rhs.kind} <= {ElemKind.INT8, ElemKind.UINT8}, "the factors must have 8 bits")
        self.require(lhs.rank == rhs.rank and lhs.rank in (2, 3), "the factors must both have rank 2 or 3")
        self.require(lhs.dims[:-2] == rhs.dims[:-2], "the factors must have one batch size")
        self.require(lhs.dims[-1] == rhs.dims[-2], "the left factor needs a column for each row of the right")
        self.require(self.lhs_offset.type == lhs.with_dims(), "the left offset must be a scalar of its kind")
        fits = self.rhs_offset.type in (rhs.with_dims(), rhs.with_dims(rhs.dims[-1]))
        self.require(fits, "the right offset must be of its factor's kind: a scalar, or one for each column")
        return Type(ElemKind.INT32, (*lhs.dims[:-1], rhs.dims[-1]))
