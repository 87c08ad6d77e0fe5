"""What ten times the partitions, and ten times the points of a sweep, cost.

Usage: python -m benchmarks.growth
"""

import gc
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import glowcfg
from benchmarks.tables import print_heading, print_row
from glowcfg.composition.composer import composer_for
from glowcfg.experiments.sweeping.points import points_of

MAX_RATIO = 15
WIDTH = 32  # so a layer's weights take 4 KiB


def partitions(count: int) -> None:
    """Compiles and runs a chain of products, on devices that hold one each."""
    rng = np.random.default_rng(0)
    weights = [rng.standard_normal((WIDTH, WIDTH), np.float32) for _ in range(count)]
    nodes = []
    for at in range(count):
        nodes.append(helper.make_node("MatMul", [f"v{at}", f"w{at}"], [f"m{at}"]))
        nodes.append(helper.make_node("Tanh", [f"m{at}"], [f"v{at + 1}"]))
    ends = [[helper.make_tensor_value_info(f"v{at}", TensorProto.FLOAT, [1, WIDTH])] for at in (0, count)]
    initializers = [numpy_helper.from_array(array, f"w{at}") for at, array in enumerate(weights)]
    graph = helper.make_graph(nodes, "chain", ends[0], ends[1], initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    config = glowcfg.compose([f"generic.num_devices={count}", "runtime.cpu_memory=7", "debug=quiet"])
    network = glowcfg.compile(model, config)
    network.run(network.seeded_inputs())
    if (made := len(network.report["partitions"])) != count:
        raise RuntimeError(f"expected {count} partitions, but there are {made}")


def _grid(count: int) -> list[str]:
    return ["fp16=default,clip", f"generic.max_queue_size=range(1,{count // 2 + 1})"]


def points_checked(count: int) -> None:
    composer = composer_for(glowcfg.GlowConfig, "glowcfg")
    points_of(composer, composer.request_for(_grid(count)))


def points_run(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        glowcfg.sweep("example:overflow", _grid(count), seconds=0.01, out=folder)


WORK: dict[str, tuple[Callable[[int], None], int]] = {
    "partitions": (partitions, 100),
    "points checked": (points_checked, 200),
    "points run": (points_run, 2),
}


def seconds(work: Callable[[int], None], count: int) -> float:
    gc.collect()
    start = time.perf_counter()
    work(count)
    return time.perf_counter() - start


def main() -> int:
    print_heading("", "n", "seconds for n", "seconds for 10 n", "ratio")
    missed = False
    for name, (work, count) in WORK.items():
        work(2)  # so that no figure includes the imports
        before, large, after = (seconds(work, size) for size in (count, 10 * count, count))
        small = (before + after) / 2
        print_row([name, f"{count:,}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"])
        missed |= large > MAX_RATIO * small
    print(f"\nTarget: a ratio of at most {MAX_RATIO}.", "Missed." if missed else "Met.")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
