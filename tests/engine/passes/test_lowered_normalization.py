"""The steps of a lowered LayerNormalization overflow only where its result does."""

import numpy as np

from tests.engine.onnx.support import one_node, run


def test_a_line_may_span_the_whole_range_of_float32():
    model, inputs = one_node("LayerNormalization", np.float32([[3e38, -3e38, -3e38]]), np.ones(3, np.float32))
    [y] = run(model, inputs, "onnxifi.backend_name=Interpreter", "interpreter.lower_layer_normalization=true")
    np.testing.assert_allclose(y, [[2**0.5, -(0.5**0.5), -(0.5**0.5)]], rtol=1e-6)
