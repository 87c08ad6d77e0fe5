"""Image resizing. Output position `i` of an axis samples the input at `i * input size / output size`."""

from glowcfg.engine.ir.node import Computation, Node, op
from glowcfg.engine.ir.types import Dims, Type


@op
class Resize(Computation):
    input: Node
    shape: Dims

    def infer(self) -> Type:
        self.require(len(self.shape) == self.input.type.rank, "each axis needs a size")
        self.require(self.input.type.size > 0, "an empty tensor cannot be resized")
        return self.input.type.with_dims(*self.shape)


@op
class ResizeNearest(Resize):
    """Takes the element at or before each sampled position."""


@op
class ResizeBilinear(Resize):
    """Blends the two elements around each sampled position, along each axis. The last element repeats."""
