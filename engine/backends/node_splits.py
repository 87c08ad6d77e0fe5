"""Splits a node into pieces that cores or devices can compute side by side, joined by a Concat."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Literal

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import folded, sliced

#: The axis of the result that each way of splitting cuts, under Glow's names.
AXES = {"Data": 0, "Model": 1} | {f"Model_Axis{axis}": axis for axis in range(1, 6)}


def chunk_sizes(extent: int, chunks: int, alignment: int = 1) -> list[int]:
    """Sizes that differ by one at most or, given an alignment, multiples of it and then what is left."""
    chunks = max(1, min(chunks, extent))
    size, extra = divmod(extent, chunks)
    if alignment == 1 or not extent:
        return [size + 1] * extra + [size] * (chunks - extra)
    size += -size % alignment
    return [min(size, extent - start) for start in range(0, extent, size)]


def split(
    function: ir.Function, node: Node, way: Literal["Data", "Model"], chunks: int, alignment: int = 1
) -> bool:
    """Replaces the node by its pieces, if it can be cut that way. Only model-parallel pieces are aligned."""
    joined = in_pieces(node, AXES[way], chunks, alignment)
    if joined:
        function.replace(node, joined)
    return joined is not None


def in_pieces(node: Node, axis: int, chunks: int, alignment: int = 1) -> ir.Concat | None:
    """The node's value, from pieces along one axis of its result. None if there cannot be two."""
    if axis >= node.type.rank or not node.type.size:
        return None
    if isinstance(node, ir.Reshape):
        return _reshape_in_pieces(node, chunks) if axis == 0 else None
    cuts, sizes = _cuts(node, axis), chunk_sizes(node.dims[axis], chunks, alignment if axis else 1)
    if not cuts or len(sizes) < 2:
        return None
    columns = [
        _parts(operand, cuts[index], sizes) if index in cuts else [operand] * len(sizes)
        for index, operand in enumerate(node.operands)
    ]
    return _joined(node, [node.with_operands(*operands) for operands in zip(*columns, strict=True)], axis)


def _cuts(node: Node, axis: int) -> Mapping[int, int]:
    """The axis of each operand that goes with this axis of the result. Other operands are read whole."""
    match node:
        case ir.Elementwise():
            return dict.fromkeys(range(len(node.operands)), axis)
        case ir.FullyConnected() if axis:
            return {1: 1, 2: 0}
        case ir.RowwiseQuantizedFullyConnected() if axis:
            return dict.fromkeys(range(1, 5), 0)
        case ir.MatMul():
            return {axis: axis}
        case ir.BatchMatMul():
            return ({0: 0, 1: 0}, {0: 1}, {1: 2})[axis]
        case ir.FullyConnected() | ir.RowwiseQuantizedFullyConnected() | ir.Windowed() if not axis:
            return {0: 0}
        case ir.Transpose():
            return {0: node.shuffle[axis]}
        case ir.Reduction():
            return {0: [each for each in range(node.input.type.rank) if each not in node.axes][axis]}
        case ir.Tile() | ir.AlongAxis() if axis != node.axis:
            return {0: axis}
        case ir.LayerNormalization() if axis < node.type.rank - node.scale.type.rank:
            return {0: axis}
    return {}


def _reshape_in_pieces(node: ir.Reshape, chunks: int) -> ir.Concat | None:
    if not node.input.dims:
        return None
    before, after = node.input.dims[0], node.dims[0]
    given, made = chunk_sizes(before, chunks), chunk_sizes(after, chunks)
    if len(made) < 2 or (before != after and (before % chunks or after % chunks)):
        return None
    parts = zip(_parts(node.input, 0, given), made, strict=True)
    return _joined(node, [ir.Reshape(part, (size, *node.dims[1:])) for part, size in parts], 0)


def _parts(operand: Node, axis: int, sizes: Sequence[int]) -> Sequence[Node]:
    if isinstance(operand, ir.Splat):
        types = (operand.type.with_dims(*ir.with_axis(operand.dims, axis, size)) for size in sizes)
        return [ir.Splat(each, operand.value) for each in types]
    is_joined = isinstance(operand, ir.Concat) and operand.axis == axis
    if is_joined and [each.dims[axis] for each in operand.operands] == sizes:
        return operand.operands  # so that a chain of split nodes stays in pieces
    starts = accumulate(sizes, initial=0)
    return [folded(sliced(operand, axis, start, size)) for size, start in zip(sizes, starts, strict=False)]


def _joined(node: Node, pieces: Sequence[Node], axis: int) -> ir.Concat:
    named = (piece.named(f"{node.name}.chunk{index}", node.origins) for index, piece in enumerate(pieces))
    return ir.Concat(tuple(named), axis)
