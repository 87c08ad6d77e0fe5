"""How a lowering becomes a rule of the Lower pass."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import converted
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.names import LOWER

_LoweringT = TypeVar("_LoweringT", bound=Callable[[Any], Node])


def lowering(expand: _LoweringT) -> _LoweringT:
    """State how to lower the kinds in the parameter's annotation.

    Arithmetic on quantized or 16-bit values reaches `expand` widened to float32, and is rounded once at
    the end, as the node itself would have been.
    """

    @wraps(expand)
    def rule(node: Node, context: Context) -> Node | None:
        if not context.target.lowers(node):
            return None
        if not isinstance(node, ir.Computation) or not any(map(_is_narrow, node.operands)):
            return expand(node)
        widened = [converted(each, ir.ElemKind.FLOAT) if _is_narrow(each) else each for each in node.operands]
        changes: dict[str, Any] = dict(zip(node.operand_fields, widened, strict=True))
        result = expand(replace(node, quantization=None, **changes))
        quantization = node.type.quantization
        return ir.Quantize(result, quantization) if quantization else converted(result, node.type.kind)

    rewrite(LOWER)(rule)
    return expand


def _is_narrow(node: Node) -> bool:
    kind = node.type.kind
    return kind.is_quantized or (kind.is_float and kind.dtype.itemsize < 4)
