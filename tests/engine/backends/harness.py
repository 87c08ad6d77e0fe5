"""Runs graphs on the C kernels and on the NumPy reference."""

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.cpu.translation import build_template
from glowcfg.engine.backends.processor import Processor
from glowcfg.engine.symbolic import NO_SIZES


def build_plan(function, processor):
    return build_template(function, processor).at(NO_SIZES)


class Graph:
    """Makes nodes that have values: inputs and constants with seeded contents."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.values = {}

    def array(self, dims, dtype):
        if np.dtype(dtype).kind in "iub":
            return self.random.integers(0 if np.dtype(dtype).kind != "i" else -9, 10, dims).astype(dtype)
        return np.asarray(self.random.standard_normal(dims), dtype)

    def given(self, values, dtype=None):
        array = np.array(values, dtype, order="C")
        node = ir.Placeholder(ir.Type.of(array)).named(f"input{len(self.values)}")
        self.values[node] = array
        return node

    def input(self, *dims, dtype=np.float32):
        return self.given(self.array(dims, dtype))

    def constant(self, *dims, dtype=np.float32):
        return ir.Constant.of(self.array(dims, dtype))

    def function(self, *roots):
        function = ir.Module().create_function("main")
        for node in self.values:
            function.add(node)
        for index, root in enumerate(roots):
            function.save(root, f"output{index}")
        return function

    def expected(self, *roots):
        return reference.evaluate_graph(roots, self.values)

    def run(self, function, processor: Processor, *, in_c=True):
        plan = build_plan(function, processor)
        assert bool(plan.numpy_nodes) != in_c, plan.numpy_nodes
        inputs = {node.name: array.copy() for node, array in self.values.items()}
        first, second = plan.run(inputs), plan.run(inputs)
        for node, array in self.values.items():
            assert inputs[node.name].tobytes() == array.tobytes(), "an input was written to"
        assert all(first[name].tobytes() == second[name].tobytes() for name in first), "runs differ"
        return [first[f"output{index}"] for index in range(len(first))]

    def check(self, processor, *roots, in_c=True, tolerance=2e-5):
        assert_close(self.run(self.function(*roots), processor, in_c=in_c), self.expected(*roots), tolerance)


def assert_close(results, expected, tolerance=2e-5):
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "iub":
            np.testing.assert_array_equal(result, wanted)
        else:
            result, wanted = result.astype(np.float64), wanted.astype(np.float64)
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(result, wanted, rtol=0, atol=tolerance * scale)
