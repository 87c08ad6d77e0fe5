"""The Interpreter: each node by its NumPy reference. It is slow, and simple enough to trust."""

from collections.abc import Mapping

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import Target
from glowcfg.flags.glow import GlowConfig


class InterpreterBackend:
    def __init__(self, config: GlowConfig, journal: Journal) -> None:
        self._flags, self._journal = config.interpreter, journal
        self.target = Target("Interpreter", self._lowers, lambda node, activation: False, ())

    def _lowers(self, node: ir.Node) -> bool:
        if isinstance(node, ir.BatchMatMul):
            key, lowers = "interpreter.lower_batch_matmul", self._flags.lower_batch_matmul
        elif isinstance(node, ir.LayerNormalization):
            key, lowers = "interpreter.lower_layer_normalization", self._flags.lower_layer_normalization
        else:
            return False
        self._journal.acted(key, f"{'lowered' if lowers else 'kept'} each {node.kind}")
        return lowers

    def compile(self, function: ir.Function) -> "Interpretation":
        return Interpretation(function)


class Interpretation:
    numpy_nodes = ()  # nothing is a fallback here

    def __init__(self, function: ir.Function) -> None:
        self._inputs, self._saves = function.inputs, function.saves

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        results = reference.evaluate_graph(self._saves, {node: inputs[node.name] for node in self._inputs})
        named = zip(self._saves, results, strict=True)
        return {save.output.name: np.array(result, order="C") for save, result in named}
