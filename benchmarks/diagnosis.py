"""The time and peak memory of `check` on MiniLM, beside those of `run`. Each is a process of its own.

Usage: python -m benchmarks.diagnosis
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

from benchmarks.inference import FOLDER
from benchmarks.tables import print_heading, print_row

PLANTED = "/encoder/layer.3/planted/Mul"
# The child reports its own peak, since the figure of getrusage is inherited from the parent.
_CHILD = """
import pathlib, sys
from glowcfg.engine.commands.main import main
main(sys.argv[1:])
print(pathlib.Path("/proc/self/status").read_text(), file=sys.stderr)
"""


def with_overflow(source: Path) -> onnx.ModelProto:
    """MiniLM with one layer's activations scaled beyond float16 and back, which float32 does not notice."""
    model = onnx.load(source)
    nodes = model.graph.node
    at = next(i for i, node in enumerate(nodes) if node.name == "/encoder/layer.3/intermediate/dense/Add")
    result, nodes[at].output[0] = nodes[at].output[0], "unscaled"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(2**15, np.float32), "gain"))
    nodes.insert(at + 1, onnx.helper.make_node("Mul", ["unscaled", "gain"], ["scaled"], PLANTED))
    nodes.insert(at + 2, onnx.helper.make_node("Div", ["scaled", "gain"], [result], f"{PLANTED[:-3]}Div"))
    return model


def measured(*arguments: object) -> tuple[dict[str, object], float, float]:
    """A command's JSON, its seconds, and its peak memory in MiB."""
    inputs = FOLDER / "minilm.inputs.npz"
    command = [sys.executable, "-c", _CHILD, *map(str, arguments), f"--inputs={inputs}", "--format=json"]
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - start
    [peak] = re.findall(r"VmHWM:\s*(\d+)", done.stderr)
    return json.loads(done.stdout), seconds, int(peak) / 1024


def main() -> None:
    published = FOLDER / "minilm.onnx"
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(with_overflow(published), planted := Path(folder) / "planted.onnx")
        cases = [("as published", published, "convert"), ("as published", published, "clip")]
        print_heading("MiniLM", "fp16", "First bad node", "check, s", "check, MiB", "run, MiB", "Ratio")
        for name, model, option in [*cases, ("with an overflow", planted, "clip")]:
            _, _, running = measured("run", model, f"fp16={option}")
            found, seconds, checking = measured("check", model, f"fp16={option}")
            verdict = "none" if found["ok"] else f"{found['first_bad_node']} ({found['cause']})"
            figures = f"{seconds:.1f}", f"{checking:.0f}", f"{running:.0f}", f"{checking / running:.1f}"
            print_row([name, option, verdict, *figures])


if __name__ == "__main__":
    main()
