"""A profile is made from real, whole inputs, or not at all."""

import numpy as np
import onnx
import pytest

import glowcfg
from tests.engine.precision.support import model_of

MODEL = model_of("m (float[3] x) => (float[3] y) { y = Relu (x) }")
WHOLE, GAPPY = {"x": np.float32([1, -np.inf, 3])}, {"x": np.float32([1, np.nan, 3])}


def test_a_nan_is_refused_and_the_old_profile_stays(tmp_path):
    path = glowcfg.calibrate(MODEL, [WHOLE], tmp_path / "profile.yaml")
    before = path.read_bytes()
    with pytest.raises(glowcfg.InputError, match="batch 2: the input 'x' holds 1 NaN"):
        glowcfg.calibrate(MODEL, [WHOLE, GAPPY], path)
    with pytest.raises(glowcfg.InputError, match="'x' holds 1 NaN"):
        glowcfg.compile(MODEL, glowcfg.GlowConfig({"quantization.dump_profile": path})).run(GAPPY)
    assert path.read_bytes() == before


def test_a_profile_never_replaces_its_model(tmp_path):
    onnx.save(MODEL, path := tmp_path / "m.onnx")
    with pytest.raises(glowcfg.Error, match="the profile"):
        glowcfg.calibrate(path, [WHOLE], path)
    assert onnx.load(path) == MODEL
