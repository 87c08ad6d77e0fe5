"""`check` on published models."""

import numpy as np
import onnx
import pytest

import glowcfg
from benchmarks.diagnosis import PLANTED, with_overflow

pytestmark = pytest.mark.large


@pytest.fixture
def padded(models):
    """So that the mask's constant is really added to some scores."""
    inputs = {name: array[:, :48] for name, array in np.load(models / "minilm.inputs.npz").items()}
    inputs["attention_mask"][:, 30:] = 0
    return inputs


def check(model, inputs, *settings):
    return glowcfg.check(model, glowcfg.compose(settings), inputs=inputs)


def test_minilm_is_all_nan_in_float16_for_its_mask_and_the_fix_passes(models, padded):
    result = check(models / "minilm.onnx", padded, "fp16=convert")
    assert result.outputs["last_hidden_state"].not_finite == 48 * 384
    assert (result.first_bad_node, result.cause) == ("/Mul", "constant out of range")
    assert check(models / "minilm.onnx", padded, "fp16=convert", *result.fix).ok
    assert check(models / "minilm.onnx", padded, "fp16=clip").ok


@pytest.mark.parametrize("setting", ["fp16=clip", "preset=nnpi_fp16"])
def test_a_planted_overflow_is_named_and_not_the_clipped_mask(models, padded, setting):
    model = with_overflow(models / "minilm.onnx")
    result = check(model, padded, setting)
    assert (result.first_bad_node, result.cause) == (PLANTED, "clipping")
    assert result.fix and check(model, padded, setting, *result.fix).ok


def test_an_overflow_in_a_product_that_a_bias_is_folded_into(models, padded):
    model, name = onnx.load(models / "minilm.onnx"), "/encoder/layer.2/output/dense/MatMul"
    [node] = (node for node in model.graph.node if node.name == name)
    [weight] = (each for each in model.graph.initializer if each.name == node.input[1])
    values = onnx.numpy_helper.to_array(weight)
    weight.CopyFrom(onnx.numpy_helper.from_array(values * (6e4 / np.abs(values).max()), weight.name))
    result = check(model, padded, "fp16=clip")
    assert (result.first_bad_node, result.cause) == (name, "clipping") and result.fix


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("resnet50", "fp16=default"),
        ("resnet50", "fp16=clip"),
        ("minilm", "cpu.matmul_precision=bf16"),
        ("minilm_int8", "fp16=default"),
        ("dlrm", "quantization.tables=int8"),
        ("dlrm", "quantization.tables=int4"),
    ],
)
def test_a_sound_model_is_within_the_tolerance_of_its_precision(models, name, setting):
    result = check(models / f"{name}.onnx", models / f"{name}.inputs.npz", setting)
    assert result.ok
