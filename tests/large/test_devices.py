"""The benchmark models on several devices, and on the accelerators."""

import numpy as np
import pytest

import glowcfg

pytestmark = pytest.mark.large


@pytest.fixture
def run(models):
    def run(name, *settings, source=None, out="."):
        with np.load(models / f"{name}.inputs.npz") as stored:
            inputs = dict(stored)
        network = glowcfg.compile(source or models / f"{name}.onnx", glowcfg.compose(settings), out=out)
        return next(iter(network.run(inputs).values())), network.report

    return run


def assert_close(output, expected):
    np.testing.assert_allclose(output, expected, rtol=0, atol=1e-4 * min(1, np.abs(expected).max()))


def assert_spread(report, at_least):
    used = [each for each in report["devices"] if each["used"]]
    assert len(used) >= at_least and all(each["used"] <= each["memory"] for each in used)


def test_dlrm_runs_on_four_small_devices_under_sparsenn(run):
    output, report = run(
        "dlrm", "generic.num_devices=4", "runtime.cpu_memory=256MiB", "sparsenn.enabled=true"
    )
    assert report["scheme"] == "SparseNN"
    assert_spread(report, 4)
    assert_close(output, run("dlrm")[0])


@pytest.mark.parametrize("balanced", ["true", "false"])
def test_resnet_runs_on_four_small_devices(run, balanced):
    settings = "generic.num_devices=4", "runtime.cpu_memory=40MiB"
    output, report = run("resnet50", *settings, f"generic.enable_load_balanced_partitioning={balanced}")
    assert_spread(report, 3)
    assert_close(output, run("resnet50")[0])


def test_minilm_keeps_its_direction_on_nnpi_in_float16(run):
    output, report = run("minilm", "preset=nnpi_fp16")
    ours, exact = (each.ravel().astype(float) for each in (output, run("minilm")[0]))
    assert report["partitions"][0]["backend"] == "NNPI"
    assert ours @ exact / np.linalg.norm(ours) / np.linalg.norm(exact) >= 0.9999


def test_dlrm_stays_close_on_nnpi_in_float16(run):
    assert np.abs(run("dlrm", "preset=nnpi_fp16")[0] - run("dlrm")[0]).max() <= 0.005


def test_resnet_runs_on_habana(run):
    output, report = run("resnet50", "onnxifi=habana")
    assert report["partitions"][0]["backend"] == "Habana"
    assert_close(output, run("resnet50")[0])


def test_a_saved_resnet_gives_the_same_bits(run, tmp_path):
    settings = "generic.num_devices=4", "runtime.cpu_memory=40MiB"
    expected, saved = run("resnet50", *settings, "onnxifi=save_dag", out=tmp_path)
    output, loaded = run("resnet50", *settings, source=saved["files"][0])
    assert loaded["scheme"] == "pre-partitioned" and loaded["nodes"] == saved["nodes"]
    np.testing.assert_array_equal(output, expected)
