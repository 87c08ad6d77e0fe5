"""Nodes that fill tensors or move elements about, without arithmetic."""

from math import prod

from glowcfg.engine.ir.enums import PaddingMode
from glowcfg.engine.ir.node import Node, op
from glowcfg.engine.ir.types import Dims, Type
from glowcfg.engine.symbolic import smaller


def with_axis(dims: Dims, axis: int, *sizes: int) -> Dims:
    """`dims` with one axis resized, split into several or, given no size, dropped."""
    return (*dims[:axis], *sizes, *dims[axis + 1 :])


@op
class Splat(Node):
    """A tensor filled with one value, which for a quantized type is the real number."""

    declared: Type
    value: float

    def infer(self) -> Type:
        # NumPy would read an omitted operand as NaN.
        self.require(self.value is not None, "an operand is missing")
        return self.declared


@op
class Touch(Node):
    """A tensor whose values do not matter, as they will all be overwritten."""

    declared: Type

    def infer(self) -> Type:
        return self.declared


@op
class Reshape(Node):
    """The same elements in the same row-major order."""

    input: Node
    shape: Dims

    def infer(self) -> Type:
        size = self.input.type.size
        if prod(self.shape) != size:
            raise self.error(f"{size} elements cannot take the shape {list(self.shape)}")
        return self.input.type.with_dims(*self.shape)


@op
class Transpose(Node):
    """Axis `i` of the result is axis `shuffle[i]` of the input."""

    input: Node
    shuffle: Dims

    def infer(self) -> Type:
        dims = self.input.dims
        self.require(sorted(self.shuffle) == list(range(len(dims))), "the shuffle must permute the axes")
        return self.input.type.with_dims(*(dims[axis] for axis in self.shuffle))


@op
class Broadcast(Node):
    """Repeats axes of size 1 and adds leading axes, as NumPy does."""

    input: Node
    shape: Dims

    def infer(self) -> Type:
        added = len(self.shape) - self.input.type.rank
        pairs = zip(self.input.dims, self.shape[added:], strict=True)
        fits = added >= 0 and all(size is target or size == 1 or size == target for size, target in pairs)
        if not fits:
            raise self.error(f"the input does not broadcast to {list(self.shape)}")
        return self.input.type.with_dims(*self.shape)


@op
class Tile(Node):
    """`count` copies of the input, joined along `axis`."""

    input: Node
    count: int
    axis: int

    def infer(self) -> Type:
        self.require_axis(self.axis, self.input)
        dims = self.input.dims
        return self.input.type.with_dims(*with_axis(dims, self.axis, dims[self.axis] * self.count))


@op
class Slice(Node):
    """The box of the given shape whose first corner is `starts`."""

    input: Node
    starts: Dims
    shape: Dims

    def infer(self) -> Type:
        dims = self.input.dims
        self.require(len(self.starts) == len(self.shape) == len(dims), "each axis needs a start and a size")
        box = zip(self.starts, self.shape, dims, strict=True)
        self.require(all(0 <= start <= dim - size for start, size, dim in box), "the box leaves the input")
        return self.input.type.with_dims(*self.shape)


@op
class StridedSlice(Node):
    """Element `i` of an axis is the input's element `start + i * step`. Steps may be negative."""

    input: Node
    starts: Dims
    steps: Dims
    shape: Dims

    def infer(self) -> Type:
        dims = self.input.dims
        ranks = {len(self.starts), len(self.steps), len(self.shape)}
        self.require(ranks == {len(dims)} and all(self.steps), "each axis needs a start, a step and a size")
        for start, step, size, dim in zip(self.starts, self.steps, self.shape, dims, strict=True):
            inside = 0 <= start < dim and 0 <= start + (size - 1) * step < dim
            self.require(size == 0 or inside, "the slice leaves the input")
        return self.input.type.with_dims(*self.shape)


@op
class Concat(Node):
    """The inputs, joined along `axis`."""

    inputs: tuple[Node, ...]
    axis: int

    def infer(self) -> Type:
        self.require(bool(self.inputs), "there must be an input")
        for each in self.inputs:
            self.require_axis(self.axis, each)
        section, *others = (each.type.with_dims(*with_axis(each.dims, self.axis)) for each in self.inputs)
        self.require(
            all(each == section for each in others), f"the inputs may differ only in axis {self.axis}"
        )
        first, total = self.inputs[0], sum(each.dims[self.axis] for each in self.inputs)
        return first.type.with_dims(*with_axis(first.dims, self.axis, total))


@op
class InsertTensor(Node):
    """`big`, overwritten from `starts` on by `count` copies of `small` that are joined along `axis`."""

    big: Node
    small: Node
    starts: Dims
    count: int = 1
    axis: int = 0

    def infer(self) -> Type:
        big, small = self.big.type, self.small.type
        self.require(big.with_dims() == small.with_dims(), "the operands must have one element type")
        self.require(big.rank == small.rank == len(self.starts), "each axis needs a start")
        self.require_axis(self.axis, self.small)
        covered = with_axis(small.dims, self.axis, small.dims[self.axis] * self.count)
        box = zip(self.starts, covered, big.dims, strict=True)
        inside = all(0 <= start <= dim - size for start, size, dim in box)
        self.require(self.count > 0 and inside, "the copies must lie inside the first operand")
        return big


@op
class Pad(Node):
    """`pads` lists what goes before each axis, then what goes after. A negative amount crops, first."""

    input: Node
    pads: Dims
    mode: PaddingMode = PaddingMode.CONSTANT
    value: float = 0

    @property
    def margins(self) -> list[tuple[int, int]]:
        """The amounts before and after, for each axis."""
        rank = self.input.type.rank
        return list(zip(self.pads[:rank], self.pads[rank:], strict=True))

    @staticmethod
    def kept_of(size: int, before: int, after: int) -> int:
        """What cropping leaves of an axis."""
        return size + smaller(before, 0) + smaller(after, 0)

    def infer(self) -> Type:
        self.require(len(self.pads) == 2 * self.input.type.rank, "each axis needs two pads")
        dims = []
        for size, (before, after) in zip(self.input.dims, self.margins, strict=True):
            kept = self.kept_of(size, before, after)
            self.require(kept >= 0, "the pads crop more than there is")
            can_extend = self.mode is PaddingMode.CONSTANT or kept > 0 or max(before, after) <= 0
            self.require(can_extend, "an empty axis has no edge to extend")
            dims.append(size + before + after)
        return self.input.type.with_dims(*dims)


@op
class ChannelShuffle(Node):
    """Splits `axis` into `group` runs and interleaves them."""

    input: Node
    group: int
    axis: int

    def infer(self) -> Type:
        self.require_axis(self.axis, self.input)
        divides = self.group > 0 and self.input.dims[self.axis] % self.group == 0
        self.require(divides, f"{self.group} groups must divide axis {self.axis}")
        return self.input.type


@op
class SpaceToDepth(Node):
    """Moves each `block` by `block` square of an NHWC image into the channels, row by row."""

    input: Node
    block: int

    def infer(self) -> Type:
        self.require(self.input.type.rank == 4, "the input must be NHWC")
        batch, height, width, channels = self.input.dims
        block = self.block
        self.require(block > 0 and height % block == width % block == 0, f"{block} must divide each side")
        return self.input.type.with_dims(batch, height // block, width // block, channels * block * block)
