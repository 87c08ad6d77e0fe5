"""Reductions, and the normalisations that are built on them."""

from glowcfg.engine.ir.node import Computation, Node, op
from glowcfg.engine.ir.types import Dims, Type


@op
class Reduction(Computation):
    """Drops `axes`, which are in rising order."""

    input: Node
    axes: Dims

    def infer(self) -> Type:
        for axis in self.axes:
            self.require_axis(axis, self.input)
        self.require(list(self.axes) == sorted(set(self.axes)), "the axes must be distinct and in order")
        kept = (size for axis, size in enumerate(self.input.dims) if axis not in self.axes)
        return self.input.type.with_dims(*kept)


@op
class BatchedReduceAdd(Reduction):
    """The sum."""


@op
class BatchedReduceMean(Reduction):
    """The mean. Integers are summed in 64 bits, and the quotient rounds toward zero."""


@op
class BatchedReduceProd(Reduction):
    """The product."""


@op
class BatchedReduceMax(Reduction):
    """The largest element, or NaN if there is one."""


@op
class BatchedReduceMin(Reduction):
    """The smallest element, or NaN if there is one."""


@op
class BatchedAdd(Computation):
    """Adds `slice` to each entry of the first axis of `batch`."""

    batch: Node
    slice: Node

    def infer(self) -> Type:
        fits = self.batch.type.rank > 0 and self.batch.dims[1:] == self.slice.dims
        self.require(fits, "the slice must have the batch's shape, less its first axis")
        self.require(self.batch.type.kind is self.slice.type.kind, "the operands must have one element type")
        return self.batch.type


@op
class AlongAxis(Computation):
    """Works on each line along `axis` by itself, and keeps the shape."""

    input: Node
    axis: int

    def infer(self) -> Type:
        self.require_axis(self.axis, self.input)
        return self.input.type


@op
class CumSum(AlongAxis):
    """The running sum, each element included."""


@op
class SoftMax(AlongAxis):
    """exp(x), scaled to sum to 1."""


@op
class LogSoftMax(AlongAxis):
    """The logarithm of SoftMax."""


@op
class LayerNormalization(Computation):
    """Gives the trailing axes that `scale` spans mean 0 and variance 1, then scales and shifts them."""

    input: Node
    scale: Node
    bias: Node
    epsilon: float

    def infer(self) -> Type:
        spanned = self.scale.type.rank
        trailing = self.input.type.with_dims(*self.input.dims[-spanned:])
        fits = spanned > 0 and self.scale.type == self.bias.type == trailing
        self.require(fits, "the scale and bias must match the input's trailing axes")
        return self.input.type


@op
class BatchNormalization(Computation):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, with parameters for each entry of `axis`."""

    input: Node
    scale: Node
    bias: Node
    mean: Node
    variance: Node
    axis: int
    epsilon: float

    def infer(self) -> Type:
        self.require_axis(self.axis, self.input)
        channels = self.input.dims[self.axis]
        fits = all(each.dims == (channels,) and each.type.kind.is_float for each in self.operands[1:])
        self.require(fits, f"each parameter must be {channels} floating-point values")
        return self.input.type
