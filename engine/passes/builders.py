"""Building nodes for rules, without the ones that would do nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from glowcfg.engine import ir, reference, symbolic
from glowcfg.engine.ir import Dims, Node

_ComputationT = TypeVar("_ComputationT", bound=ir.Computation)


def inverse(shuffle: Dims) -> Dims:
    return tuple(sorted(range(len(shuffle)), key=shuffle.__getitem__))


def permuted(values: Sequence[int], shuffle: Dims) -> Dims:
    return tuple(values[axis] for axis in shuffle)


def keeps_order(dims: Dims, shuffle: Dims) -> bool:
    """Whether transposing moves only axes of size 1, and so leaves the elements where they are."""
    moved = [axis for axis in shuffle if dims[axis] != 1]
    return moved == sorted(moved)


def folded(node: Node) -> Node:
    """`node`, or its value if it reads only Constants and Splats. A large value is worked out later."""
    known = node.operands and all(isinstance(each, ir.Constant | ir.Splat) for each in node.operands)
    return reference.fold(node) if known and is_fixed(node) else node


def is_fixed(node: Node) -> bool:
    """Whether no size of the node or of its operands varies."""
    if not symbolic.has_sizes():
        return True
    return not symbolic.varies(*(each.dims for each in (node, *node.operands)), *node.attributes.values())


def reshaped(node: Node, dims: Dims) -> Node:
    if symbolic.same(node.dims, dims):
        return node
    if isinstance(node, ir.Splat):
        return ir.Splat(node.type.with_dims(*dims), node.value)
    if isinstance(node, ir.Reshape):
        node = node.input
    return node if symbolic.same(node.dims, dims) else folded(ir.Reshape(node, dims))


def transposed(node: Node, shuffle: Dims) -> Node:
    if isinstance(node, ir.Transpose):
        shuffle, node = permuted(node.shuffle, shuffle), node.input
    if isinstance(node, ir.Splat):
        return ir.Splat(node.type.with_dims(*permuted(node.dims, shuffle)), node.value)
    return node if shuffle == tuple(sorted(shuffle)) else folded(ir.Transpose(node, shuffle))


def broadcast(node: Node, dims: Dims) -> Node:
    if node.dims == dims:
        return node
    return (
        ir.Splat(node.type.with_dims(*dims), node.value)
        if isinstance(node, ir.Splat)
        else ir.Broadcast(node, dims)
    )


def spread(vector: Node, axis: int, dims: Dims) -> Node:
    """A value for each entry of `axis`, repeated along all the other axes."""
    return broadcast(reshaped(vector, (dims[axis], *[1] * (len(dims) - axis - 1))), dims)


def sliced(node: Node, axis: int, start: int, size: int) -> Node:
    """`size` entries of one axis, and the whole of the others."""
    if symbolic.same(size, node.dims[axis]):
        return node
    starts = ir.with_axis((0,) * node.type.rank, axis, start)
    return ir.Slice(node, starts, ir.with_axis(node.dims, axis, size))


def joined(nodes: Sequence[Node], axis: int) -> Node:
    return nodes[0] if len(nodes) == 1 else ir.Concat(tuple(nodes), axis)


def converted(node: Node, kind: ir.ElemKind) -> Node:
    """The numbers that `node` holds or stands for, in an unquantized kind."""
    if node.type.kind is kind:
        return node
    return folded((ir.Dequantize if node.type.kind.is_quantized else ir.ConvertTo)(node, kind))


def rescaled(node: Node, like: ir.Type) -> Node:
    """A quantized value, under the scale and offset of `like`."""
    if node.type.quantization == like.quantization:
        return node
    return ir.RescaleQuantized(node, quantization=like.quantization)


def emitting(node: _ComputationT, like: ir.Type) -> _ComputationT:
    """A copy of `node` whose result is quantized as `like` is."""
    return replace(node, quantization=like.quantization)


def reading(node: Node, old: Node, new: Node) -> Node:
    """A copy of `node`, of the same type, that reads `new` for `old`. They may differ in scale and offset."""
    source = emitting(node, node.type) if isinstance(node, ir.Computation) else node
    return source.with_operands(*(new if operand is old else operand for operand in node.operands))
