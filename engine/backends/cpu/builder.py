"""Turns a function into a plan, node by node. Each kind's own part is in `steps/`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import singledispatch
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from glowcfg._native import lib
from glowcfg.engine import ir, reference
from glowcfg.engine.backends.cpu.plan import KernelStep, NumpyStep, Plan, Structs
from glowcfg.engine.backends.cpu.processor import Processor, aligned_bytes
from glowcfg.engine.backends.cpu.views import View, Weight
from glowcfg.engine.ir import Array, Dims

_TASK_WORK = 8192  # elements; with fewer, handing a task to another thread costs more than it saves
_TASKS_PER_THREAD = 8  # enough for the threads to finish together when one is held up
_SHORT_LINE = 8

Emitted: TypeAlias = View | tuple[View, ...] | None


@singledispatch
def emit(node: ir.Node, plan: "Builder", *operands: View) -> Emitted:
    """Adds a node's steps to the plan, and gives its result, or None if no kernel covers this node.

    No result is empty here, and no operand either, except in the kinds that only move elements.
    """
    return None


def constant(payload: ir.Payload, of_type: ir.Type) -> View:
    weight = Weight(of_type.nbytes, key=payload.key, load=lambda: payload.array)
    return View.whole(weight, of_type.dtype, of_type.dims)


def literal(values: ArrayLike, dtype: np.dtype[Any]) -> View:
    array = np.asarray(values, dtype)
    return constant(ir.Payload(array), ir.Type.of(array))


def filled(of_type: ir.Type, value: float) -> View:
    """One value, repeated over a whole tensor."""
    return literal(reference.evaluate(ir.Splat(of_type.with_dims(), value)), of_type.dtype).broadcast(
        of_type.dims
    )


class Builder:
    def __init__(self, processor: Processor, node: ir.Node) -> None:
        self.processor = processor
        self.node = node  # the one whose steps are being added
        self.steps: list[KernelStep | NumpyStep] = []
        self._dense_copies: dict[View, View] = {}

    def call(self, kernel: str, units: int, unit_work: int, **arguments: Any) -> None:
        """Adds a step. `unit_work` is roughly how many elements one unit handles."""
        threads = self.processor.threads
        fair_share = -(-units // (threads * _TASKS_PER_THREAD))
        grain = units if threads == 1 else max(fair_share, -(-_TASK_WORK // unit_work))
        self.steps.append(KernelStep(self.node, kernel, arguments, units, grain))

    def map(self, program: Sequence[Mapping[str, Any]], inputs: Sequence[View], output: View) -> None:
        """Adds a step that runs `gc_instruction`s on each element."""
        if not output.size:
            return
        order = _walking_order(output, inputs)
        self.call(
            "map",
            output.size,
            1 + len(program) // 2,
            inputs=Structs("gc_view", [self._walk(view.transposed(order)) for view in inputs]),
            input_count=len(inputs),
            program=Structs("gc_instruction", program),
            program_length=len(program),
            output=self._walk(output.transposed(order)),
        )

    def copy(self, source: View, target: View) -> View:
        self.map([], [source], target)
        return target

    def dense(self, view: View) -> View:
        """The same tensor in row-major order, copied only if it must be."""
        if view.is_dense:
            return view
        if view not in self._dense_copies:
            key = None if view.repeats else "dense"  # a cached copy would keep what was meant to stay small
            self._dense_copies[view] = self.derive(view, key, view.dims, Builder.copy)
        return self._dense_copies[view]

    def strided(self, view: View) -> View:
        """The same tensor, with one stride for each axis."""
        return view if view.is_strided else self.dense(view)

    def reshaped(self, view: View, dims: Dims) -> View:
        return view.reshaped(dims) or self.reshaped(self.dense(view), dims)

    def derive(
        self, source: View, key: Hashable, dims: Dims, fill: Callable[["Builder", View, View], object]
    ) -> View:
        """A tensor that `fill` makes from `source`. That of a weight is made once, and kept under `key`."""
        target = View.fresh(source.dtype, dims)
        if key is None or not isinstance(source.buffer, Weight):
            fill(self, source, target)
            return target
        once = Builder(self.processor, self.node)

        def load() -> Array:
            memory = aligned_bytes(target.buffer.nbytes)
            fill(once, source, target)
            once.finish({"target": target}, {}).run({"target": memory})
            return memory

        key = key, source.buffer.key, source.axes, source.offset
        return View.whole(Weight(target.buffer.nbytes, key=key, load=load), source.dtype, dims)

    def finish(self, inputs: Mapping[str, View], outputs: Mapping[str, View]) -> Plan:
        plan = Plan(self.processor, self.steps, inputs, outputs)
        self.processor.reserve_arena(plan.arena_bytes)
        return plan

    def _walk(self, view: View) -> dict[str, Any]:
        runs = view.runs or ((1, 1),)
        if len(runs) > lib.GC_MAX_RANK:
            raise ir.GraphError(f"{self.node.label}: a tensor has more than {lib.GC_MAX_RANK} separate axes")
        dims, strides = np.array(runs, np.int64).T
        return {
            "data": view,
            "element_bytes": view.dtype.itemsize,
            "rank": len(runs),
            "dims": dims,
            "strides": strides,
        }


def _walking_order(output: View, inputs: Sequence[View]) -> Dims:
    """That of the output's memory, unless the walk would then break off every few elements."""
    order = output.memory_order
    lines = (view.transposed(order).runs[-1:] for view in (output, *inputs))
    if all(count >= _SHORT_LINE for line in lines for count, _ in line):
        return order
    dims = output.dims
    longer = [axis for axis in order if dims[axis] >= _SHORT_LINE][-1:]
    return (*(axis for axis in order if axis not in longer), *longer)


def build_plan(function: ir.Function, processor: Processor) -> Plan:
    inputs = {node.name: View.fresh(node.type.dtype, node.dims) for node in function.inputs}
    values: dict[ir.Node, Any] = {node: inputs[node.name] for node in function.inputs}
    outputs: dict[str, View] = {}
    bound = {view.buffer for view in inputs.values()}
    plan = Builder(processor, ir.Touch(ir.Type(ir.ElemKind.FLOAT, ())))
    for node in ir.post_order(function.saves, skip=values.__contains__):
        plan.node = node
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
    covers = view.is_dense and view.size * view.dtype.itemsize == view.buffer.nbytes
    return covers and not isinstance(view.buffer, Weight)


def _result_of(node: ir.Node, plan: Builder, operands: list[Any]) -> Emitted:
    if isinstance(node, ir.Result):
        picked: View = operands[0][node.index]
        return picked
    types = node.infer_results() if isinstance(node, ir.MultiResult) else [node.type]
    skips_empties = isinstance(node, ir.Concat | ir.InsertTensor | ir.Pad)
    is_empty = not any(each.size for each in types)
    has_work = not is_empty and (skips_empties or all(operand.type.size for operand in node.operands))
    if has_work and (emitted := emit(node, plan, *operands)):
        return emitted
    results = tuple(View.fresh(each.dtype, each.dims) for each in types)
    if not is_empty:
        plan.steps.append(NumpyStep(node, [plan.dense(operand) for operand in operands], results))
    return results if isinstance(node, ir.MultiResult) else results[0]
