"""Published models that are optimised, quantized or random, against ONNX Runtime."""

import sys
from functools import partial
from itertools import islice

import numpy as np
import pytest

import glowcfg
from benchmarks.shapes import generation
from benchmarks.weights import as_prompt, cosine
from tests.conftest import ROOT, call
from tests.engine.onnx.support import assert_close
from tests.large.rival import assert_each_operator_matches, run, session

pytestmark = pytest.mark.large

PIPER = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"


def downloaded(repo, name):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repo, name)


def test_fused_minilm_on_padded_batches(models):
    path, rng = models / "minilm_fused.onnx", np.random.default_rng(0)
    network, theirs = glowcfg.compile(path), session(path)
    for lengths in ([128, 128], [37, 5, 20], [9, 1]):
        mask = (np.arange(max(lengths)) < np.c_[lengths]).astype(np.int64)
        ids = rng.integers(1000, 30000, mask.shape) * mask
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * mask}
        assert_close(run(network, inputs), theirs.run(None, inputs), 1e-4)
    report = network.report
    assert (report["compiles"], report["numpy_steps"]) == (1, [])
    assert [each["rewrites"] for each in report["passes"] if each["name"] == "FuseAttention"] == [6]


@pytest.mark.parametrize(
    "settings", [["fp16=clip"], ["fp16=clip", "onnxifi.backend_name=NNPI"], ["onnxifi.backend_name=Habana"]]
)
def test_fused_minilm_passes_check(models, settings):
    path, inputs = models / "minilm_fused.onnx", models / "minilm_fused.inputs.npz"
    assert glowcfg.check(path, glowcfg.compose(settings), inputs=inputs).ok


def sentence(phonemes, noise):
    ids = np.random.default_rng(phonemes).integers(1, 60, (1, phonemes))
    return {"input": ids, "input_lengths": np.array([phonemes]), "scales": np.float32([noise, 1, noise])}


def test_piper_without_noise():
    network, theirs = glowcfg.compile(path := downloaded(*PIPER)), session(path)
    for phonemes in (40, 23, 71):
        inputs = sentence(phonemes, 0)
        assert_close(run(network, inputs), theirs.run(None, inputs), 1e-3)


def test_piper_with_noise():
    path, inputs, config = downloaded(*PIPER), sentence(12, 0.7), glowcfg.compose(["runtime.seed=3"])
    network, again = glowcfg.compile(path, config), glowcfg.compile(path, config)
    first, second = (run(network, inputs)[0] for _ in range(2))
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(run(again, inputs)[0], first)
    assert glowcfg.check(path, config, inputs=inputs, tolerance=1e-3).ok


def test_smollm_in_four_bits(models):
    network, theirs = glowcfg.compile(path := models / "smollm_q4.onnx"), session(path)
    prompt = as_prompt([19161, 253, 986, 1977, 563, 253, 33059, 40061, 617, 8284, 253, 3714, 281, 253, 10765])
    assert cosine(run(network, prompt)[0], theirs.run(None, prompt)[0]) >= 0.999
    assert network.report["numpy_steps"] == []


def test_the_manual_generates_text(models):
    from transformers import AutoTokenizer

    path, words = models / "smollm_q4.onnx", "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer, prompt = AutoTokenizer.from_pretrained(words), "Once upon a time"
    theirs = generation(partial(session(path).run, None), tokenizer.encode(prompt))
    opening = prompt + tokenizer.decode([token for token, _ in islice(theirs, 4)])
    assert call(sys.executable, ROOT / "docs/examples/generate.py", path, words, prompt).startswith(opening)


def test_quantized_kokoro():
    """The sounds cannot be compared: adding 1e-6 to the style nearly trebles ONNX Runtime's own loudness."""
    path, ids = (
        downloaded(*KOKORO),
        [0, 50, 157, 43, 135, 16, 53, 135, 46, 16, 43, 102, 16, 56, 156, 57, 135, 6, 0],
    )
    inputs = {"input_ids": np.array([ids]), "style": np.zeros((1, 256), np.float32), "speed": np.float32([1])}
    (ours,), (theirs,) = run(glowcfg.compile(path), inputs), session(path).run(None, inputs)
    assert ours.size == pytest.approx(theirs.size, rel=0.1)
    assert np.isfinite(ours).all() and ours.std() > 0.01
    assert_each_operator_matches(path, inputs, lambda node: node.op_type != "Constant")
