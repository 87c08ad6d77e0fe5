"""Turns a function into a plan, node by node."""

from typing import Any

from glowcfg.engine import ir, symbolic
from glowcfg.engine.backends.cpu.builder import Builder, Emitted, emit
from glowcfg.engine.backends.cpu.concat_parts import homes_in_joins
from glowcfg.engine.backends.cpu.plan import PythonStep, Template
from glowcfg.engine.backends.cpu.steps.elementwise import in_float32
from glowcfg.engine.backends.cpu.views import Table, View, WeightBuffer
from glowcfg.engine.backends.processor import Processor


def build_template(function: ir.Function, processor: Processor) -> Template:
    inputs = {node.name: View.fresh(node.type.dtype, node.dims) for node in function.inputs}
    values: dict[ir.Node, Any] = {node: inputs[node.name] for node in function.inputs}
    outputs: dict[str, View] = {}
    bound = {view.buffer for view in inputs.values()}
    plan = Builder(processor, ir.Touch(ir.Type(ir.ElemKind.FLOAT, ())))
    plan.homes = homes_in_joins(function)
    for node in ir.post_order(function.saves, skip=values.__contains__):
        plan.node = node
        symbolic.attribute_to(node)
        operands = [values[operand] for operand in node.operands]
        if isinstance(node, ir.Save):
            [view] = operands
            if view.buffer in bound or not _is_whole_scratch(view):
                view = plan.copy(view, View.fresh(view.dtype, view.dims))
            outputs[node.output.name] = view
            bound.add(view.buffer)
        else:
            values[node] = _result_of(node, plan, operands)
    return plan.finish(inputs, outputs)


def _is_whole_scratch(view: View) -> bool:
    """Whether the steps that make this tensor can write straight into an output."""
    covers = view.is_dense and symbolic.same(view.size * view.dtype.itemsize, view.buffer.nbytes)
    return covers and not isinstance(view.buffer, WeightBuffer | Table)


def _result_of(node: ir.Node, plan: Builder, operands: list[Any]) -> Emitted:
    if isinstance(node, ir.Result):
        picked: View = operands[0][node.index]
        return picked
    if isinstance(node, ir.Splat):  # which is the same, whether or not it is empty
        return emit(node, plan)
    types = node.infer_results() if isinstance(node, ir.MultiResult) else [node.type]
    skips_empties = isinstance(node, ir.Concat | ir.InsertTensor | ir.Pad | ir.Bags | ir.SplitTables)
    is_empty = not any(each.size for each in types)
    has_work = not is_empty and (skips_empties or all(operand.type.size for operand in node.operands))
    if has_work and (emitted := emit(node, plan, *operands) or in_float32(node, plan, *operands)):
        return emitted
    results = tuple(View.fresh(each.dtype, each.dims) for each in types)
    if not is_empty:
        plan.steps.append(PythonStep(node, [plan.dense(operand) for operand in operands], results))
    return results if isinstance(node, ir.MultiResult) else results[0]
