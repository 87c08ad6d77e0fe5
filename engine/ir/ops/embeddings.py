"""Lookups in embedding tables. As for Gather, a negative index counts from the end of its table."""

from dataclasses import field

from glowcfg.engine.ir.enums import LengthsMode, SplitEmbeddingPoolingMode, SplitEmbeddingSparseType
from glowcfg.engine.ir.node import Node, op
from glowcfg.engine.ir.ops.movement import Splat
from glowcfg.engine.ir.types import Dims, ElemKind, Type

# For each fused kind: the bits of a value, and the kind of the scale and offset that end each row.
FUSED_ROWS = {
    ElemKind.UINT8_FUSED: (8, ElemKind.FLOAT),
    ElemKind.UINT8_FUSED_FP16: (8, ElemKind.FLOAT16),
    ElemKind.UINT4_FUSED: (4, ElemKind.FLOAT),
    ElemKind.UINT4_FUSED_FP16: (4, ElemKind.FLOAT16),
}


def fused_type(kind: ElemKind, rows: int, width: int) -> Type:
    """The type of a fused table of `rows` by `width` values."""
    bits, pair = FUSED_ROWS[kind]
    return Type(kind, (rows, width * bits // 8 + 2 * pair.dtype.itemsize))


def fused_width(table: Type) -> int:
    """How many values a row of a fused table holds."""
    bits, pair = FUSED_ROWS[table.kind]
    return (table.dims[1] - 2 * pair.dtype.itemsize) * 8 // bits


class EmbeddingLookup(Node):
    """Reads the rows of a table that `indices` names. Sums are kept in float32 unless a node says not."""

    indices: Node

    @property
    def tables(self) -> tuple[Node, ...]:
        """The operands that hold the rows."""
        return self.operands[:1]

    def require_index_lists(self, **lists: Node) -> None:
        for name, each in lists.items():
            fits = each.type.rank == 1 and each.type.kind in (ElemKind.INT32, ElemKind.INT64)
            self.require(fits, f"the {name.replace('_', ' ')} must be a list of int32 or int64")

    def require_weights(self, weights: Node) -> None:
        fits = weights.dims == self.indices.dims and weights.type.kind.is_float
        self.require(fits, "each index needs a floating-point weight")


@op
class Pooling(EmbeddingLookup):
    lengths_mode: LengthsMode = field(default=LengthsMode.Variable, kw_only=True)
    average_length: float | None = field(default=None, kw_only=True)  # a hint for cost models
    mean: bool = field(default=False, kw_only=True)  # each sum is divided by its bag's length


class Bags(Pooling):
    """Sums the weighted rows of each bag of indices. An empty bag gives zeros.

    A kind has either `lengths`, where each bag takes the next so many indices, or `offsets`, where each
    starts. Indices that are in no bag are never looked at.
    """

    data: Node

    @property
    def index_weights(self) -> Node | None:
        """The weight of each index, unless they are all known to be 1."""
        weights: Node | None = getattr(self, "weights", None)
        return None if isinstance(weights, Splat) and weights.value == 1 else weights

    @property
    def bounds(self) -> Node:
        """The lengths or the offsets."""
        return self.operands[-1]

    @property
    def bag_count(self) -> int:
        return self.bounds.dims[0]

    def row_type(self) -> Type:
        """The type of one bag's sum."""
        fits = self.data.type.kind.is_float and self.data.type.rank > 0
        self.require(fits, "the table must have rows of floating-point values")
        return self.data.type.with_dims(*self.data.dims[1:])

    def infer(self) -> Type:
        self.require_index_lists(indices=self.indices, lengths_or_offsets=self.bounds)
        if (weights := getattr(self, "weights", None)) is not None:
            self.require_weights(weights)
        row = self.row_type()
        return row.with_dims(self.bag_count, *row.dims)


@op
class QuantizedRows(Pooling):
    to: ElemKind | None = field(default=None, kw_only=True)  # None is the kind of the rows' scales
    fp16_accumulation: bool = field(default=False, kw_only=True)  # the sum is rounded after each row


class RowwiseBags(QuantizedRows, Bags):
    """Bags of rows whose values are `scale * q + offset`, with a scale and offset for each row."""

    def row_type(self) -> Type:
        table = self.data.type
        self.require(table.kind in FUSED_ROWS and table.rank == 2, "the table must be a fused matrix")
        self.require(fused_width(table) > 0, "each row needs values, a scale and an offset")
        return self.sum_type(FUSED_ROWS[table.kind][1], (fused_width(table),))

    def sum_type(self, default: ElemKind, dims: Dims) -> Type:
        kind = self.to or default
        self.require(kind in (ElemKind.FLOAT, ElemKind.FLOAT16), "the result must be float32 or float16")
        return Type(kind, dims)


class OffsetBags(Bags):
    """Bag `i` ends at `offsets[i + 1]`. Without `has_end_offset`, the last one ends with the indices."""

    has_end_offset: bool

    @property
    def bag_count(self) -> int:
        return self.bounds.dims[0] - 1 if self.has_end_offset else self.bounds.dims[0]


@op
class SparseLengthsSum(Bags):
    data: Node
    indices: Node
    lengths: Node


@op
class SparseLengthsWeightedSum(Bags):
    data: Node
    weights: Node
    indices: Node
    lengths: Node


@op
class EmbeddingBag(OffsetBags):
    data: Node
    weights: Node
    indices: Node
    offsets: Node
    has_end_offset: bool = False


@op
class RowwiseQuantizedSparseLengthsWeightedSum(RowwiseBags):
    """The rows' scales and offsets are tensors of their own."""

    data: Node
    scales: Node
    row_offsets: Node
    weights: Node
    indices: Node
    lengths: Node

    @property
    def tables(self) -> tuple[Node, ...]:
        return self.data, self.scales, self.row_offsets

    def row_type(self) -> Type:
        is_bytes = self.data.type.kind in (ElemKind.UINT8, ElemKind.UINT8Q) and self.data.type.rank > 0
        self.require(is_bytes, "the table must have rows of uint8")
        fits = self.scales.type == self.row_offsets.type and self.scales.dims == self.data.dims[:1]
        self.require(fits and self.scales.type.kind.is_float, "each row needs a float scale and offset")
        return self.sum_type(self.scales.type.kind, self.data.dims[1:])


@op
class FusedRowwiseQuantizedSparseLengthsSum(RowwiseBags):
    data: Node
    indices: Node
    lengths: Node


@op
class FusedRowwiseQuantizedSparseLengthsWeightedSum(RowwiseBags):
    data: Node
    weights: Node
    indices: Node
    lengths: Node


@op
class EmbeddingBagByteRowwiseOffsets(RowwiseBags, OffsetBags):
    data: Node
    weights: Node
    indices: Node
    offsets: Node
    has_end_offset: bool = False


@op
class Embedding(EmbeddingLookup):
    """The row of each index, or zeros where the index is `pad_index`."""

    data: Node
    indices: Node
    pad_index: int = -1  # negative for none

    def infer(self) -> Type:
        self.require(self.data.type.rank == 2 and self.data.type.kind.is_float, "the table must be a matrix")
        is_index = self.indices.type.kind in (ElemKind.INT32, ElemKind.INT64)
        self.require(is_index, "indices must be int32 or int64")
        self.require(self.pad_index < self.data.dims[0], "the padding index must be a row of the table")
        return self.data.type.with_dims(*self.indices.dims, self.data.dims[1])


class BatchedTables(EmbeddingLookup):
    """Bags in several tables at once. Bag `b` of table `t` starts at `offsets[t * batch + b]`."""

    offsets: Node

    def batch_size(self, table_bounds: Node) -> int:
        self.require_index_lists(indices=self.indices, offsets=self.offsets, table_bounds=table_bounds)
        tables, bags = table_bounds.dims[0] - 1, self.offsets.dims[0] - 1
        fits = tables > 0 and bags >= 0 and bags % tables == 0
        self.require(fits, "each table needs the same number of offsets, and one more must end the last")
        return bags // tables


@op
class BatchedUnaryEmbeddingsBags(BatchedTables):
    """`data` is [tasks, rows of all tables, 1], and the result [tasks, batch, tables]."""

    data: Node
    table_offsets: Node
    offsets: Node
    indices: Node

    def infer(self) -> Type:
        fits = self.data.type.kind.is_float and self.data.dims[2:] in ((), (1,)) and self.data.type.rank > 1
        self.require(fits, "the table must hold one floating-point value for each task and row")
        batch = self.batch_size(self.table_offsets)
        return self.data.type.with_dims(self.data.dims[0], batch, self.table_offsets.dims[0] - 1)


@op
class SplitTables(BatchedTables):
    """Tables of any type, packed into two buffers of bytes. A quantized row starts with its scale and offset.

    Table `t` fills the result's columns from `dim_offsets[t]` to `dim_offsets[t + 1]`. EP_NONE is for bags
    of one index, and sums any others.
    """

    dev_weights: Node
    uvm_weights: Node
    weights_placements: Node
    weights_offsets: Node
    weights_types: Node
    dim_offsets: Node
    indices: Node
    offsets: Node
    total_dims: int = field(kw_only=True)
    pooling: SplitEmbeddingPoolingMode = field(default=SplitEmbeddingPoolingMode.EP_SUM, kw_only=True)
    output_type: SplitEmbeddingSparseType = field(default=SplitEmbeddingSparseType.EST_FLOAT, kw_only=True)
    row_alignment: int = field(default=16, kw_only=True)  # in bytes
    fp32_headers: bool = field(default=False, kw_only=True)  # scale and offset are float32, not float16

    @property
    def tables(self) -> tuple[Node, ...]:
        return self.dev_weights, self.uvm_weights

    def infer(self) -> Type:
        batch = self.batch_size(self.dim_offsets)
        are_bytes = all(each.type.dtype.name == "uint8" for each in self.tables)
        self.require(are_bytes, "the weights must be buffers of uint8")
        for each in (self.weights_placements, self.weights_offsets, self.weights_types):
            fits = each.dims == (self.dim_offsets.dims[0] - 1,) and each.type.dtype.kind in "iu"
            self.require(fits, "each table needs an integer placement, offset and type")
        self.require(self.pooling is not SplitEmbeddingPoolingMode.EP_TOTAL, "EP_TOTAL is not a pooling mode")
        self.require(self.row_alignment > 0, "the row alignment must be positive")
        is_wide = self.output_type is SplitEmbeddingSparseType.EST_FLOAT
        return Type(ElemKind.FLOAT if is_wide else ElemKind.FLOAT16, (batch, self.total_dims))


@op
class IntNBitSplitEmbeddingBags(SplitTables):
    """Every index has the weight 1."""


@op
class IntNBitSplitEmbeddingWeightedBags(SplitTables):
    weights: Node

    def infer(self) -> Type:
        self.require_weights(self.weights)
        return super().infer()
