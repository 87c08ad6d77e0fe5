"""Tensors that follow from sizes alone. Precision treats them as the constants that they replace."""

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Node
from glowcfg.engine.precision.rebuilder import VIEWS


def size_derived(function: ir.Function) -> set[Node]:
    """Those that no input's values reach, and that are not folded only because some size varies."""
    if not symbolic.has_sizes():
        return set()
    constant: set[Node] = set()
    derived: set[Node] = set()
    for node in function.in_order():
        if isinstance(node, ir.Placeholder | ir.Save) or not constant.issuperset(node.operands):
            continue
        constant.add(node)
        is_computed = bool(node.operands) and not isinstance(node, VIEWS) and _varies(node)
        if is_computed or isinstance(node, ir.Tabulated) or not derived.isdisjoint(node.operands):
            derived.add(node)
    return derived


def require_constant(node: Node) -> None:
    """Has the compile start again with the sizes fixed that such a tensor follows from."""
    for each in ir.post_order([node]):
        symbolic.fixed((each.dims, *each.attributes.values()))


def _varies(node: Node) -> bool:
    return symbolic.varies(*(each.dims for each in (node, *node.operands)))
