"""Element-wise nodes, alone and fused, and the conversions that other nodes need around them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit
from glowcfg.engine.backends.cpu.fused_nodes import FusedElementwise
from glowcfg.engine.backends.cpu.instructions import conversion, is_carried, program_for
from glowcfg.engine.backends.cpu.views import View, shared_order
from glowcfg.engine.symbolic import same


def _mapped(plan: Builder, nodes: Sequence[ir.Node], inputs: Mapping[ir.Node, View]) -> View | None:
    program = program_for(nodes, list(inputs))
    if program is None:
        return None
    dims = nodes[-1].dims
    views = [view if same(view.dims, dims) else plan.reshaped(view, dims) for view in inputs.values()]
    result = View.fresh(nodes[-1].type.dtype, dims, shared_order(views))
    plan.map(program, views, result)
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
    return plan.mapped(
        view, conversion(ir.Type(ir.ElemKind.of(view.dtype), ()), ir.Type(kind, ())), kind.dtype
    )


def as_real(plan: Builder, view: View, of_type: ir.Type) -> View:
    """Short floats and quantized values as float32. Anything else stays as it is."""
    real = of_type.with_kind(ir.ElemKind.FLOAT)
    if is_carried(of_type) or of_type.kind.is_quantized:
        return plan.mapped(view, conversion(of_type, real), real.dtype)
    return view


def stored_as(plan: Builder, real: View, of_type: ir.Type) -> View:
    if of_type.kind is ir.ElemKind.FLOAT:
        return real
    result = View.fresh(of_type.dtype, real.dims, shared_order([real]))
    plan.map(conversion(of_type.with_kind(ir.ElemKind.FLOAT), of_type), [real], result)
    return result


def in_float32(node: ir.Node, plan: Builder, *operands: View) -> View | None:
    """Runs a node on short floats or quantized values through its float32 kernel, and rounds the result."""
    if not (isinstance(node, ir.Computation) and is_carried(node.type)) or isinstance(node, ir.Elementwise):
        return None
    reals = [as_real(plan, view, each.type) for view, each in zip(operands, node.operands, strict=True)]
    plain = replace(node, quantization=None).with_operands(*map(stand_in, reals))
    return through_float32(plain, node.type, plan, reals)


def stand_in(view: View) -> ir.Node:
    return ir.Touch(ir.Type(ir.ElemKind.of(view.dtype), view.dims))


def through_float32(plain: ir.Node, of_type: ir.Type, plan: Builder, reals: Sequence[View]) -> View | None:
    result = emit(plain, plan, *reals)
    return stored_as(plan, result, of_type) if isinstance(result, View) else None
