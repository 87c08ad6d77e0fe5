"""The benchmark models under each precision, against ONNX Runtime."""

import tracemalloc

import numpy as np
import pytest

import glowcfg
from benchmarks.precision import calibration_batches, cosine, l2_error, quantize_with_onnxruntime
from benchmarks.runtimes import open_onnxruntime

pytestmark = pytest.mark.large


def inputs_of(models, name):
    with np.load(models / f"{name}.inputs.npz") as stored:
        return dict(stored)


def ours(path, inputs, *settings):
    network = glowcfg.compile(path, glowcfg.compose(settings))
    y = next(iter(network.run(inputs).values()))
    assert network.report["numpy_steps"] == []
    return y, network.report["nodes"]


def theirs(path, inputs):
    return open_onnxruntime(path, inputs, threads=2)(inputs)[0]


@pytest.mark.parametrize("name", ["dlrm", "dlrm_dynamo", "dlrm_gather"])
@pytest.mark.parametrize("pipeline", ["default", "none"])
def test_a_recommender_has_a_node_for_each_table(models, name, pipeline):
    path, inputs = models / f"{name}.onnx", inputs_of(models, name)
    y, nodes = ours(path, inputs, f"pipeline={pipeline}")
    expected = theirs(path, inputs)
    assert np.abs(y - expected).max() < 1e-4 * np.abs(expected).max()
    assert nodes.get("EmbeddingBag", 0) + nodes.get("SparseLengthsSum", 0) == 26


@pytest.mark.parametrize(("option", "tolerance"), [("tables_int8", 0.005), ("tables_int4", 0.05)])
def test_tables_are_quantized_in_little_memory(models, option, tolerance):
    path, inputs = models / "dlrm.onnx", inputs_of(models, "dlrm")
    tracemalloc.start()
    try:
        y, nodes = ours(path, inputs, f"quantization={option}")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert nodes["EmbeddingBagByteRowwiseOffsets"] == 26
    assert peak < 1.5 * path.stat().st_size
    assert np.abs(y - theirs(path, inputs)).max() < tolerance


def test_minilm_in_float16(models):
    path, inputs = models / "minilm.onnx", inputs_of(models, "minilm")
    assert cosine(ours(path, inputs, "fp16=clip")[0], ours(path, inputs)[0]) > 0.9999
    assert np.isnan(ours(path, inputs, "fp16=convert")[0]).all()


def test_dynamically_quantized_minilm(models):
    path, inputs = models / "minilm_int8.onnx", inputs_of(models, "minilm_int8")
    y, nodes = ours(path, inputs)
    assert nodes["IntegerMatMul"] == 36
    assert cosine(y, theirs(path, inputs)) > 0.98


@pytest.fixture(scope="module")
def resnet(models, tmp_path_factory):
    """The model, its inputs, calibration batches, and what ONNX Runtime's quantizer makes of them."""
    path, inputs = models / "resnet50.onnx", inputs_of(models, "resnet50")
    batches = calibration_batches(inputs)
    qdq = quantize_with_onnxruntime(path, batches, tmp_path_factory.mktemp("resnet") / "qdq.onnx")
    return path, inputs, batches, qdq


@pytest.mark.parametrize("pipeline", ["default", "none"])
def test_resnet_quantized_by_onnxruntime(resnet, pipeline):
    _, inputs, _, qdq = resnet
    y, nodes = ours(qdq, inputs, f"pipeline={pipeline}")
    assert nodes["ChannelwiseQuantizedConvolution"] == 53
    assert cosine(y, theirs(qdq, inputs)) > 0.999


def test_resnet_quantized_here(resnet, tmp_path):
    path, inputs, batches, qdq = resnet
    profile = glowcfg.calibrate(path, batches, tmp_path / "profile.yaml")
    y, _ = ours(path, inputs, "quantization=int8", f"quantization.load_profile={profile}")
    exact = theirs(path, inputs)
    assert l2_error(y, exact) <= 2 * l2_error(theirs(qdq, inputs), exact)
