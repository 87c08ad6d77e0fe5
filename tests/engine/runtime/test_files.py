"""Saved DAGs, traces and the other files that flags ask for."""

import gc
import json
import random
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import glowcfg
from glowcfg import Partial
from glowcfg.engine.backends.cpu.target import OWN_PASSES
from tests.effects.table import mlp, model, normal
from tests.engine.runtime.support import (
    SAMPLES,
    WEIGHTS,
    config,
    device_file,
    devices,
    negation,
    on_devices,
    recommender,
    weightless,
)

SAVING = {"onnxifi.save_dag": True, "onnxifi.save_dag_with_constants": True}
DELAYING = {"generic.delay_and_record_constant_modification": True}
SPARSE = devices(2, 0) | {"sparsenn.enabled": True, "sparsenn.num_cards": 2, "sparsenn.add_sls_concats": True}


def awkward():
    """An input that is unused, one that is an output too, a constant output, and a node with two results."""
    text = """m (float[2, 64] x, float[1] unused)
    => (int64[2, 2] where, float[2, 64] x, float[2] c, float[2, 2] top) {
        a = MatMul (x, wa)  t = Tanh (a)  b = MatMul (t, wb)  top, where = TopK (b, k)  c = Identity (pair)
    }"""
    return model(text, wa=normal(64, 64), wb=normal(64, 64, seed=1), k=np.array([2]), pair=normal(2))


def outline(report):
    return [
        {key: each[key] for key in ("name", "backend", "devices", "bytes", "nodes")}
        for each in report["partitions"]
    ]


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize(
    ("source", "host", "compiling"),
    [
        (mlp, devices(4, 40), {"generic.saturate_host": True}),
        (awkward, devices(2, 20), {}),
        (awkward, devices(2, 20), {"pipeline.optimize": False}),
        (lambda: "example:cnn", devices(2, 140), DELAYING),
        (recommender, devices(2, 0), SPARSE | DELAYING | {"fp16.convert_to_fp16": True}),
        (recommender, devices(2, 0), SPARSE | {"quantization.tables": "int8"}),
        (mlp, {"onnxifi.backend_name": "NNPI"}, {"fp16.convert_to_fp16": True}),
    ],
)
def test_a_saved_dag_gives_the_same_bits_without_being_compiled_again(source, host, compiling, as_zip):
    first = glowcfg.compile(
        source(), config(host, compiling, SAVING, {"onnxifi.save_dag_in_zip_mode": as_zip})
    )
    loaded = glowcfg.compile(first.report["files"][0], config(host))
    assert outline(loaded.report) == outline(first.report) and loaded.report["scheme"] == "pre-partitioned"
    assert {each["name"] for each in loaded.report["passes"]} <= {*OWN_PASSES, "DCE"}
    assert (loaded.inputs, list(loaded.outputs)) == (first.inputs, list(first.outputs))
    inputs = loaded.seeded_inputs()
    np.testing.assert_equal(loaded.run(inputs), first.run(inputs))


@pytest.mark.parametrize("name", ["dag.onnxtxt", "dag.zip"])
def test_the_stored_samples_still_load(name):
    network = glowcfg.compile(SAMPLES / name, config(devices(2, 0)))
    assert on_devices(network.report) == [[0], [1]]
    np.testing.assert_allclose(network.run({"x": [[1, 2]]})["y"], np.tanh([[5, 11]]) * 2, rtol=1e-6)


def test_a_saved_dag_takes_the_devices_that_there_are():
    [path] = glowcfg.compile(mlp(), config(devices(2, 40), SAVING)).report["files"]
    assert on_devices(glowcfg.compile(path, config()).report) == [[0], [0]]
    saturated = glowcfg.compile(path, config(devices(4, 40), generic={"saturate_host": True}))
    assert sorted(np.ravel(on_devices(saturated.report))) == [0, 1, 2, 3]
    with pytest.raises(glowcfg.ModelError, match=r"made for 2 device.*runtime\.cpu_memory=52 "):
        glowcfg.compile(path, config(devices(1, 40)))
    with pytest.raises(glowcfg.ModelError, match=r"saved for CPU devices.*onnxifi\.backend_name=CPU"):
        glowcfg.compile(path, config(onnxifi={"backend_name": "NNPI"}))


def test_a_mixed_hosts_dag_keeps_its_backends():
    host = device_file(("NNPI", {"nonSupportedNodes": "Tanh"}), "Interpreter")
    first = glowcfg.compile(mlp(), config(host, SAVING))
    assert outline(glowcfg.compile("mlp.onnxtxt", config(host)).report) == outline(first.report)


def test_a_saved_partition_avoids_a_device_that_rules_out_its_nodes():
    [path] = glowcfg.compile(mlp(), config(SAVING)).report["files"]
    host = device_file(("CPU", {"nonSupportedNodes": "Tanh"}), "CPU")
    assert on_devices(glowcfg.compile(path, config(host)).report) == [[1]]


def test_static_placeholders_are_saved_as_dummy_nodes_and_filled_on_loading():
    ahead = glowcfg.Host(config(SAVING, generic={"skip_provisioning": True}))
    [path] = ahead.add("m", weightless(), dims={"N": 2}, static=["a", "b"]).report["files"]
    nodes = onnx.load(path, format="textproto").graph.node
    assert [node.name for node in nodes if node.op_type == "Glow__StaticPHDummyNode"] == ["a", "b"]
    with pytest.raises(glowcfg.InputError, match="no weight was loaded"):
        glowcfg.compile(path, config())
    x, network = normal(2, 64), glowcfg.Host(config()).add("m", path, weights=WEIGHTS)
    np.testing.assert_allclose(
        network.run({"x": x})["y"], np.tanh(x @ WEIGHTS["a"]) @ WEIGHTS["b"], atol=1e-4
    )


def test_the_dag_goes_where_glows_variable_says(monkeypatch, tmp_path):
    monkeypatch.setenv("GLOW_DAG_SERIALIZATION_LOC", str(tmp_path / "there.onnxtxt"))
    assert glowcfg.compile(mlp(), config(SAVING), out="out").report["files"] == [
        str(tmp_path / "there.onnxtxt")
    ]


def test_a_dag_of_a_later_version_is_refused():
    text = (SAMPLES / "dag.onnxtxt").read_text()
    Path("later.onnxtxt").write_text(
        text.replace('"glowcfg_dag"\n  value: "1"', '"glowcfg_dag"\n  value: "2"')
    )
    with pytest.raises(glowcfg.ModelError, match="of version 2, and this release reads 1"):
        glowcfg.compile("later.onnxtxt", config())


def test_a_damaged_dag_is_refused_or_still_runs():
    lines, choose, refused = (SAMPLES / "dag.onnxtxt").read_text().splitlines(), random.Random(0), 0
    values = [number for number, line in enumerate(lines) if ":" in line]
    for _ in range(60):
        damaged, at = list(lines), choose.choice(values)
        field = lines[at].partition(":")[0]
        damaged[at] = choose.choice(["", *(line for line in lines if line.startswith(f"{field}:"))])
        Path("damaged.onnxtxt").write_text("\n".join(damaged))
        try:
            network = glowcfg.compile("damaged.onnxtxt", config())
            network.run(network.seeded_inputs())
        except glowcfg.Error:
            refused += 1
    assert 10 < refused < 60


def test_an_archive_that_lacks_a_weight_is_refused():
    with zipfile.ZipFile(SAMPLES / "dag.zip") as whole, zipfile.ZipFile("part.zip", "w") as part:
        for name in (name for name in whole.namelist() if not name.endswith("weight_0")):
            part.writestr(name, whole.read(name))
    with pytest.raises(glowcfg.ModelError, match=r"part\.zip.*damaged.*weight_0"):
        glowcfg.compile("part.zip", config())


def test_a_trace_has_a_track_for_each_device_and_its_events_nest():
    network = glowcfg.compile(mlp(), config(devices(2, 40), debug={"dump_debug_traces": True}))
    network.submit(network.seeded_inputs()).result()
    events = json.loads(Path(network.report["files"][0]).read_text())
    tracks = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    request, *parts = (each for each in events if each["ph"] == "X")
    assert events[0]["name"] == "process_name" and request["name"] == "HostManager::runNetwork"
    assert [(each["name"], tracks[each["tid"]][:8]) for each in parts] == [
        ("DeviceManager::run", "device 0"),
        ("device_to_host", "host (gl"),
        ("host_to_device", "host (gl"),
        ("DeviceManager::run", "device 1"),
    ]
    assert all(
        request["ts"] <= each["ts"] <= each["ts"] + each["dur"] <= request["ts"] + request["dur"]
        for each in parts
    )
    assert all(isinstance(value, str) for each in events for value in each["args"].values())


def test_the_last_traces_are_written_when_the_network_goes():
    settings = config(debug={"dump_debug_traces": True})
    with glowcfg.Host(settings, out="host") as host:
        host.add("a", negation()).run({"x": [1.0]})
    glowcfg.compile(negation(), settings).run({"x": [1.0]})
    gc.collect()
    assert Path("host/a/glow-trace-a-0.json").exists() and Path("glow-trace-negation-0.json").exists()


def test_a_partial_input_is_saved_without_its_padding():
    network = glowcfg.compile(negation(), config(onnxifi={"save_io": True}))
    for _ in range(2):
        network.run({"x": Partial([1.0], rows=3)})
    sizes = [
        onnx.GraphProto.FromString(Path(f"{end}_1.onnx").read_bytes()).initializer[0].dims
        for end in ("input", "output")
    ]
    assert sizes == [[1], [3]]


def test_a_dump_path_that_is_a_folder_needs_no_slash():
    Path("graphs").mkdir()
    glowcfg.compile(mlp(), config(debug={"dump_graph": True, "dump_graph_path": "graphs"}))
    assert Path("graphs/final_graph_CPU_mlp.dot").exists()


@pytest.mark.parametrize("name", ["../../escape", "/tmp/escape", "..", 'a"\n<b>\x1b'])
def test_no_name_leads_out_of_the_folder(name, tmp_path):
    dumps = (
        "debug_traces",
        "partition",
        "compilation_log",
        "backend_specific_ir_json",
        "graph",
        "initial_loaded_graph",
    )
    saves = {"save_model": True, "save_io": True, "save_dag_in_zip_mode": True}
    settings = config(devices(2, 40), SAVING, debug={f"dump_{each}": True for each in dumps}, onnxifi=saves)
    source, out = mlp(), tmp_path / "a/b/out"
    source.graph.name = source.graph.node[1].name = source.graph.node[2].name = name
    listed = set()
    for network in (
        glowcfg.compile(source, settings, out=out),
        glowcfg.Host(settings, out=out).add(name, source),
    ):
        network.run(network.seeded_inputs())
        listed |= set(map(Path, network.report["files"]))
    assert listed == {path for path in tmp_path.rglob("*") if path.is_file()}
    assert all(out in path.resolve().parents for path in listed)
    for archive in (path for path in listed if path.suffix == ".onnxtxt"):
        assert all(each.count("/") == 1 and ".." not in each for each in zipfile.ZipFile(archive).namelist())


def test_a_file_that_cannot_be_written_fails_the_add_and_takes_no_memory():
    Path("m/m.onnxtxt").mkdir(parents=True)
    host = glowcfg.Host(config(SAVING))
    with pytest.raises(glowcfg.Error, match="cannot write"):
        host.add("m", mlp())
    assert host.statistics()["devices"][0]["used"] == 0 and [*Path("m").iterdir()] == [Path("m/m.onnxtxt")]
