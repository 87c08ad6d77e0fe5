"""Element-wise nodes, alone and fused."""

from collections.abc import Mapping, Sequence

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.fused import FusedElementwise
from glowcfg.engine.backends.cpu.instructions import Program, program_for
from glowcfg.engine.backends.cpu.views import View, shared_order


def _mapped(plan: Builder, nodes: Sequence[ir.Node], inputs: Mapping[ir.Node, View]) -> View | None:
    program = program_for(nodes, list(inputs))
    if program is None:
        return None
    result = View.fresh(nodes[-1].type.dtype, nodes[-1].dims, shared_order(inputs.values()))
    plan.map(program, list(inputs.values()), result)
    return result


@emit.register
def _single(node: ir.Elementwise, plan: Builder, *operands: View) -> View | None:
    return _mapped(plan, [node], dict(zip(node.operands, operands, strict=True)))


@emit.register
def _fused(node: FusedElementwise, plan: Builder, *operands: View) -> View | None:
    return _mapped(plan, node.body.nodes, dict(zip(node.body.parameters, operands, strict=True)))


def converted(plan: Builder, view: View, kind: ir.ElemKind) -> View:
    """The tensor in row-major order, as another of the kinds that C has."""
    if view.dtype == kind.dtype:
        return plan.dense(view)
    program = Program([ir.ElemKind.of(view.dtype)])
    program.convert(0, kind)
    result = View.fresh(kind.dtype, view.dims)
    plan.map(program.instructions, [view], result)
    return result
