"""The results that docs/engine/onnx.md promises where runtimes differ, and Resize's ties."""

from fractions import Fraction
from itertools import product
from math import ceil, floor

import numpy as np
import pytest

from tests.engine.onnx.support import INTERPRETER, floats, ints, one_node, run

HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_ceil": lambda at: floor(at + HALF),
    "round_prefer_floor": lambda at: ceil(at - HALF),
    "floor": floor,
    "ceil": ceil,
}
POSITIONS = {
    "half_pixel": lambda at, old, new: (at + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda at, old, new: (at + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda at, old, new: (at + HALF) * old / new - HALF if new > 1 else 0,
    "asymmetric": lambda at, old, new: Fraction(at * old, new),
    "align_corners": lambda at, old, new: Fraction(at * (old - 1), max(new - 1, 1)),
}


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize(("transformation", "rounding"), list(product(POSITIONS, ROUNDINGS)))
def test_nearest_resize_to_given_sizes_settles_ties_exactly(transformation, rounding):
    modes = {"coordinate_transformation_mode": transformation, "nearest_mode": rounding}
    for old, new in (14, 39), (26, 2), (2, 41), (26, 46), (6, 1):
        [y] = run(*one_node("Resize", counting(old), None, None, ints(new), **modes))
        picks = [ROUNDINGS[rounding](POSITIONS[transformation](at, old, new)) for at in range(new)]
        assert y.tolist() == np.clip(picks, 0, old - 1).tolist(), (old, new)


def test_a_scale_that_float32_cannot_hold_keeps_its_ties():
    [y] = run(*one_node("Resize", counting(20), None, floats(0.3), nearest_mode="round_prefer_ceil"))
    assert y.tolist() == [1, 5, 8, 11, 15, 18]


def test_a_symmetric_resize_does_not_drift_along_a_long_axis():
    x, scale = np.random.default_rng(0).standard_normal(48_000, np.float32), floats(0.3333)
    modes = {"mode": "linear", "coordinate_transformation_mode": "half_pixel_symmetric"}
    [y] = run(*one_node("Resize", x, None, scale, **modes))
    offset = len(x) / 2 * (1 - len(y) / (scale.item() * len(x)))
    positions = offset + (np.arange(len(y)) + 0.5) / scale.item() - 0.5
    np.testing.assert_allclose(y, np.interp(positions, np.arange(len(x)), x), atol=1e-5)


def test_a_kept_aspect_ratio_rounds_an_exact_half_up():
    operands = counting(22, 11), None, None, ints(15, 100)
    assert run(*one_node("Resize", *operands, keep_aspect_ratio_policy="not_larger"))[0].shape == (15, 8)


def quantized(op_type, other):
    """Halves of 0 to 5, with an odd zero point."""
    half, one, zero = np.float32(0.5), np.float32(1), np.uint8(0)
    operands = np.arange(6, dtype=np.uint8), half, zero, np.full(6, other, np.uint8), one, zero
    model, inputs = one_node(op_type, *operands, one, np.uint8(1))
    model.graph.node[0].domain = "com.microsoft"
    model.opset_import.add(domain="com.microsoft", version=1)
    return model, inputs


ONE, SAME = floats(1).reshape(1, 1, 1), {"auto_pad": "SAME_UPPER", "strides": [4]}
VALID = {"auto_pad": "VALID", "ceil_mode": 1, "kernel_shape": [2], "strides": [2]}
CASES = {
    "valid max pool": (one_node("MaxPool", counting(1, 1, 5), **VALID), [[[1, 3, 4]]]),
    "valid average pool": (one_node("AveragePool", counting(1, 1, 5), **VALID), [[[0.5, 2.5, 4]]]),
    "same convolution": (one_node("Conv", counting(1, 1, 8), ONE, **SAME), [[[0, 4]]]),
    "same pool": (one_node("MaxPool", counting(1, 1, 8), kernel_shape=[1], **SAME), [[[0, 4]]]),
    "same transposed": (one_node("ConvTranspose", ONE, ONE, **SAME), [[[1, 0, 0, 0]]]),
    "slice": (one_node("Slice", counting(5), ints(3), ints(2**63 - 1), ints(0), ints(-1)), []),
    "squeeze": (one_node("Squeeze", counting(1, 2, 1), ints()), [0, 1]),
    "resize": (one_node("Resize", np.uint8([0, 3]), None, None, ints(4), mode="linear"), [0, 1, 2, 3]),
    "resize in place": (
        one_node("Resize", counting(5), None, floats(1.1), nearest_mode="floor"),
        [0, 0, 1, 2, 3],
    ),
    "quantized sum": (quantized("QLinearAdd", 0), [1, 1, 2, 3, 3, 3]),
    "quantized product": (quantized("QLinearMul", 1), [1, 1, 2, 3, 3, 3]),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("settings", [(), INTERPRETER])
def test_the_documented_result(name, settings):
    case, expected = CASES[name]
    assert run(*case, *settings)[0].tolist() == expected
