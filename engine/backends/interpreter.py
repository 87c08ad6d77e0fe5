"""The Interpreter: each node by its NumPy reference. It is slow, and simple enough to trust."""

from collections.abc import Mapping
from time import perf_counter

import numpy as np

from glowcfg.engine import ir, reference, symbolic
from glowcfg.engine.backends.backend import NO_HINTS, DeviceBackend, DeviceKind, Hints, StepCost
from glowcfg.engine.backends.processor import Processor
from glowcfg.engine.flags import flag_key
from glowcfg.engine.ir import Array
from glowcfg.engine.passes import Target

_LOWER_BATCH_MATMUL = flag_key("interpreter.lower_batch_matmul")
_LOWER_LAYER_NORMALIZATION = flag_key("interpreter.lower_layer_normalization")


class InterpreterBackend(DeviceBackend):
    kind = DeviceKind(
        "Interpreter", flag_key("runtime.interpreter_memory"), shares_memory=True, takes_varying_sizes=True
    )

    @property
    def target(self) -> Target:
        return Target(self.kind.name, self._lowers)

    def _lowers(self, node: ir.Node) -> bool:
        flags = self.config.interpreter
        if isinstance(node, ir.BatchMatMul):
            key, lowers = _LOWER_BATCH_MATMUL, flags.lower_batch_matmul
            if lowers and symbolic.varies(node.dims[0]):
                return False  # each size of the batch would need a compile
        elif isinstance(node, ir.LayerNormalization):
            key, lowers = _LOWER_LAYER_NORMALIZATION, flags.lower_layer_normalization
        else:
            return False
        self.journal.acted(key, f"{'lowered' if lowers else 'kept'} each {node.kind}")
        return lowers

    def compile(self, function: ir.Function, hints: Hints = NO_HINTS) -> "Interpretation":
        return Interpretation(function, self.processor)


def _is_step(node: ir.Node) -> bool:
    return not isinstance(node, ir.Storage | ir.Result | ir.Save)


class Interpretation:
    numpy_nodes = ()  # nothing is a fallback here

    def __init__(self, function: ir.Function, processor: Processor) -> None:
        self._inputs, self._saves, self._processor = function.inputs, function.saves, processor

    @property
    def steps(self) -> list[StepCost]:
        return [
            StepCost(node, "numpy", 0, sum(each.type.nbytes for each in (node, *node.operands)))
            for node in ir.post_order(self._saves)
            if _is_step(node)
        ]

    def time_steps(self, inputs: Mapping[str, Array]) -> list[float]:
        seconds, start = [], perf_counter()
        for node, _ in reference.evaluate_each(
            self._saves, {node: inputs[node.name] for node in self._inputs}
        ):
            if _is_step(node):
                seconds.append(perf_counter() - start)
                start = perf_counter()
        return seconds

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        bound: dict[ir.Node, Array] = {node: inputs[node.name] for node in self._inputs}
        with self._processor.lock:  # a device runs one thing at a time
            results = reference.evaluate_graph(self._saves, bound)
        named = zip(self._saves, results, strict=True)
        return {save.output.name: np.array(result, order="C") for save, result in named}
