"""Handling nodes by kind."""

from collections.abc import Iterable

from glowcfg.engine.ir.function import post_order
from glowcfg.engine.ir.node import Node


class NodeVisitor:
    """A subclass has a method `visit_<Kind>` for each kind, or family of kinds, that it cares about.

    A node goes to the method for its own kind or else its nearest ancestor's: `visit_Add`, `visit_Binary`,
    and so on up to `visit_Node`.
    """

    def pre(self, node: Node) -> None:
        """Called before each node's method."""

    def post(self, node: Node) -> None:
        """Called after each node's method."""

    def should_visit(self, node: Node) -> bool:
        """Whether `walk` goes to this node, and through it to its operands."""
        return True

    def visit(self, node: Node) -> None:
        """Handle one node, and none of its operands."""
        self.pre(node)
        for kind in type(node).__mro__:
            if method := getattr(self, f"visit_{kind.__name__}", None):
                method(node)
                break
        self.post(node)

    def walk(self, roots: Iterable[Node]) -> None:
        """Visit the roots and all that they read: once each, operands first, at any depth."""
        for node in post_order(roots, skip=lambda node: not self.should_visit(node)):
            self.visit(node)
