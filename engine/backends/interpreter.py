"""The Interpreter: each node by its NumPy reference. It is slow, and simple enough to trust."""

from collections.abc import Mapping

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.backend import NO_HINTS, Backend, DeviceKind, Hints
from glowcfg.engine.ir import Array
from glowcfg.engine.passes import Target


class InterpreterBackend(Backend):
    kind = DeviceKind("Interpreter", "runtime.interpreter_memory", shares_memory=True)

    @property
    def target(self) -> Target:
        return Target(self.kind.name, self._lowers)

    def _lowers(self, node: ir.Node) -> bool:
        flags = self.config.interpreter
        if isinstance(node, ir.BatchMatMul):
            key, lowers = "interpreter.lower_batch_matmul", flags.lower_batch_matmul
        elif isinstance(node, ir.LayerNormalization):
            key, lowers = "interpreter.lower_layer_normalization", flags.lower_layer_normalization
        else:
            return False
        self.journal.acted(key, f"{'lowered' if lowers else 'kept'} each {node.kind}")
        return lowers

    def compile(self, function: ir.Function, hints: Hints = NO_HINTS) -> "Interpretation":
        return Interpretation(function)


class Interpretation:
    numpy_nodes = ()  # nothing is a fallback here

    def __init__(self, function: ir.Function) -> None:
        self._inputs, self._saves = function.inputs, function.saves

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        results = reference.evaluate_graph(self._saves, {node: inputs[node.name] for node in self._inputs})
        named = zip(self._saves, results, strict=True)
        return {save.output.name: np.array(result, order="C") for save, result in named}
