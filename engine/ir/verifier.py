"""The verifier: checks again, on a whole function, what building it should have kept true."""

from collections import Counter

from glowcfg.engine.ir.function import Function
from glowcfg.engine.ir.node import GraphError, MultiResult, Node, Result
from glowcfg.engine.ir.storage import Constant, Save
from glowcfg.engine.ir.types import Type


def verify(function: Function) -> None:
    """Raise a `GraphError` that names the first node to break a rule."""
    _require_unique("node", [node.name for node in function])
    _require_unique("output", [save.output.name for save in function.saves])
    checked: set[Node] = set()
    for node in function.in_order():
        try:
            _verify_node(node, function, checked)
        except GraphError as error:
            raise GraphError(f"{node.label} is not valid: {error}") from None
        checked.add(node)
    for node in function:
        if node not in checked:
            raise GraphError(f"{node.label} is part of a cycle")


def _require_unique(what: str, names: list[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise GraphError(f"{count} {what}s are named '{name}'")


def _verify_node(node: Node, function: Function, checked: set[Node]) -> None:
    node.require(node in function, "it is read, but is not in the function")
    for operand in node.operands:
        if operand not in checked:
            raise node.error("it is part of a cycle")
        if node not in function.users(operand):
            raise node.error("an operand does not list it as a user")
        if isinstance(operand, Save):
            raise node.error("a Save gives no value to read")
        if isinstance(operand, MultiResult) and not isinstance(node, Result):
            raise node.error("an operand has several results, and none is picked")
    if (inferred := node.checked_type()) is not node.type and inferred != node.type:
        raise GraphError(f"it is {node.type}, but its operands make it {inferred}")
    if isinstance(node, Constant) and node.payload.is_stored:
        array = node.array
        if (array.dtype, array.shape) != (node.type.dtype, node.dims):
            raise GraphError(f"it is {node.type}, but holds {Type.of(array)}")
