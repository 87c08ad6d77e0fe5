"""The benchmark models on the emulated cards, against the outputs that were saved with them."""

import numpy as np
import pytest

import glowcfg

pytestmark = pytest.mark.large


def outputs(folder, name, *settings):
    """Pairs of what the card gives and what it should."""
    network = glowcfg.compile(folder / f"{name}.onnx", glowcfg.compose(settings))
    found = network.run(dict(np.load(folder / f"{name}.inputs.npz")))
    assert {each["backend"] for each in network.report["partitions"]} <= {"NNPI", "Habana"}
    return [(found[key], expected) for key, expected in np.load(folder / f"{name}.ref.npz").items()]


@pytest.mark.parametrize("option", ["nnpi=default", "nnpi=parallel"])
def test_minilm_keeps_its_direction_in_float16(models, option):
    for found, expected in outputs(models, "minilm", "preset=nnpi_fp16", option):
        cosines = (
            (found * expected).sum(-1) / np.linalg.norm(found, axis=-1) / np.linalg.norm(expected, axis=-1)
        )
        assert cosines.min() >= 0.9999
        assert np.abs(found - expected).max() > 1e-4, "it did not compute in float16"


@pytest.mark.parametrize("name", ["dlrm", "dlrm_gather"])
def test_dlrm_stays_close_in_float16(models, name):
    for found, expected in outputs(models, name, "preset=nnpi_fp16"):
        np.testing.assert_allclose(found, expected, rtol=0, atol=0.005)


def test_habana_runs_a_dynamically_quantized_model(models):
    """Its roundings amplify the smallest difference, so only the direction can be compared."""
    for found, expected in outputs(models, "minilm_int8", "onnxifi.backend_name=Habana"):
        assert np.vdot(found, expected) / np.linalg.norm(found) / np.linalg.norm(expected) > 0.98


@pytest.mark.parametrize("kind", ["Habana", "NNPI"])
@pytest.mark.parametrize("name", ["resnet50", "minilm", "dlrm"])
def test_float32_is_as_exact_as_on_the_cpu(models, name, kind):
    for found, expected in outputs(models, name, f"onnxifi.backend_name={kind}"):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
