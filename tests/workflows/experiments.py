"""What the tests of records, sweeps and tuning share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

GLOWCFG = [sys.executable, "-m", "glowcfg"]
TWELVE_POINTS = ["fp16=default,convert,clip", "generic.num_devices=1,2", "quantization.tables=float,int8"]


@pytest.fixture(autouse=True)
def quick_processes(monkeypatch, tmp_path_factory):
    """Every point is a process, and without cached bytecode each would compile the package again."""
    if "PYTHONDONTWRITEBYTECODE" in os.environ:
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))


def save_model(path, scale=1.0, **options):
    """y = Relu(x @ w), for any number of rows."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        layer (float[batch, 32] x) => (float[batch, 16] y) { product = MatMul (x, w)  y = Relu (product) }
    """)
    weights = np.random.default_rng(0).normal(0, 0.2 * scale, (32, 16)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path, **options)
    return str(path)


def save_inputs(path, seed=0, rows=3):
    Path(path).parent.mkdir(exist_ok=True)
    np.savez(path, x=np.random.default_rng(seed).normal(size=(rows, 32)).astype(np.float32))
    return str(path)


def read(path):
    return json.loads(Path(path).read_text())


def edit(path, change):
    document = read(path)
    change(document)
    Path(path).write_text(json.dumps(document))


def started(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)


def untimed(rows):
    """A sweep's rows, without what depends on timing or on its folder."""
    varying = ("latency_ms", "best", "shared_cores", "record")
    return [{key: value for key, value in row.items() if key not in varying} for row in rows]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
