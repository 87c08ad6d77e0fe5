"""Nodes that stand for several, which one kernel call computes together."""

from collections.abc import Sequence

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array, Body, Node


@ir.op
class Fused(Node):
    inputs: tuple[Node, ...]
    body: Body

    def infer(self) -> ir.Type:
        fits = [each.type for each in self.inputs] == [each.type for each in self.body.parameters]
        self.require(fits, "the operands must have the types that were fused")
        return self.body.nodes[-1].type

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> "Fused":
        """One node for `nodes`, which come operands first. Only the last may have users outside them."""
        outside = dict.fromkeys(each for node in nodes for each in node.operands if each not in nodes)
        copies: dict[Node, Node] = {each: ir.Touch(each.type) for each in outside}
        for node in nodes:
            copy = node.with_operands(*(copies[operand] for operand in node.operands))
            copies[node] = copy.named(node.name, node.origins)
        body = Body(tuple(copies[each] for each in outside), tuple(copies[node] for node in nodes))
        return cls(tuple(outside), body)


@ir.op
class FusedElementwise(Fused):
    """Element-wise nodes, run in one pass over memory."""


@ir.op
class FusedProduct(Fused):
    """A product or convolution, then an addition, an activation or both. Reshapes may come between."""


@ir.op
class FusedIntegerProduct(Fused):
    """An integer product, scaled to float32. Then may come a bias, a residual and an activation."""

    has_bias: bool = False


@reference.semantics.register
def _fused(node: Fused, *operands: Array) -> Array:
    bound = dict(zip(node.body.parameters, operands, strict=True))
    return reference.evaluate_graph(node.body.nodes[-1:], bound)[0]
