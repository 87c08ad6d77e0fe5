"""Copies of nodes whose sizes vary, at one set of sizes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

from glowcfg.engine.ir.function import Function, Module, post_order
from glowcfg.engine.ir.node import MultiResult, Node
from glowcfg.engine.ir.ops.movement import Touch
from glowcfg.engine.ir.storage import Constant
from glowcfg.engine.symbolic import Valuation

_NodeT = TypeVar("_NodeT", bound=Node)


@dataclass(frozen=True, eq=False)
class Body:
    """The nodes within another, operands first. They read the parameters in place of the real operands."""

    parameters: tuple[Node, ...]
    nodes: tuple[Node, ...]

    def at_sizes(self, sizes: Valuation) -> Self:
        copies = copies_at_sizes([*self.parameters, *self.nodes], sizes)
        return type(self)(*(tuple(copies[each] for each in nodes) for nodes in (self.parameters, self.nodes)))

    def __repr__(self) -> str:
        return "+".join(node.kind for node in self.nodes)


def _attribute(value: Any, sizes: Valuation) -> Any:
    if isinstance(value, Node):  # the output of a Save
        return at_sizes(value, sizes)
    return value.at_sizes(sizes) if isinstance(value, Body) else sizes.of(value)


def _copy(node: _NodeT, operands: Iterable[Node], sizes: Valuation) -> _NodeT:
    attributes = {name: _attribute(value, sizes) for name, value in node.attributes.items()}
    return replace(node, **node.distribute(tuple(operands)), **attributes).named(node.name, node.origins)


def at_sizes(node: _NodeT, sizes: Valuation) -> _NodeT:
    """The node alone: it reads stand-ins for its operands."""
    if not sizes.values or isinstance(node, Constant):
        return node
    return _copy(node, (_stand_in(each, sizes) for each in node.operands), sizes)


def _stand_in(node: Node, sizes: Valuation) -> Node:
    if isinstance(node, Constant | MultiResult):
        return at_sizes(node, sizes)
    return Touch(sizes.of(node.type)).named(node.name, node.origins)


def copies_at_sizes(
    roots: Iterable[Node], sizes: Valuation, made: Mapping[Node, Node] | None = None
) -> dict[Node, Node]:
    """A loose copy of the roots and all that they read, beside the copies that are `made` already."""
    copies = dict(made or {})
    for node in post_order(roots, skip=copies.__contains__):
        is_shared = isinstance(node, Constant)
        copies[node] = node if is_shared else _copy(node, map(copies.__getitem__, node.operands), sizes)
    return copies


def function_at_sizes(function: Function, sizes: Valuation) -> Function:
    copy = Module().create_function(function.name)
    for node in copies_at_sizes([*function.inputs, *function.saves], sizes).values():
        copy.add(node)
    return copy
