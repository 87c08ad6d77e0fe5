"""Products of integers that one scale and offset for each tensor cannot describe."""

from dataclasses import field

from glowcfg.engine.ir.node import Computation, Node, op
from glowcfg.engine.ir.ops.products import require_bias
from glowcfg.engine.ir.ops.windows import Convolving
from glowcfg.engine.ir.types import ElemKind, Type
from glowcfg.engine.symbolic import ceil_div

BYTE_KINDS = (ElemKind.INT8Q, ElemKind.UINT8Q)
#: Blocks of weights are a multiple of this long.
SMALLEST_BLOCK = 16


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


@op
class Blocked(Computation):
    """A node that reads a matrix whose rows are cut into blocks, each with its own scale and offset.

    `steps` is uint8 [rows, blocks, bytes]. With 4 bits, a byte holds two steps, the first in its low half.
    A step `q` stands for `scale * (q - offset)`. A row's last block is padded to full length.
    """

    bits: int = field(kw_only=True)

    @property
    def block_size(self) -> int:
        return self.operands[-3].dims[2] * 8 // self.bits

    def require_blocks(self, width: int) -> None:
        steps, scales, offsets = (each.type for each in self.operands[-3:])
        self.require(self.bits in (4, 8), "a step must have 4 or 8 bits")
        is_packed = steps.kind is ElemKind.UINT8 and steps.rank == 3
        self.require(is_packed, "the steps must be uint8, of rank 3")
        size = self.block_size
        self.require(
            size > 0 and size % SMALLEST_BLOCK == 0, f"a block must be a multiple of {SMALLEST_BLOCK} long"
        )
        self.require(
            width > 0 and steps.dims[1] == ceil_div(width, size), f"the blocks must cover rows of {width}"
        )
        self.require(scales.dims == offsets.dims == steps.dims[:2], "each block needs a scale and an offset")
        is_real = scales.kind.is_float and scales.kind is not ElemKind.FLOAT64
        self.require(is_real, "the scales must be floats of 16 or 32 bits")
        self.require(
            offsets.kind in (ElemKind.UINT8, scales.kind), "the offsets must be uint8, or like the scales"
        )


@op
class BlockDequantize(Blocked):
    """The real numbers of such a matrix, as [rows, width]."""

    steps: Node
    scales: Node
    offsets: Node
    width: int

    def infer(self) -> Type:
        self.require_blocks(self.width)
        return self.scales.type.with_dims(self.steps.dims[0], self.width)


@op
class BlockQuantizedMatMul(Blocked):
    """[M, K] times the transpose of such a matrix, which has N rows of K.

    If it `rounds_input`, each block of the input is first rounded to a multiple of its peak magnitude
    over 127, so that the product can be one of integers.
    """

    input: Node
    steps: Node
    scales: Node
    offsets: Node
    rounds_input: bool = False

    def infer(self) -> Type:
        self.require(self.input.type.rank == 2, "the input must be a matrix")
        self.require_blocks(self.input.dims[1])
        self.require(self.input.type.kind is self.scales.type.kind, "the scales must have the input's type")
        return self.input.type.with_dims(self.input.dims[0], self.steps.dims[0])
