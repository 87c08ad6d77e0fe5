"""Positions and lengths that a run supplies."""

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.registry import require


def number(size: int) -> Node:
    return ir.tabulated(ir.Type(ElemKind.INT64, ()), ir.listing, size)


def checked(values: Node, limit: int, subject: str) -> Node:
    """As int64. A run fails, naming `subject`, unless each is at least 0 and below `limit`."""
    require(values.type.kind.is_integer, f"{subject} must hold integers")
    return ir.RangeCheck(build.cast(values, ElemKind.INT64), limit, subject)
