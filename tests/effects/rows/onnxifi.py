import zipfile

import numpy as np
import onnx
import pytest

import glowcfg
from tests.effects.table import Case, assert_same_outputs, row
from tests.engine.runtime.support import device_file, devices

SAVING = Case(given={"onnxifi.save_dag": True})
ALWAYS = "Every model can be saved."


def assert_runs_the_same(path, trial):
    np.testing.assert_array_equal(
        glowcfg.compile(path, glowcfg.GlowConfig()).run(trial.inputs)["y"], trial.output
    )


@row("onnxifi.backend_name", "Habana", idle=Case(given=lambda: device_file("CPU")))
def chooses_the_device(off, on):
    assert [trial.partitions[0]["backend"] for trial in (off, on)] == ["CPU", "Habana"]
    assert [trial.report["copies"]["host_to_device"]["count"] for trial in (off, on)] == [0, 1]
    assert_same_outputs(off, on)


@row("onnxifi.save_model", True, idle=ALWAYS)
def saves_a_model_that_loads(off, on):
    assert_runs_the_same(on.files["mlp.zip"], on)
    assert not off.files


@row("onnxifi.save_io", True, idle="Every run has tensors to save.")
def saves_the_tensors(off, on):
    for name, tensors in (("input_0.onnx", on.inputs), ("output_0.onnx", on.outputs)):
        [saved] = onnx.GraphProto.FromString(on.files[name].read_bytes()).initializer
        np.testing.assert_array_equal(onnx.numpy_helper.to_array(saved), tensors[saved.name])
    assert not off.files


@row("onnxifi.save_dag", True, Case(given=devices(2, 40)), idle=ALWAYS)
def saves_the_partitions(off, on):
    saved = onnx.load(on.files["mlp.onnxtxt"], format="textproto")
    assert {each.key: each.value for each in saved.metadata_props}["numPartitions"] == "2"
    assert not off.files


@row("onnxifi.save_dag_with_constants", True, SAVING, idle=Case())
def makes_the_dag_runnable(off, on):
    with pytest.raises(glowcfg.ModelError, match="saved without its weights"):
        assert_runs_the_same(off.files["mlp.onnxtxt"], off)
    assert_runs_the_same(on.files["mlp.onnxtxt"], on)


@row("onnxifi.save_dag_in_zip_mode", True, SAVING, idle=Case())
def saves_an_archive(off, on):
    assert not zipfile.is_zipfile(off.files["mlp.onnxtxt"])
    records = ["weights", "weight_0", "weight_1", "weight_2", "model"]
    assert zipfile.ZipFile(on.files["mlp.onnxtxt"]).namelist() == [f"mlp/{each}" for each in records]
