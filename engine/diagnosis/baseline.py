"""The float32 graph: the model as it was written, with no pass, and no kernel but the NumPy reference."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.onnx import Model
from glowcfg.engine.onnx.identity import operator_types
from glowcfg.engine.precision.dummies import Dummies
from glowcfg.engine.precision.short_floats import stored_in, widen


def imported(model: Model, inputs: Mapping[str, Array]) -> ir.Function:
    return model.import_function({name: ir.Type.of(array) for name, array in inputs.items()}, inputs).function


def bound(function: ir.Function, inputs: Mapping[str, Array]) -> dict[Node, Array]:
    return {node: reference.from_host(node, inputs[node.name]) for node in function.inputs}


def model_name(node: Node) -> str:
    return node.origins[0] if node.origins else node.name


class Baseline:
    """The graph for one batch, whose arrays have been checked."""

    def __init__(self, model: Model, inputs: Mapping[str, Array]) -> None:
        self.function = imported(model, inputs)
        Dummies.from_metadata(model.metadata).restore(self.function)
        #: Those narrower than float32 that the model itself computes in.
        self.own_precisions = _narrow_precisions(self.function)
        operators = operator_types(model)
        if short := stored_in(self.function, ElemKind.FLOAT16, ElemKind.BFLOAT16):
            widen(self.function, short, operators)
        self._places = {name: place for place, name in enumerate(operators)}
        self.inputs = bound(self.function, inputs)

    @cached_property
    def varying(self) -> set[Node]:
        """The inputs, and the nodes that depend on one."""
        varying = set(self.inputs)
        for node in self.function.in_order():
            if not varying.isdisjoint(node.operands):
                varying.add(node)
        return varying

    @cached_property
    def tensors(self) -> list[Node]:
        """What is computed from the inputs on the way to an output, in the order of the model's nodes."""
        used = self.varying.intersection(ir.post_order(self.function.saves))
        others = ir.Placeholder | ir.Save | ir.MultiResult
        listed = sorted(self.function, key=lambda node: self._places.get(model_name(node), len(self._places)))
        return [node for node in ir.post_order(listed) if node in used and not isinstance(node, others)]

    def walk(self) -> Iterator[tuple[Node, Array]]:
        """Every node with its value, in the model's order."""
        yield from self.inputs.items()
        for node, value in reference.evaluate_each([*self.tensors, *self.function.saves], self.inputs):
            if not isinstance(node, ir.MultiResult):
                yield node, value

    def outputs(self, given: Mapping[Node, Array] | None = None) -> dict[str, Array]:
        """The nodes in `given` take those values, and are not computed."""
        saves = self.function.saves
        results = reference.evaluate_graph(saves, {**self.inputs, **(given or {})})
        return {
            save.output.name: np.array(reference.to_host(save.output, result), order="C")
            for save, result in zip(saves, results, strict=True)
        }


def _narrow_precisions(function: ir.Function) -> set[str]:
    found = {node.type.dtype.name for node in function if node.operands and node.type.kind.is_float}
    rounds = any(node.rounds_input for node in function.of_kind(ir.BlockQuantizedMatMul))
    if rounds or function.of_kind(ir.IntegerMatMul) or any(node.type.kind.is_quantized for node in function):
        found.add("int8")
    return found - {"float32", "float64"}
