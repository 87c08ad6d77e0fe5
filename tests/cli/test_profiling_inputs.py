"""`quantization=profile` replaces a profile only with the ranges of real, whole inputs."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.engine.precision.support import model_of


@pytest.fixture
def profile(run):
    onnx.save(model_of("m (float[2] x) => (float[2] y) { y = Relu (x) }"), "m.onnx")
    np.savez("real.npz", x=np.float32([-70, 90]))
    assert run("run", "m.onnx", "quantization=profile", "--inputs", "real.npz").status == 0
    return Path("profile.yaml").read_bytes()


@pytest.mark.parametrize("command", ["run", "bench", "check", "profile"])
def test_made_up_inputs_are_refused(run, profile, command):
    outcome = run(command, "m.onnx", "quantization=profile")
    assert outcome.status == 2 and "--inputs" in outcome.err
    assert Path("profile.yaml").read_bytes() == profile


def test_a_nan_in_a_later_batch_leaves_the_profile_as_it_was(run, profile):
    Path("batches").mkdir()
    np.savez("batches/0.npz", x=np.float32([1, 2]))
    np.savez("batches/1.npz", x=np.float32([1, np.nan]))
    outcome = run("run", "m.onnx", "quantization=profile", "--inputs", "batches")
    assert outcome.status == 2 and "1.npz" in outcome.err and "NaN" in outcome.err
    assert Path("profile.yaml").read_bytes() == profile
