import zipfile

import numpy as np
import onnx
import pytest

import glowcfg
from glowcfg.engine import ir
from tests.effects.table import Case, assert_same_outputs, model, normal, row
from tests.engine.runtime.support import (
    INTERPRETER,
    bags_by_lengths,
    chain,
    device_file,
    devices,
    from_nodes,
    gated,
    on_devices,
)

WITH_FILE = Case(given=lambda: device_file("CPU"))
SERVING = Case(given=INTERPRETER | {"generic.num_devices": 2, "generic.saturate_host": True})
SAVING = {"onnxifi.save_dag": True, "onnxifi.save_dag_with_constants": True}


@row("generic.num_devices", 2, Case(given={"runtime.cpu_memory": 40}), idle=WITH_FILE)
def makes_room(off, on):
    assert "generic.num_devices=2 would make the model fit" in off.error
    assert on_devices(on.report) == [[0], [1]]


@row(
    "generic.scan_devices",
    True,
    Case(given=lambda: device_file(("CPU", {"present": "no"}), "CPU")),
    idle=Case(),
)
def skips_an_absent_device(off, on):
    assert "device 0 ('card0') is absent" in off.error
    assert on_devices(on.report) == [[1]]


@row("generic.saturate_host", True, Case(given=devices(5, 40)), idle=Case(given=devices(3, 40)))
def copies_the_network(off, on):
    assert (on_devices(off.report), on_devices(on.report)) == ([[0], [1]], [[0, 2], [1, 3]])
    assert_same_outputs(off, on, 0)


@row("generic.max_active_requests", 1, SERVING, idle=Case())
@row("generic.max_active_requests_per_instance", 1, Case(given=INTERPRETER), idle=Case())
def makes_a_request_wait(off, on):
    for trial, waiting in ((off, 0), (on, 1)):
        host = glowcfg.Host(trial.config)
        trial.network = host.add("mlp", trial.case.model())
        with gated():
            futures = [host.submit("mlp", trial.inputs) for _ in range(2)]
            assert host.statistics()["waiting"] == waiting
        assert all(future.result() for future in futures)


@row("generic.executor_threads", 1, SERVING, idle=Case())
def serves_one_request_at_a_time(off, on):
    with gated() as gate:
        futures = [trial.network.submit(trial.inputs) for trial in (off, off, on, on)]
        assert gate.holds(3) and [future.running() for future in futures] == [True, True, True, False]
    assert all(future.result() for future in futures)


@row("generic.max_queue_size", 1, Case(given=INTERPRETER | {"generic.max_active_requests": 1}), idle=Case())
def refuses_a_third_request(off, on):
    with gated():
        accepted = [trial.network.submit(trial.inputs) for trial in (off, off, off, on, on)]
        with pytest.raises(glowcfg.QueueFullError, match=r"generic\.max_queue_size"):
            on.network.submit(on.inputs)
    assert all(future.result() for future in accepted)


def transposed_weights():
    text = "m (float[2, 8] x) => (float[2, 4] y) { y = Gemm <transB = 1> (x, w, b) }"
    return model(text, w=normal(4, 8), b=normal(4))


def no_weights():
    return model("m (float[3] x) => (float[3] y) { y = Tanh (x) }")


@row(
    "generic.delay_and_record_constant_modification",
    True,
    Case(transposed_weights, SAVING),
    idle=Case(no_weights),
)
def records_the_folding(off, on):
    before, after = (trial.files["m.onnxtxt"].read_text() for trial in (off, on))
    assert "Glow__ConstFoldSubgraph" in after and "Glow_Transpose" in after and "Glow_Transpose" not in before
    assert on.nodes == off.nodes
    assert_same_outputs(off, on)


def short_indices():
    return {"indices": glowcfg.Partial(np.int32([1, 2, 3])), "lengths": np.int32([2, 0, 1])}


@row(
    "generic.enable_partial_tensors",
    False,
    Case(bags_by_lengths, {"onnxifi.backend_name": "NNPI"}, short_indices),
    idle=Case(bags_by_lengths, inputs=short_indices),
)
def sends_the_padding_too(off, on):
    assert [trial.report["copies"]["host_to_device"]["bytes"] for trial in (off, on)] == [
        (3 + 3) * 4,
        (8 + 3) * 4,
    ]
    assert_same_outputs(off, on, 0)


@row("generic.use_custom_ops_for_export", False, Case(given={"onnxifi.save_model": True}), idle=Case())
def saves_standard_operators(off, on):
    saved = (zipfile.ZipFile(trial.files["mlp.zip"]).read("model.onnx") for trial in (off, on))
    custom, standard = ({node.op_type for node in onnx.load_from_string(each).graph.node} for each in saved)
    assert "Glow_MatMul" in custom and "MatMul" in standard and "Glow_MatMul" not in standard


@row(
    "generic.backend_specific_opts",
    "NNPINumParallelChunks=2",
    Case(lambda: chain(8, 512), {"onnxifi.backend_name": "NNPI"}),
    idle=Case(),
)
def reaches_the_backend(off, on):
    assert "Concat" in on.nodes and "Concat" not in off.nodes
    assert_same_outputs(off, on)


@row(
    "generic.enable_load_balanced_partitioning",
    False,
    Case(lambda: chain(*[64] * 7), devices(2, 84)),
    idle=Case(given=devices(2, 84)),
)
def fills_the_first_device(off, on):
    layers = [[each["nodes"]["MatMul"] for each in trial.partitions] for trial in (off, on)]
    assert layers == [[3, 3], [5, 1]]
    assert_same_outputs(off, on, 0)


@row("generic.skip_provisioning", True, Case(given=SAVING), idle=Case())
def loads_nothing(off, on):
    assert "is on no device" in on.error and (on.out / "mlp.onnxtxt").exists()
    assert off.report["devices"][0]["used"] > on.network.report["devices"][0]["used"] == 0


def wrong_layout():
    image = ir.Placeholder(ir.Type(ir.ElemKind.FLOAT, (1, 4, 4, 2)), layout="NCHW").named("x")
    return from_nodes(y=ir.MaxPool(image, ir.Window.of((2, 2))))


@row("generic.disable_layout_verifying", True, Case(wrong_layout), idle=Case())
def lets_a_wrong_layout_pass(off, on):
    assert "expects the layout 'NHWC'" in off.error
    assert on.output.shape == (1, 3, 3, 2)


@row(
    "generic.disable_free_compilation_resource",
    True,
    idle="Every network that can run has partitions to keep.",
)
def lets_the_network_be_saved_later(off, on):
    with pytest.raises(glowcfg.HostError, match="no copy of the partitions"):
        off.network.save_dag("later.zip")
    on.network.save_dag("later.zip")
    np.testing.assert_array_equal(glowcfg.compile("later.zip", off.config).run(on.inputs)["y"], on.output)


def concat_of_tanhs():
    return model("""m (float[2, 3] a, float[2, 3] b) => (float[2, 6] y) {
        ta = Tanh (a)  tb = Tanh (b)  y = Concat <axis = 1> (ta, tb)
    }""")


@row("generic.sink_tanh_below_concat", True, Case(concat_of_tanhs), idle=Case())
def leaves_one_tanh(off, on):
    assert (off.nodes["Tanh"], on.nodes["Tanh"]) == (2, 1)
    assert_same_outputs(off, on)
