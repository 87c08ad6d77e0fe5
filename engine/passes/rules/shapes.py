"""Passes that replace a way of moving elements by a cheaper one."""

from dataclasses import replace

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import keeps_order, reshaped, sliced
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.patterns import if_same_type, uniform_value
from glowcfg.engine.symbolic import same


@rewrite("OptimizeReshape")
def merge_reshapes(node: ir.Reshape, context: Context) -> Node | None:
    """Two reshapes in a row are one, or none."""
    inner = node.input
    if isinstance(inner, ir.Reshape) and (context.has_one_use(inner) or same(inner.input.dims, node.dims)):
        return reshaped(inner.input, node.dims)
    return None


@rewrite("OptimizeTransposeIntoReshape")
def reshape_instead_of_transpose(node: ir.Transpose, context: Context) -> Node | None:
    """A Transpose that moves only axes of size 1 is a Reshape."""
    return ir.Reshape(node.input, node.dims) if keeps_order(node.input.dims, node.shuffle) else None


@rewrite("GatherToSlice")
def slice_instead_of_gather(node: ir.Gather, context: Context) -> Node | None:
    """A Gather of one known index is a Slice. An index out of range is left to be reported."""
    index = uniform_value(node.indices) if node.indices.type.size == 1 else None
    size = node.data.dims[node.axis]
    if index is None or not -size <= index < size:
        return None
    return reshaped(sliced(node.data, node.axis, index % size, 1), node.dims)


@rewrite("OptimizeResize")
def tile_instead_of_resize(node: ir.Resize, context: Context) -> Node | None:
    """An axis that grows from one element only repeats it, and a resize to the same size does nothing."""
    source = node.input
    grown = [axis for axis, size in enumerate(source.dims) if size == 1 < node.dims[axis]]
    if not grown:
        return if_same_type(node, source)
    result: Node = replace(
        node, shape=tuple(1 if axis in grown else size for axis, size in enumerate(node.dims))
    )
    result = if_same_type(result, source) or result
    for axis in grown:
        result = ir.Tile(result, node.dims[axis], axis)
    return result


@rewrite("OptimizeInsert")
def skip_overwritten_fill(node: ir.InsertTensor, context: Context) -> Node | None:
    """A Splat that is overwritten entirely need not be filled."""
    if isinstance(node.big, ir.Splat) and node.small.type.size * node.count == node.type.size:
        return replace(node, big=ir.Touch(node.type))
    return None


@rewrite("OptimizeReduceMean")
def pool_instead_of_mean(node: ir.BatchedReduceMean, context: Context) -> Node | None:
    """The mean over the height and width of an NCHW image is an AvgPool, whose Transpose may cancel."""
    image = node.input.type
    is_real = image.kind.is_float or image.kind.is_quantized
    if image.rank != 4 or node.axes != (2, 3) or not image.size or not is_real:
        return None
    pixels = ir.Transpose(node.input, (0, 2, 3, 1))
    return ir.Reshape(
        ir.AvgPool(pixels, ir.Window.of(image.dims[2:]), quantization=node.quantization), node.dims
    )


@rewrite("FoldChannelShuffle")
def recognise_channel_shuffle(node: ir.Reshape, context: Context) -> Node | None:
    """Splitting an axis in two, swapping those and joining them again is a ChannelShuffle."""
    match node.input:
        case ir.Transpose(ir.Reshape(source, split), shuffle) if (
            if_same_type(node, source) and node.type.size
        ):
            for axis in range(node.type.rank if len(split) == node.type.rank + 1 else 0):
                swap = (*range(axis), axis + 1, axis, *range(axis + 2, len(split)))
                if shuffle == swap and source.dims == (
                    *split[:axis],
                    split[axis] * split[axis + 1],
                    *split[axis + 2 :],
                ):
                    return ir.ChannelShuffle(source, split[axis], axis)
    return None
