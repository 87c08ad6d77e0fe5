"""Passes that remove what is unused, repeated or without effect."""

import hashlib
from collections import defaultdict

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.driver import Context, rewrite, sweep
from glowcfg.engine.passes.patterns import if_same_type, uniform_value
from glowcfg.engine.symbolic import same

_SAMPLES = 16


@sweep("EmptyPass")
def do_nothing(context: Context) -> int:
    """A place in a pipeline at which to dump or verify the graph."""
    return 0


@sweep("DCE")
def erase_unused(context: Context) -> int:
    """A node that no output depends on goes. Inputs stay."""
    return sum(len(context.function.erase(node)) for node in context.function.unused())


@sweep("CSE")
def merge_equal_constants(context: Context) -> int:
    """Constants of one type and the same bits become one, across the module."""
    function = context.function
    alike: defaultdict[object, list[ir.Constant]] = defaultdict(list)
    for constant in function.module.constants:
        if constant in function or not function.find(constant.name):
            alike[constant.type, constant.layout, _fingerprint(constant, whole=False)].append(constant)
    merged = 0
    for group in (group for group in alike.values() if len(group) > 1):
        first: dict[bytes, ir.Constant] = {}
        for constant in group:
            kept = first.setdefault(_fingerprint(constant, whole=True), constant)
            if kept is not constant and constant in function:
                function.replace(constant, kept)
                merged += 1
    return merged


def _fingerprint(constant: ir.Constant, whole: bool) -> bytes:
    """A large weight is read whole only if a sample of it matches another's. A recipe is never worked out."""
    if not constant.payload.is_stored or constant.type.nbytes <= ir.SMALL_BYTES:
        return constant.payload.key
    array = constant.array
    if whole:
        return hashlib.blake2b(np.ascontiguousarray(array).view(np.uint8).data).digest()
    return array.flat[:: array.size // _SAMPLES].tobytes()


@sweep("CSE")
def merge_equal_nodes(context: Context) -> int:
    """Nodes of one kind with the same operands and attributes become one."""
    function, merged = context.function, 0
    first: dict[object, Node] = {}
    for node in function.in_order():
        if (kept := first.setdefault(ir.node_key(node), node)) is not node:
            function.replace(node, kept)
            merged += 1
    return merged


@rewrite("EliminateNoop")
def drop_whole_copy(
    node: ir.Slice | ir.StridedSlice | ir.Tile | ir.Broadcast, context: Context
) -> Node | None:
    """A slice of everything, or a single copy, is its input."""
    reverses = isinstance(node, ir.StridedSlice) and min(node.steps, default=1) < 0
    return None if reverses else if_same_type(node, node.input)


@rewrite("EliminateNoop")
def drop_empty_pad(node: ir.Pad, context: Context) -> Node | None:
    """A Pad that adds and crops nothing is its input. Pads that cancel out still shift the data."""
    return node.input if all(same(each, 0) for each in node.pads) else None


@rewrite("EliminateNoop")
def drop_pool_of_one(node: ir.MaxPool | ir.AvgPool, context: Context) -> Node | None:
    """A pool over each single element is its input."""
    window = node.window
    is_trivial = all(size == 1 for size in window.kernels + window.strides) and not any(window.pads)
    return if_same_type(node, node.input) if is_trivial else None


@rewrite("EliminateNoop")
def choose_known_side(node: ir.Select, context: Context) -> Node | None:
    """A Select whose condition is the same everywhere is one of its sides."""
    condition = uniform_value(node.condition)
    return None if condition is None else if_same_type(node, node.lhs if condition else node.rhs)
