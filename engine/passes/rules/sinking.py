"""Passes that move nodes past each other, so that transposes and reshapes meet and cancel."""

from dataclasses import replace
from typing import Any, TypeGuard

from glowcfg.engine import ir
from glowcfg.engine.flags import flag_key
from glowcfg.engine.ir import Dims, Node
from glowcfg.engine.passes.builders import broadcast, inverse, permuted, reshaped, transposed
from glowcfg.engine.passes.driver import Context, Rewrite, rewrite
from glowcfg.engine.passes.patterns import matching_axis

_HOIST_TANH_ABOVE_SPLIT = flag_key("pipeline.hoist_tanh_above_split")


@rewrite("SinkCode")
def merge_transposes(node: ir.Transpose, context: Context) -> Node | None:
    """Two transposes in a row are one, or none."""
    if isinstance(node.input, ir.Transpose):
        source, shuffle = node.input.input, permuted(node.input.shuffle, node.shuffle)
        return source if shuffle == tuple(sorted(shuffle)) else ir.Transpose(source, shuffle)
    return node.input if node.shuffle == tuple(sorted(node.shuffle)) else None


@rewrite("SinkCode")
def sink_transposes_of_operands(node: ir.Elementwise | ir.Concat, context: Context) -> Node | None:
    """Operands that are transposed alike are transposed once, afterwards. Constants and repeats adapt."""
    shuffle = next((each.shuffle for each in node.operands if _is_transposed_variable(each)), None)
    if shuffle is None or not all(_adapts(each, shuffle) for each in node.operands):
        return None
    operands = tuple(_untransposed(each, shuffle) for each in node.operands)
    if isinstance(node, ir.Concat):
        return ir.Transpose(ir.Concat(operands, shuffle[node.axis]), shuffle)
    return ir.Transpose(node.with_operands(*operands), shuffle)


def _is_transposed_variable(node: Node) -> TypeGuard[ir.Transpose]:
    return isinstance(node, ir.Transpose) and not isinstance(node.input, ir.Constant)


def _adapts(operand: Node, shuffle: Dims) -> bool:
    if _is_transposed_variable(operand):
        return operand.shuffle == shuffle
    return isinstance(operand, ir.Splat | ir.Constant | ir.Broadcast | ir.Transpose)


def _untransposed(operand: Node, shuffle: Dims) -> Node:
    back = inverse(shuffle)
    if isinstance(operand, ir.Broadcast):
        source = operand.input
        ranked = reshaped(source, (1,) * (len(back) - source.type.rank) + source.dims)
        return broadcast(transposed(ranked, back), permuted(operand.dims, back))
    return transposed(operand, back)


@rewrite("SinkCode")
def sink_transpose_past_axis(
    node: ir.Tile | ir.ChannelShuffle | ir.BatchNormalization | ir.Gather, context: Context
) -> Node | None:
    """A node that works along one axis works along it where it was before the Transpose."""
    source = node.operands[0]
    if not _is_transposed_variable(source) or (isinstance(node, ir.Gather) and node.indices.type.rank != 1):
        return None
    moved: dict[str, Any] = {node.operand_fields[0]: source.input, "axis": source.shuffle[node.axis]}
    return ir.Transpose(replace(node, **moved), source.shuffle)


@rewrite("SinkCode")
def sink_transpose_past_box(node: ir.Pad | ir.Slice | ir.Resize, context: Context) -> Node | None:
    """A node with an amount for each axis comes before the Transpose, with its amounts reordered."""
    if not _is_transposed_variable(node.input):
        return None
    source, shuffle = node.input.input, node.input.shuffle
    back = inverse(shuffle)
    moved: Node
    if isinstance(node, ir.Pad):
        pads = permuted(node.pads, back) + permuted(node.pads[len(back) :], back)
        moved = replace(node, input=source, pads=pads)
    elif isinstance(node, ir.Slice):
        moved = ir.Slice(source, permuted(node.starts, back), permuted(node.shape, back))
    else:
        moved = replace(node, input=source, shape=permuted(node.shape, back))
    return ir.Transpose(moved, shuffle)


@rewrite("SinkCode")
def sink_relus_below_concat(node: ir.Concat, context: Context) -> Node | None:
    """A Relu on each input is one Relu on the result, unless a product could absorb it where it is."""
    relus = [each for each in node.inputs if isinstance(each, ir.Relu) and each.type == each.input.type]
    if len(relus) < len(node.inputs) or not context.has_one_use(*relus):
        return None
    if any(isinstance(relu.input, ir.Filtered | ir.FullyConnected | ir.BatchNormalization) for relu in relus):
        return None
    return ir.Relu(ir.Concat(tuple(relu.input for relu in relus), node.axis))


@rewrite("SinkCode")
def sink_reshape_past_normalization(node: ir.BatchNormalization, context: Context) -> Node | None:
    """A BatchNormalization comes before a Reshape that leaves its channels whole."""
    if not isinstance(node.input, ir.Reshape):
        return None
    source = node.input.input
    axis = matching_axis(node.dims, node.axis, source.dims)
    return None if axis is None else ir.Reshape(replace(node, input=source, axis=axis), node.dims)


def _past_reshape(node: Node, context: Context) -> Node | None:
    """Reshapes that have met go on as one. Otherwise each node of a chain would pass each before it."""
    source = node.operands[0]
    while len(node.operands) == 1 and isinstance(source, ir.Reshape) and context.has_one_use(source):
        source = source.input
    return None if source is node.operands[0] else reshaped(node.with_operands(source), node.dims)


@rewrite("SinkCode")
def sink_reshape_past_conversion(node: ir.Quantize | ir.ConvertTo, context: Context) -> Node | None:
    """A conversion comes before a Reshape."""
    return _past_reshape(node, context)


@rewrite("SinkReshapes")
def sink_reshape(node: ir.Elementwise, context: Context) -> Node | None:
    """An element-wise node with one operand comes before a Reshape."""
    return _past_reshape(node, context)


@rewrite("SinkCode")
def slice_before_normalization(node: ir.Slice, context: Context) -> Node | None:
    """Only the part that is kept is normalised, if it has all the channels."""
    norm = node.input
    if not isinstance(norm, ir.BatchNormalization) or not context.has_one_use(norm):
        return None
    whole_channels = node.dims[norm.axis] == norm.dims[norm.axis]
    return replace(norm, input=node.with_operands(norm.input)) if whole_channels else None


@rewrite("HoistCode")
def transpose_before_tile(node: ir.Transpose, context: Context) -> Node | None:
    """One copy is transposed instead of all of them."""
    match node.input:
        case ir.Tile(source, count, axis):
            return ir.Tile(ir.Transpose(source, node.shuffle), count, node.shuffle.index(axis))
    return None


@rewrite("HoistCode")
def hoist_tanh_above_slices(node: ir.Tanh, context: Context) -> Rewrite:
    """A Tanh on each Slice of a value is one Tanh on the value, under `pipeline.hoist_tanh_above_split`."""
    if not context.config.pipeline.hoist_tanh_above_split or not isinstance(node.input, ir.Slice):
        return None
    source = node.input.input
    whole = node.with_operands(source)
    replacements: dict[Node, Node] = {}
    for part in context.users(source):
        if isinstance(part, ir.Slice):
            users = list(context.users(part))
            if len(users) != 1 or not isinstance(users[0], ir.Tanh) or users[0].attributes != node.attributes:
                return None
            replacements[users[0]] = part.with_operands(whole)
    if len(replacements) < 2:
        return None
    context.journal.acted(_HOIST_TANH_ABOVE_SPLIT, "moved Tanh above the slices that it was on")
    return replacements
