"""Over several batches, each figure of a comparison is the worst of its own kind."""

import numpy as np

import glowcfg
from tests.engine.precision.support import model_of


def test_the_worst_figures_may_come_from_different_batches():
    model = model_of("m (float[2] x) => (float[2] y) { y = Mul (x, x) }")
    large, tiny = {"x": np.float32([100.3, 200.7])}, {"x": np.float32([2e-4, 3e-4])}

    def compared(*batches):
        sides = glowcfg.compose([]), glowcfg.compose(["fp16=convert"])
        return glowcfg.compare(model, *sides, inputs=batches).outputs["y"]

    both = compared(large, tiny)
    assert both.absolute == compared(large).absolute > compared(tiny).absolute
    assert both.relative == compared(tiny).relative > compared(large).relative
    assert both.cosine_similarity == compared(tiny).cosine_similarity < compared(large).cosine_similarity
