"""Weights that are large beside the memory. Their files are sparse, and so take no room on the disk."""

import re
import resource
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import glowcfg
from glowcfg.engine.memory import usable_memory
from tests.engine.onnx.support import parse
from tests.stress import child

ROW = 1000  # bytes


def table_of(nbytes, lookup="y = Gather(w, i)"):
    model = parse(f"g (int64[2] i) => (float[2, {ROW // 4}] y) {{ {lookup} }}")
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT)
    weight.dims[:], weight.data_location = [nbytes // ROW, ROW // 4], onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="table.data")
    Path("table.onnx").write_bytes(model.SerializeToString())
    with Path("table.data").open("wb") as stream:
        stream.seek((nbytes // ROW - 1) * ROW)
        stream.write(np.full(ROW // 4, 7, np.float32).tobytes())
    return "table.onnx"


@pytest.mark.parametrize("backend", ["CPU", "Interpreter"])
def test_a_device_has_the_machines_memory(backend):
    total = int(re.search(r"MemTotal: *(\d+)", Path("/proc/meminfo").read_text())[1]) * 1024
    [device] = glowcfg.Host(glowcfg.compose([f"onnxifi.backend_name={backend}"])).statistics()["devices"]
    assert device["memory"] == usable_memory() <= total
    assert usable_memory(Path("no container")) == total


@pytest.mark.parametrize(
    ("group", "file"), [("0::/a/b", "a/memory.max"), ("4:memory:/a", "memory/a/memory.limit_in_bytes")]
)
def test_or_that_of_its_container(tmp_path, group, file):
    files = {
        "proc/self/cgroup": group,
        f"sys/fs/cgroup/{file}": "4096\n",
        "sys/fs/cgroup/memory.max": "max\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    assert usable_memory(tmp_path) == 4096


@pytest.mark.parametrize(
    ("nbytes", "settings", "problem"),
    [
        (2 * usable_memory(), [], "this process may have"),
        (10**9, ["runtime.cpu_memory=900MiB"], "runtime.cpu_memory=976563"),
        (10**9, ["runtime.cpu_memory=10MiB", "fp16=convert"], "runtime.cpu_memory="),
    ],
)
def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_read(nbytes, settings, problem):
    path, config = table_of(nbytes), glowcfg.compose(settings)
    tracemalloc.start()
    try:
        with pytest.raises(glowcfg.ModelError, match=problem):
            glowcfg.compile(path, config)
        assert tracemalloc.get_traced_memory()[1] < 10**8
    finally:
        tracemalloc.stop()


def leaving_free(nbytes):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    child.capped(used + nbytes, 20)


def test_too_little_memory_while_loading_is_a_refusal():
    ending = child.glowcfg("run", table_of(2 * 10**8), handicap=partial(leaving_free, 15 * 10**7))
    assert ending.status == 2 and "too little free memory" in ending.err


@pytest.mark.large
@pytest.mark.parametrize("nbytes", [10**9, 21 * 10**8, 45 * 10**8])
def test_a_large_weight_runs_by_default_and_is_held_once(nbytes):
    program = f"""
import glowcfg
y = glowcfg.compile({table_of(nbytes)!r}).run({{"i": [0, {nbytes // ROW - 1}]}})["y"]
assert y[:, 0].tolist() == [0, 7]
print(open("/proc/self/status").read())  # getrusage would give the peak of the parent, if that is higher
"""
    status = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 < nbytes + 2 * 10**8


@pytest.mark.large
def test_a_weight_that_folding_shrinks_need_not_fit_the_device():
    lookup = "rows = Constant<value_ints = [0, 1]>() few = Gather(w, rows) y = Gather(few, i)"
    network = glowcfg.compile(table_of(10**9, lookup), glowcfg.compose(["runtime.cpu_memory=1MiB"]))
    assert network.run({"i": [0, 1]})["y"].shape == (2, ROW // 4)
