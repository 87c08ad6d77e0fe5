"""The benchmark models on each instruction set and on the Interpreter, against ONNX Runtime."""

import numpy as np
import pytest

import glowcfg
from benchmarks.runtimes import open_onnxruntime
from glowcfg.engine.backends.processor import supported_isas
from tests.engine.onnx.support import assert_close

TARGETS = [*(f"cpu.isa={isa}" for isa in supported_isas()), "onnxifi=interpreter"]
pytestmark = [pytest.mark.large, pytest.mark.parametrize("target", TARGETS)]


def check(path, inputs, target):
    outputs = glowcfg.compile(path, glowcfg.compose([target])).run(inputs)
    assert_close(list(outputs.values()), open_onnxruntime(path, inputs, threads=2)(inputs), tolerance=1e-4)


@pytest.mark.parametrize("name", ["minilm", "resnet50", "dlrm_gather", "tiny_mlp"])
def test_stored_inputs(models, name, target):
    check(models / f"{name}.onnx", dict(np.load(models / f"{name}.inputs.npz")), target)


def test_padded_sentences(models, target):
    mask = (np.arange(37) < np.array([[37], [20], [3]])).astype(np.int64)
    words = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
    inputs = {"input_ids": words, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}
    check(models / "minilm.onnx", inputs, target)
