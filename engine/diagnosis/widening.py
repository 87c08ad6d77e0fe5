"""Makes a model that is stored in a short float compute in float32."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.precision.rebuilding import copied, rebuild, serving, succeeding

_SHORT = (ElemKind.FLOAT16, ElemKind.BFLOAT16)


def widen(function: ir.Function) -> None:
    """A function is left as it is if the width of a tensor is part of some node's meaning."""
    if any(node.type.kind in _SHORT for node in function) and not function.of_kind(
        ir.BitCast, ir.SplitTables
    ):
        with suppress(ir.GraphError):
            rebuild(function, _widened)


def _widened(node: Node, operands: Sequence[Node]) -> Node:
    if node.type.kind not in _SHORT:
        return copied(node, operands)
    wide = node.type.with_kind(ElemKind.FLOAT)
    if isinstance(node, ir.Save):
        output = replace(node.output, declared=wide, host_type=None).named(node.output.name)
        return succeeding(node, ir.Save(operands[0], output))
    if not operands:
        return serving(node, ir.ConvertTo(node, ElemKind.FLOAT))
    return copied(node, operands, **({"to": ElemKind.FLOAT} if "to" in node.attribute_fields else {}))
