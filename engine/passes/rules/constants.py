"""Passes that work out at compile time what does not depend on an input."""

from dataclasses import replace

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import broadcast, is_fixed, reshaped
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.names import QUANTIZE_CONSTANTS
from glowcfg.engine.passes.patterns import compact, uniform_value
from glowcfg.engine.symbolic import same
from glowcfg.errors import InputError

#: Folding may turn a few values into this many, and no more, since the result is held with the weights.
_MAX_GROWTH = 2**22
_REARRANGING = (ir.Broadcast, ir.Reshape, ir.Transpose, ir.Slice, ir.StridedSlice, ir.Tile)


def _source(node: Node) -> Node:
    return node.input if isinstance(node, ir.Broadcast) else node


def _is_known(node: Node) -> bool:
    return isinstance(_source(node), (ir.Constant, ir.Splat))


def _held(node: Node) -> int:
    """How many elements are stored for a known value."""
    return _source(node).type.size if isinstance(_source(node), ir.Constant) else 1


@rewrite("ConstantFold")
def fold_constant(node: Node, context: Context) -> Node | None:
    """A node whose operands are all known becomes a Constant. What is repeated stays a Broadcast or a Splat.

    Quantize waits until the scales are final. A node that fails is left to fail when the network runs.
    """
    operands = node.source.operands if isinstance(node, ir.Result) else node.operands
    if not operands or not all(map(_is_known, operands)):
        return None
    if isinstance(node, ir.Save | ir.Quantize | ir.MultiResult):
        return None
    if isinstance(node, ir.Broadcast) and isinstance(node.input, ir.Constant) and node.input.type.size != 1:
        return None
    core = _without_repeats(node)
    if not is_fixed(core) or (core is node and not _is_worth_folding(node, operands)):
        return None
    try:
        constant = reference.fold(core)
    except InputError:
        return None
    if not same(constant.dims, node.dims) and constant.type.size == 1:
        return ir.Splat(node.type, uniform_value(constant))
    if constant not in context.function:
        constant.named(f"{node.name}.constfold", node.origins)
    return broadcast(constant, node.dims)


def _without_repeats(node: Node) -> Node:
    """A smaller node that broadcasts to this one, or else the node itself."""
    if not isinstance(node, ir.Elementwise):
        return compact(node)
    if all(isinstance(operand, ir.Constant) for operand in node.operands) or not node.type.size:
        return node
    cores = [compact(operand) for operand in node.operands]
    dims = tuple(max(sizes) for sizes in zip(*(core.dims for core in cores), strict=True))
    smaller = node.with_operands(*(broadcast(core, dims) for core in cores))
    return (
        smaller
        if is_fixed(smaller) and not same(dims, node.dims) and _is_worth_folding(smaller, node.operands)
        else node
    )


def _is_worth_folding(node: Node, operands: tuple[Node, ...]) -> bool:
    held = sum(map(_held, operands))
    if isinstance(node, _REARRANGING) and not isinstance(operands[0], ir.Constant):
        return node.type.size <= held
    return max(each.type.size for each in (node, *node.operands)) <= max(held, _MAX_GROWTH)


@rewrite("ConstantFold")
def store_uniform_filter(node: ir.Filtered, context: Context) -> Node | None:
    """A convolution's Splat filter or bias becomes a Constant, which other passes can fold things into."""
    weights = node.operands[1:]
    if not any(isinstance(each, ir.Splat) for each in weights):
        return None
    stored = (reference.fold(each) if isinstance(each, ir.Splat) else each for each in weights)
    return node.with_operands(node.input, *stored)


@rewrite(QUANTIZE_CONSTANTS)
def quantize_constant(node: ir.Quantize, context: Context) -> Node | None:
    """A quantized weight is stored in its integers."""
    return reference.fold(node) if isinstance(node.input, ir.Constant) else None


def _moved_constant(node: ir.Reshape | ir.Transpose, context: Context) -> Node | None:
    match node.input:
        case ir.Constant(layout=layout):
            constant = reference.fold(node)
            if isinstance(node, ir.Transpose) and layout != ir.ANY_LAYOUT:
                return replace(constant, layout=ir.transposed_layout(layout, node.shuffle))
            return constant
        case ir.Quantize(ir.Constant() as weights, to) if context.has_one_use(node.input):
            return ir.Quantize(reference.fold(node.with_operands(weights)), to)
    return None


@rewrite("TransposeConstants")
def transpose_constant(node: ir.Transpose, context: Context) -> Node | None:
    """A Constant is transposed at compile time, under its Quantize if it has one."""
    return _moved_constant(node, context)


@rewrite("OptimizeReshape")
def reshape_constant(node: ir.Reshape, context: Context) -> Node | None:
    """A Constant or a Splat is reshaped at compile time, under its Quantize if it has one."""
    if isinstance(node.input, ir.Splat) or same(node.dims, node.input.dims):
        return reshaped(node.input, node.dims)
    return _moved_constant(node, context)


@rewrite("FoldSlicesIntoConstants")
def slice_constant(node: ir.Slice, context: Context) -> Node | None:
    """A Constant is sliced at compile time."""
    return reference.fold(node) if isinstance(node.input, ir.Constant) else None


@rewrite("OptimizeSplat")
def slice_or_clip_splat(node: ir.Slice | ir.Clip, context: Context) -> Node | None:
    """A Splat that is sliced or clipped is a Splat."""
    if not isinstance(node.input, ir.Splat) or not node.type.size:
        return None
    return ir.Splat(node.type, uniform_value(reference.fold(_without_repeats(node))))
