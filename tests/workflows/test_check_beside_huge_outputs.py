"""`check` measures an element against its neighbourhood, where the largest output would hide its error."""

import numpy as np
import pytest

import glowcfg
from glowcfg.engine.diagnosis.differences import difference
from tests.engine.onnx.support import configuration, one_node

RANDOM = np.random.default_rng(0)
USUAL = RANDOM.standard_normal((16, 200)).astype(np.float32)


def with_values(position, values):
    array = USUAL.copy()
    array[position] = values
    return array


SPOILT = {
    "one value": with_values((3, 4), 1e8),
    "a row": with_values(3, USUAL[3] * 1e8),
    "a column": with_values(np.s_[:, 4], USUAL[:, 4] * 1e6),
    "mostly masked": with_values(np.s_[:, 1:190], -3.4e38),
    "among zeros": np.pad(np.float32([[1e8]]), (3, 3)),
    "a pair": np.float32([[2, 1e8]]),
}


@pytest.mark.parametrize("kind", SPOILT)
def test_a_huge_output_hides_no_error(kind):
    model, inputs = one_node("Identity", SPOILT[kind])
    wrong = SPOILT[kind].copy()
    wrong[0, 0] += 0.01
    assert glowcfg.check(model, configuration(), inputs=inputs, expect={"y0": SPOILT[kind]}).ok
    assert not glowcfg.check(model, configuration(), inputs=inputs, expect={"y0": wrong}).ok


def test_a_sum_that_is_small_by_chance_may_have_the_error_of_its_huge_row():
    expected = SPOILT["a row"].copy()
    expected[3, 7] = 0.5
    found = expected.copy()
    found[3] += 20
    assert difference(found, expected).relative < 1e-6


@pytest.mark.parametrize(
    "expected",
    [
        USUAL,
        USUAL * 1e4,
        np.maximum(USUAL * 100, 0),
        np.exp(USUAL * 5) / np.exp(USUAL * 5).sum(),
        USUAL[0, :3] * 9,
    ],
    ids=["normal", "large", "half zeros", "probabilities", "few logits"],
)
def test_an_even_output_is_measured_against_its_largest_value(expected):
    found = expected + np.abs(expected).max() / 100
    assert difference(found, expected).relative == pytest.approx(0.01, 1e-4)


def test_what_is_not_finite_on_both_sides_is_no_measure():
    expected = np.float32([np.inf, np.nan, 1e8, 0.125])
    assert difference(expected + np.float32([0, 0, 0, 0.5]), expected).relative == 0.5
