"""Lowering unweighted embedding sums to weighted ones."""

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.lowering.registry import lowering


@lowering
def lower_unweighted_sum(node: ir.SparseLengthsSum | ir.FusedRowwiseQuantizedSparseLengthsSum) -> Node:
    is_plain = isinstance(node, ir.SparseLengthsSum)
    weighted = ir.SparseLengthsWeightedSum if is_plain else ir.FusedRowwiseQuantizedSparseLengthsWeightedSum
    ones = ir.Splat(node.type.with_dims(*node.indices.dims), 1)
    return weighted(node.data, ones, node.indices, node.lengths, **node.attributes)
