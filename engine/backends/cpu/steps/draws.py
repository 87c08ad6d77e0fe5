"""Random numbers."""

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.instructions import C_TYPES
from glowcfg.engine.backends.cpu.steps.elementwise import converted
from glowcfg.engine.backends.cpu.views import View


@emit.register
def _random(node: ir.Random, plan: Builder, key: View) -> View | None:
    if node.to not in C_TYPES:
        return None
    result = View.fresh(ir.ElemKind.FLOAT.dtype, node.dims)
    plan.call(
        "random",
        result.size,
        32 if node.normal else 4,
        key=plan.dense(key),
        output=result,
        key_length=key.size,
        stream=node.stream,
        normal=node.normal,
    )
    return converted(plan, result, node.to)
