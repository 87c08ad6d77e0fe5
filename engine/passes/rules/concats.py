"""Passes on Concat, and on the Slices that it undoes or that undo it."""

from collections.abc import Sequence
from itertools import accumulate

from glowcfg.engine import ir
from glowcfg.engine.flags import flag_key
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import joined, reshaped, transposed
from glowcfg.engine.passes.driver import Context, Rewrite, rewrite
from glowcfg.engine.passes.patterns import matching_axis
from glowcfg.engine.symbolic import identity

_SINK_TANH_BELOW_CONCAT = flag_key("generic.sink_tanh_below_concat")


def _is_nested(node: Node, axis: int, context: Context) -> bool:
    """Whether `node` is a Concat that only another reads, and both are along `axis`."""
    if not (isinstance(node, ir.Concat) and node.axis == axis and context.has_one_use(node)):
        return False
    [user] = context.users(node)
    return isinstance(user, ir.Concat) and user.axis == axis


@rewrite("OptimizeConcatNodes")
def inline_nested_concats(node: ir.Concat, context: Context) -> Node | None:
    """Concats of Concats along one axis are one."""
    if _is_nested(node, node.axis, context):
        return None  # the outermost takes them all at once, which is linear
    inputs, pending = [], list(node.inputs)
    while pending:
        part = pending.pop()
        if _is_nested(part, node.axis, context):
            pending += part.operands
        else:
            inputs.append(part)
    inputs.reverse()
    return None if tuple(inputs) == node.inputs else ir.Concat(tuple(inputs), node.axis)


def _follows(previous: ir.Slice, part: Node, axis: int) -> bool:
    """Whether `part` is the Slice of the same source that continues `previous` along `axis`."""
    return (
        isinstance(part, ir.Slice)
        and part.input is previous.input
        and part.starts == ir.with_axis(previous.starts, axis, previous.starts[axis] + previous.dims[axis])
        and ir.with_axis(part.dims, axis) == ir.with_axis(previous.dims, axis)
    )


def _run_of_slices(parts: Sequence[Node], start: int, axis: int) -> list[ir.Slice]:
    run: list[ir.Slice] = []
    for position in range(start, len(parts)):
        part = parts[position]
        if not isinstance(part, ir.Slice) or (run and not _follows(run[-1], part, axis)):
            break
        run.append(part)
    return run


@rewrite("OptimizeConcatNodes")
def rejoin_source(node: ir.Concat, context: Context) -> Node | None:
    """All the Slices of a value, in order, are that value."""
    run = _run_of_slices(node.inputs, 0, node.axis)
    return run[0].input if len(run) == len(node.inputs) and run[0].input.type == node.type else None


@rewrite("OptimizeConcatNodes")
def reshape_after_concat(node: ir.Concat, context: Context) -> Node | None:
    """A Reshape of each input is one Reshape of the result, where the joined axis is there before it too."""
    sources = [each.input for each in node.inputs if isinstance(each, ir.Reshape)]
    if len(sources) < len(node.inputs) or not node.type.size:
        return None
    axis = matching_axis(node.inputs[0].dims, node.axis, sources[0].dims)
    if axis is None:
        return None
    fitting = (ir.with_axis(sources[0].dims, axis, each.dims[node.axis]) for each in node.inputs)
    if any(source.dims != dims for source, dims in zip(sources, fitting, strict=True)):
        return None
    return ir.Reshape(joined(sources, axis), node.dims)


@rewrite("OptimizeConcatNodes")
def drop_concat_of_one(node: ir.Concat, context: Context) -> Node | None:
    """Empty inputs add nothing, and a Concat of one input is that input."""
    inputs = [each for each in node.inputs if each.dims[node.axis]] or node.inputs[:1]
    return joined(inputs, node.axis) if len(inputs) < max(len(node.inputs), 2) else None


@rewrite("EliminateConcatSlice")
def take_input_for_slice(node: ir.Concat, context: Context) -> Rewrite:
    """A Slice that cuts one input out of a Concat again is that input."""
    slices = [user for user in context.users(node) if isinstance(user, ir.Slice)]
    if not slices:
        return None
    offsets = accumulate((each.dims[node.axis] for each in node.inputs), initial=0)
    corner = (0,) * node.type.rank
    boxes = {
        identity((ir.with_axis(corner, node.axis, offset), each.dims)): each
        for offset, each in zip(offsets, node.inputs, strict=False)
    }
    return {each: box for each in slices if (box := boxes.get(identity((each.starts, each.dims))))}


@rewrite("EliminateSliceConcat")
def merge_neighbouring_slices(node: ir.Concat, context: Context) -> Node | None:
    """Inputs that are consecutive Slices of one value are one Slice, rearranged if it was cut another way."""
    inputs: list[Node] = []
    position = 0
    while position < len(node.inputs):
        count, merged = _merged_run(node, position, context)
        inputs.append(merged)
        position += count
    return joined(inputs, node.axis) if len(inputs) < len(node.inputs) else None


def _merged_run(node: ir.Concat, start: int, context: Context) -> tuple[int, Node]:
    """How many inputs from `start` on become one, and that one."""
    # Cutting along a neighbouring axis costs a Reshape, or a Transpose too, so it takes a longer run to pay.
    for cut, shortest in ((node.axis, 2), (node.axis - 1, 3), (node.axis + 1, 4)):
        run = _run_of_slices(node.inputs, start, cut) if 0 <= cut < node.type.rank else []
        if len(run) < shortest or not context.has_one_use(*run):
            continue
        first = run[0]
        box = ir.with_axis(first.dims, cut, sum(each.dims[cut] for each in run))
        merged = first.input if box == first.input.dims else ir.Slice(first.input, first.starts, box)
        if cut == node.axis:
            return len(run), merged
        if all(each.dims[cut] == 1 for each in run):
            if cut > node.axis:
                merged = transposed(merged, (*range(node.axis), cut, node.axis, *range(cut + 1, len(box))))
            dims = ir.with_axis(first.dims, node.axis, first.dims[node.axis] * len(run))
            return len(run), reshaped(merged, dims)
    return 1, node.inputs[start]


@rewrite("SinkConversions")
def sink_conversions_below_concat(node: ir.Concat, context: Context) -> Node | None:
    """The same conversion of each input is one conversion of the result."""
    is_conversion = isinstance(node.inputs[0], ir.Quantize | ir.Dequantize | ir.ConvertTo)
    return _sunk(node) if is_conversion else None


@rewrite("SinkConversions")
def sink_tanh_below_concat(node: ir.Concat, context: Context) -> Node | None:
    """A Tanh of each input is one Tanh of the result, under `generic.sink_tanh_below_concat`."""
    is_wanted = context.config.generic.sink_tanh_below_concat and isinstance(node.inputs[0], ir.Tanh)
    sunk = _sunk(node) if is_wanted else None
    if sunk:
        context.journal.acted(_SINK_TANH_BELOW_CONCAT, "moved Tanh from a Concat's inputs to its result")
    return sunk


def _sunk(node: ir.Concat) -> Node | None:
    first = node.inputs[0]
    if any(type(each) is not type(first) for each in node.inputs):
        return None
    sources = tuple(each.operands[0] for each in node.inputs)
    if len({source.type.with_dims() for source in sources}) > 1:
        return None
    return first.with_operands(ir.Concat(sources, node.axis))


@rewrite("SinkConcatBelowQuantize")
def quantize_before_concat(node: ir.Quantize, context: Context) -> Node | None:
    """The inputs of a Concat are quantized instead of its result, so that fewer bytes are copied."""
    match node.input:
        case ir.Concat(inputs, axis) if context.has_one_use(node.input):
            return ir.Concat(tuple(ir.Quantize(each, node.to) for each in inputs), axis)
    return None
