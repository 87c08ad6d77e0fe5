"""A model that is stored in float16 computes in float32, and rounds where it casts."""

import numpy as np
import pytest

import glowcfg
from tests.engine.onnx.support import configuration, normal
from tests.engine.precision.support import everywhere, model_of, outcome, output

WEIGHTS = (normal(16, 16) * 200).astype(np.float16)
#: As in T5: the activations fit float16, and their squares do not.
ENCODER = model_of(
    """encoder (float[4,16] x) => (float[4,16] y) {
        [narrow] h = Cast <to = 10> (x)
        [project] p = MatMul (h, w)
        [square] s = Pow (p, two)
        [mean] m = ReduceMean <axes = [-1]> (s)
        [margin] e = Add (m, epsilon)
        [root] r = Sqrt (e)
        [divide] n = Div (p, r)
        [widen] y = Cast <to = 1> (n)
    }""",
    17,
    w=WEIGHTS,
    two=np.float16(2),
    epsilon=np.float16(1e-6),
)
INPUTS = {"x": normal(4, 16)}
PROJECTED = INPUTS["x"].astype(np.float16).astype(float) @ WEIGHTS.astype(float)
EXPECTED = PROJECTED / np.sqrt((PROJECTED**2).mean(-1, keepdims=True))


@everywhere
def test_nothing_overflows_between_the_nodes(setup):
    np.testing.assert_allclose(output(ENCODER, INPUTS, *setup), EXPECTED, atol=1e-5)


@everywhere
def test_conversion_rounds_every_node_but_those_that_are_kept(setup):
    y, report = outcome(ENCODER, INPUTS, "fp16=convert", *setup)
    assert not y.any() and "fp16.convert_to_fp16" in report["effects"]
    y, report = outcome(ENCODER, INPUTS, "fp16=convert", "fp16.keep_fp32=Pow,mean,margin,root", *setup)
    assert 1e-4 < np.abs(y - EXPECTED).max() < 0.01 and "fp16.keep_fp32" in report["effects"]


def test_a_device_with_float16_arithmetic_rounds_every_node():
    model = model_of("m (float16[2] x) => (float16[2] y) { s = Mul (x, x) y = Sqrt (s) }")
    inputs = {"x": np.float16([3, 300])}
    assert output(model, inputs).tolist() == [3, 300]
    assert output(model, inputs, "onnxifi.backend_name=NNPI").tolist() == [3, np.inf]


def test_check_agrees_with_what_runs():
    assert glowcfg.check(ENCODER, configuration(), inputs=INPUTS, tolerance=1e-5, by_node=True).ok
    result = glowcfg.check(ENCODER, configuration("fp16=convert"), inputs=INPUTS)
    assert (result.first_bad_node, result.cause) == ("square", "overflow")
    assert result.fix[0].startswith("fp16.keep_fp32=")


@everywhere
@pytest.mark.parametrize("cast", ["Cast <to = 10> (x)", "CastLike (x, one)"])
def test_a_cast_down_rounds_and_overflows(setup, cast):
    model = model_of(
        f"m (float[3] x) => (float[3] y) {{ h = {cast} p = Mul (h, one) y = Cast <to = 1> (p) }}",
        one=np.float16(1),
    )
    inputs = {"x": np.float32([1.0001, 2049, 1e5])}
    assert output(model, inputs, *setup).tolist() == [1, 2048, np.inf]
    assert glowcfg.check(model, configuration(*setup), inputs=inputs, tolerance=0).ok


@everywhere
@pytest.mark.parametrize("operator", ["ReduceSumSquare", "ReduceSum", "ReduceL1"])
def test_an_operator_of_several_steps_does_not_round_its_result(setup, operator):
    model = model_of(f"m (float16[4] x) => (float16[1] y) {{ s = {operator} (x) y = Sqrt (s) }}")
    y = output(model, {"x": np.full(4, 16384, np.float16)}, *setup)
    assert y.dtype == np.float16 and y.item() == (32768 if operator == "ReduceSumSquare" else 256)


@everywhere
def test_the_bits_of_a_value_are_those_of_float16(setup):
    model = model_of("m (float16[2] x) => (uint16[2] y) { s = Mul (x, x) y = BitCast <to = 4> (s) }", 26)
    x = np.float16([1.1, 300])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(output(model, {"x": x}, *setup), (x * x).view(np.uint16))


def test_a_table_that_is_only_looked_up_in_stays_small():
    table = normal(4096, 8).astype(np.float16)
    model = model_of("m (int64[2] i) => (float16[2,8] y) { r = Gather (table, i) y = Neg (r) }", table=table)
    y, report = outcome(model, {"i": np.int64([5, 9])})
    np.testing.assert_array_equal(y, -table[[5, 9]])
    assert report["partitions"][0]["weight_bytes"] == table.nbytes


def test_a_profile_has_the_ranges_of_what_runs(tmp_path):
    profile = glowcfg.calibrate(ENCODER, [INPUTS], tmp_path / "profile.yaml").read_text()
    assert f"Max: {EXPECTED.max():.6f}"[:-3] in profile.partition("widen:0")[2]
