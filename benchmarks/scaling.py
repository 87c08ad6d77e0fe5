"""How compile time grows with the graph: chains of 10,000 and 100,000 nodes, from an ONNX model to a plan.

Usage: python -m benchmarks.scaling [CHAIN ...]
"""

import gc
import sys
import time
from collections.abc import Callable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import glowcfg

SIZES = (10_000, 100_000)
MAX_RATIO, MAX_SECONDS = 15, 60

Link = Callable[[int, str, str], onnx.NodeProto]


def _activations(index: int, source: str, result: str) -> onnx.NodeProto:
    return helper.make_node(("Relu", "Neg", "Tanh")[index % 3], [source], [result])


def _mixed(index: int, source: str, result: str) -> onnx.NodeProto:
    """Work for the passes: transposes and reshapes to sink and merge, and biases to fold into products."""
    links = [
        ("MatMul", ["weights"]),
        ("Add", ["bias"]),
        ("Transpose", []),
        ("Tanh", []),
        ("Transpose", []),
        ("Reshape", ["flat"]),
        ("Relu", []),
        ("Reshape", ["square"]),
    ]
    operator, others = links[index % len(links)]
    return helper.make_node(operator, [source, *others], [result])


CHAINS: dict[str, Link] = {"activations": _activations, "mixed": _mixed}


def chain(link: Link, length: int) -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    constants = {
        "weights": rng.standard_normal((4, 4), np.float32),
        "bias": rng.standard_normal(4, np.float32),
        "flat": np.array([16]),
        "square": np.array([4, 4]),
    }
    ends = [[helper.make_tensor_value_info(f"v{at}", TensorProto.FLOAT, [4, 4])] for at in (0, length)]
    nodes = [link(index, f"v{index}", f"v{index + 1}") for index in range(length)]
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "chain", ends[0], ends[1], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def compile_seconds(model: onnx.ModelProto) -> float:
    gc.collect()
    start = time.perf_counter()
    network = glowcfg.compile(model)
    network.prepare({"v0": np.ones((4, 4), np.float32)})
    return time.perf_counter() - start


def main(names: list[str]) -> int:
    compile_seconds(chain(_mixed, 8))  # so that no figure includes the imports
    print(f"{'chain':<12} {SIZES[0]:>9,} {SIZES[1]:>9,}  ratio")
    missed = False
    for name in names or CHAINS:
        short, long = (chain(CHAINS[name], size) for size in SIZES)
        before, large, after = map(compile_seconds, (short, long, short))
        small = (before + after) / 2
        print(f"{name:<12} {small:>7.2f} s {large:>7.2f} s  {large / small:5.1f}")
        missed |= large > MAX_RATIO * small or large > MAX_SECONDS
    print(f"Target: a ratio of at most {MAX_RATIO}, within {MAX_SECONDS} s.", "Missed." if missed else "Met.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
