"""The oracle for a model's own roundings finds a pass that changes one, even by less than a step."""

import numpy as np
import pytest

from glowcfg.engine.passes.rules import quantized
from tests.engine.onnx.support import compiled
from tests.engine.precision.support import model_of
from tests.fuzz.graphs.builder import Builder
from tests.fuzz.graphs.quantized_models import quantized_model
from tests.fuzz.graphs.steps import off_step

CLIPPED = model_of(
    """m (float[3] x) => (float[3] y) {
        c = Clip (x, low, high)  q = QuantizeLinear (c, s, z)  y = DequantizeLinear (q, s, z)
    }""",
    low=np.float32(-4),
    high=np.float32(3),
    s=np.float32(1),
    z=np.int8(0),
)
BATCH = {"x": np.float32([0.4, 1.5, 2.6])}


def test_random_graphs_keep_their_roundings():
    for seed in range(40):
        model, batch = quantized_model(Builder(seed))
        assert off_step(model, batch, compiled(model).run(batch)) is None, seed


def test_a_pass_that_refines_a_scale_is_found(monkeypatch):
    assert off_step(CLIPPED, BATCH, compiled(CLIPPED).run(BATCH)) is None
    monkeypatch.setattr(quantized, "may_change_scales", lambda context: True)
    assert "where ONNX defines" in off_step(CLIPPED, BATCH, compiled(CLIPPED).run(BATCH))


@pytest.mark.parametrize(("y", "passes"), [([0, 1, 3], True), ([1, 2, 3], False), ([0, 2, np.nan], False)])
def test_only_a_tie_may_go_either_way(y, passes):
    assert (off_step(CLIPPED, BATCH, {"y": np.float32(y)}) is None) == passes
