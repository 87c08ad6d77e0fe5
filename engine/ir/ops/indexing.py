"""Nodes that take or give indices. A negative index counts from the end; one out of range is an error."""

from glowcfg.engine.ir.enums import ScatterMode
from glowcfg.engine.ir.node import MultiResult, Node, op
from glowcfg.engine.ir.ops.movement import with_axis
from glowcfg.engine.ir.types import ElemKind, Type


@op
class Indexed(Node):
    data: Node
    indices: Node

    def require_integer_indices(self) -> None:
        self.require(
            self.indices.type.kind in (ElemKind.INT32, ElemKind.INT64), "indices must be int32 or int64"
        )

    def addressed_slices(self) -> Type:
        """The type of what `indices` picks from `data`, when its last axis holds coordinates."""
        self.require_integer_indices()
        fits = self.indices.type.rank > 0 and 0 < self.indices.dims[-1] <= self.data.type.rank
        self.require(fits, "the indices' last axis must hold between one coordinate and one for each axis")
        *batch, depth = self.indices.dims
        return self.data.type.with_dims(*batch, *self.data.dims[depth:])


@op
class Gather(Indexed):
    """The slices of `data` along `axis` that `indices` names."""

    axis: int = 0

    def infer(self) -> Type:
        self.require_axis(self.axis, self.data)
        self.require_integer_indices()
        return self.data.type.with_dims(*with_axis(self.data.dims, self.axis, *self.indices.dims))


@op
class GatherND(Indexed):
    """The slices of `data` at the coordinates in the last axis of `indices`."""

    def infer(self) -> Type:
        return self.addressed_slices()


@op
class ScatterData(Indexed):
    """`data`, with `slices` written in order at the coordinates in the last axis of `indices`."""

    slices: Node
    mode: ScatterMode = ScatterMode.REPLACE

    def infer(self) -> Type:
        expected = self.addressed_slices()
        self.require(self.slices.type == expected, f"the slices must be {expected}")
        return self.data.type


@op
class RangeCheck(Node):
    """Gives `input` as it is. An element below 0, or not below `limit`, is an error that names `subject`."""

    input: Node
    limit: int
    subject: str

    def infer(self) -> Type:
        self.require(self.input.type.kind is ElemKind.INT64, "the input must be int64")
        return self.input.type


@op
class ArgExtreme(Node):
    """Drops `axis`. The first of equal elements wins, and NaN beats any number."""

    input: Node
    axis: int

    def infer(self) -> Type:
        self.require_axis(self.axis, self.input)
        self.require(self.input.dims[self.axis] > 0, "an empty axis has no extreme")
        return Type(ElemKind.INT64, with_axis(self.input.dims, self.axis))


@op
class ArgMax(ArgExtreme):
    """The position of the largest element."""


@op
class ArgMin(ArgExtreme):
    """The position of the smallest element."""


@op
class TopK(MultiResult):
    """The `k` largest or smallest of the last axis, in order, and their positions.

    The first of equal elements comes first, and NaN is larger than any number.
    """

    input: Node
    k: int
    largest: bool = True

    def infer_results(self) -> tuple[Type, ...]:
        dims = self.input.dims
        self.require(bool(dims) and 0 <= self.k <= dims[-1], f"the last axis cannot give {self.k} elements")
        values = self.input.type.with_dims(*dims[:-1], self.k)
        return values, values.with_kind(ElemKind.INT64)
