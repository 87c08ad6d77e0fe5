"""Making a function anew, for changes of type that no single replacement could make."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from glowcfg.engine import ir
from glowcfg.engine.flags import FlagKey
from glowcfg.engine.ir import Node

#: The kinds that show some or all of one operand's elements in another order.
VIEWS = (ir.Reshape, ir.Transpose, ir.Broadcast, ir.Tile, ir.Slice, ir.StridedSlice)

_NodeT = TypeVar("_NodeT", bound=Node)


def rebuild(function: ir.Function, convert: Callable[[Node, Sequence[Node]], Node]) -> None:
    """Call `convert` on each node, with what it returned for the operands, and keep what the Saves became."""
    saves = function.saves
    converted: dict[Node, Node] = {}
    for node in ir.post_order(saves):
        converted[node] = convert(node, [converted[operand] for operand in node.operands])
    if all(converted[save] is save for save in saves):
        return
    for old, new in converted.items():
        if new is not old:
            for listener in function.listeners:
                listener(old, new)
    for root in (*function.unused(), *saves):  # first, so that the new nodes can have the old ones' names
        function.erase(root)
    for save in saves:
        function.add(converted[save])


def rebuilt_trip(
    results: Sequence[Node], known: Mapping[Node, Node], convert: Callable[[Node, Sequence[Node]], Node]
) -> list[Node]:
    """As `rebuild`, for the results of a loop that was opened. `known` has what is converted already."""
    converted = dict(known)
    for node in ir.post_order(results, skip=known.__contains__):
        converted[node] = convert(node, [converted[operand] for operand in node.operands])
    return [converted[each] for each in results]


def copied(node: _NodeT, operands: Sequence[Node], **changes: Any) -> _NodeT:
    """`node` with these operands and attributes, under its own name."""
    if not changes and tuple(operands) == node.operands:
        return node
    return succeeding(node, replace(node.with_operands(*operands), **changes))


def succeeding(old: Node, new: _NodeT) -> _NodeT:
    return new.named(old.name, old.origins)


def serving(node: Node, helper: _NodeT) -> _NodeT:
    """Mark a new node as part of `node`, so that messages about it use the model's name for that."""
    return helper.named("", node.origins or (node.name,))


def survivors(function: ir.Function, made: Mapping[FlagKey, Sequence[Node]]) -> dict[FlagKey, int]:
    """For each flag, how many of the nodes that were made because of it have reached the function."""
    counts = {key: sum(node in function for node in nodes) for key, nodes in made.items()}
    return {key: count for key, count in counts.items() if count}
