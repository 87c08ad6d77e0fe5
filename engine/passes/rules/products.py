"""Passes on matrix products."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, pairwise

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import broadcast, folded, inverse, joined, reshaped, sliced, transposed
from glowcfg.engine.passes.driver import Context, rewrite, sweep
from glowcfg.engine.passes.patterns import compact, either_way, values_along


@rewrite("FoldMatMulAddIntoFullyConnected")
def add_bias_in_product(node: ir.Add, context: Context) -> Node | None:
    """A MatMul plus the same row for each of its rows is a FullyConnected, even across a Reshape."""
    if not (node.type.kind.is_float and node.type.size):
        return None
    for summand, addend in either_way(node):
        product = summand.input if isinstance(summand, ir.Reshape) else summand
        if not isinstance(product, ir.MatMul) or product.dims[-1:] != node.dims[-1:]:
            continue
        if context.has_one_use(summand, product) and (bias := _repeated_row(addend)):
            return reshaped(ir.FullyConnected(product.lhs, product.rhs, bias), node.dims)
    return None


def _repeated_row(node: Node) -> Node | None:
    core = compact(node)
    if core.type.size == core.dims[-1]:
        return broadcast(reshaped(core, core.dims[-1:]), node.dims[-1:])
    row = values_along(node, node.type.rank - 1)
    return None if row is None else ir.Constant.of(row.copy())


@rewrite("ConvertMatMulToFullyConnected")
def add_zero_bias(node: ir.MatMul, context: Context) -> Node | None:
    """A MatMul is a FullyConnected with a bias of zeros."""
    zeros = ir.Splat(node.type.with_dims(node.dims[1]), 0)
    return ir.FullyConnected(node.lhs, node.rhs, zeros, quantization=node.quantization)


@rewrite("ConvertFullyConnectedToConvolution")
def convolve_single_pixels(node: ir.FullyConnected, context: Context) -> Node | None:
    """A FullyConnected is a 1x1 Convolution of images that have one pixel."""
    (rows, inputs), outputs = node.input.dims, node.dims[1]
    pixels = reshaped(node.input, (rows, 1, 1, inputs))
    filter = reshaped(transposed(node.weights, (1, 0)), (outputs, 1, 1, inputs))
    convolution = ir.Convolution(
        pixels, filter, node.bias, ir.Window.of((1, 1)), quantization=node.quantization
    )
    return ir.Reshape(convolution, node.dims)


@rewrite("ConvertBroadcastedBatchMatMul")
def multiply_batch_at_once(node: ir.BatchMatMul, context: Context) -> Node | None:
    """A BatchMatMul whose right factor is the same for the whole batch is one tall MatMul."""
    core = compact(node.rhs)
    if core is node.rhs or core.dims[0] != 1:
        return None
    batch, rows, depth = node.lhs.dims
    rhs = broadcast(reshaped(core, core.dims[1:]), node.rhs.dims[1:])
    product = ir.MatMul(reshaped(node.lhs, (batch * rows, depth)), rhs, quantization=node.quantization)
    return ir.Reshape(product, node.dims)


@rewrite("MergeTransposeIntoMatMulOrFC")
def reorder_weights_instead(node: ir.MatMul | ir.FullyConnected, context: Context) -> Node | None:
    """A Transpose within each row of the left factor is undone by reordering the rows of the weights."""
    match node.operands:
        case [ir.Reshape(ir.Transpose(source, shuffle) as moved) as rows, ir.Constant() as weights, *bias]:
            keeps_rows = shuffle[:1] == (0,) and rows.dims[0] == source.dims[0] > 0
            if keeps_rows and context.has_one_use(rows, moved):
                unfolded = reshaped(weights, (*moved.dims[1:], node.dims[1]))
                back = (*(axis - 1 for axis in inverse(shuffle)[1:]), len(shuffle) - 1)
                reordered = reshaped(transposed(unfolded, back), weights.dims)
                return node.with_operands(reshaped(source, rows.dims), reordered, *bias)
    return None


@sweep("MergeMatMulOnLHS")
def stack_left_factors(context: Context) -> int:
    """Independent MatMuls with the same right factor are one, on their left factors stacked."""
    groups = _independent_groups(context, shared=1)
    for group in groups:
        _replace_by_parts(
            group, ir.MatMul(folded(joined([each.lhs for each in group], 0)), group[0].rhs), 0, context
        )
    return len(groups)


@sweep("MergeMatMulOnRHS")
def join_right_factors(context: Context) -> int:
    """Independent MatMuls with the same left factor are one, on their right factors side by side."""
    groups = _independent_groups(context, shared=0)
    for group in groups:
        _replace_by_parts(
            group, ir.MatMul(group[0].lhs, folded(joined([each.rhs for each in group], 1))), 1, context
        )
    return len(groups)


def _independent_groups(context: Context, shared: int) -> list[list[ir.MatMul]]:
    """MatMuls that share an operand, and have equally long chains of MatMuls before them.

    One that depends on another has a longer chain, so merging these groups cannot make a cycle.
    """
    if context.config.quantization.load_profile:
        return []  # merged products would share one scale, in which the smaller ones are lost
    function = context.function
    products = [each for each in function.of_kind(ir.MatMul) if not each.type.kind.is_quantized]
    if len({each.operands[shared] for each in products}) == len(products):
        return []
    depths: dict[Node, int] = {}
    for node in function.in_order():
        below = max((depths[each] for each in node.operands), default=0)
        depths[node] = below + 1 if isinstance(node, ir.MatMul) else below
    groups: defaultdict[object, list[ir.MatMul]] = defaultdict(list)
    for product in products:
        groups[product.operands[shared], depths[product]].append(product)
    return [group for group in groups.values() if len(group) > 1]


def _replace_by_parts(nodes: Sequence[Node], whole: Node, axis: int, context: Context) -> None:
    whole.named("", dict.fromkeys(chain.from_iterable(node.origins for node in nodes)))
    start = 0
    for node in nodes:
        context.function.replace(node, sliced(whole, axis, start, node.dims[axis]))
        start += node.dims[axis]


@sweep("MergeBatchedAdd")
def add_before_slicing(context: Context) -> int:
    """Adding the same row to each of the Slices that a batch is cut into is adding it to the batch."""
    groups: defaultdict[object, list[tuple[int, ir.BatchedAdd]]] = defaultdict(list)
    for node in context.function.of_kind(ir.BatchedAdd):
        part = node.batch
        if isinstance(part, ir.Slice) and part.dims[1:] == part.input.dims[1:]:
            groups[part.input, node.slice, node.type.quantization].append((part.starts[0], node))
    merged = 0
    for group in groups.values():
        starts, adds = zip(*sorted(group, key=lambda member: member[0]), strict=True)
        batch = adds[0].batch.input
        sizes = [end - start for start, end in pairwise((*starts, batch.dims[0]))]
        if len(adds) > 1 and starts[0] == 0 and sizes == [each.dims[0] for each in adds]:
            _replace_by_parts(adds, adds[0].with_operands(batch, adds[0].slice), 0, context)
            merged += 1
    return merged
