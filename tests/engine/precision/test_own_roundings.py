"""A model's own roundings are its meaning: no pass, shortcut of the importer or kernel moves or drops one."""

import json

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import glowcfg
from glowcfg.engine.passes.pipeline import Entry
from tests.engine.onnx.support import assemble
from tests.engine.precision.support import SETUPS, model_of, output

SETTINGS = SETUPS | {"scales kept": ("generic.enable_quant_param_changes=false",)}
everywhere = pytest.mark.parametrize("setup", SETTINGS.values(), ids=SETTINGS)
RAMP = np.linspace(-9, 9, 721, dtype=np.float32)


def numbers(**values):
    return {name: np.float32(value) for name, value in values.items()}


def rounded(x, scale, zero=0):
    steps = np.clip(np.rint(x / np.float32(scale)) + zero, -128, 127)
    return ((steps - zero) * np.float32(scale)).astype(np.float32)


def pair(source, result, scale="s"):
    return f"""{result}_steps = QuantizeLinear ({source}, {scale}, z)
        {result} = DequantizeLinear ({result}_steps, {scale}, z) """


def chain(body, zero=0, **values):
    return model_of(f"m (float[N] x) => (float[N] y) {{ {body} }}", z=np.int8(zero), **numbers(**values))


@everywhere
def test_a_clip_does_not_refine_the_steps_after_it(setup):
    model = chain("c = Clip (x, low, high)" + pair("c", "y"), low=-4, high=3, s=1)
    assert output(model, {"x": np.float32([0.2, 0.4, 0.7, 1.3, 2.6])}, *setup).tolist() == [0, 0, 1, 1, 3]


@everywhere
def test_a_clip_does_not_refine_the_steps_before_it(setup):
    body = pair("x", "a", "t") + "b = Add (a, a)" + pair("b", "c") + "y = Clip (c, low, high)"
    found = output(chain(body, low=-4, high=3, s=0.7, t=0.11), {"x": RAMP}, *setup)
    np.testing.assert_array_equal(found, rounded(2 * rounded(RAMP, 0.11), 0.7).clip(-4, 3))


@everywhere
def test_a_clip_that_cuts_part_of_a_step_stays(setup):
    model = chain(pair("x", "a") + "y = Clip (a, low, high)", -128, low=0, high=6, s=0.02356)
    assert output(model, {"x": RAMP}, *setup).max() == 6


@everywhere
@pytest.mark.parametrize(("first", "second"), [(0.9, 0.11), (0.11, 0.9), (0.31, 0.23)])
def test_each_of_two_roundings_in_a_row_happens(setup, first, second):
    body = pair("x", "a") + pair("a", "b", "t") + "c = Mul (b, b)" + pair("c", "d") + pair("d", "y", "t")
    twice = rounded(rounded(RAMP / 3, first), second)
    found = output(chain(body, s=first, t=second), {"x": RAMP / 3}, *setup)
    np.testing.assert_array_equal(found, rounded(rounded(twice * twice, first), second))


@everywhere
def test_a_convolution_rounds_before_an_activation_of_another_scale(setup):
    body = pair("x", "a", "t") + "f = DequantizeLinear (w, t, z) b = Conv (a, f)" + pair("b", "c")
    model = model_of(
        f"m (float[1,1,7,103] x) => (float[1,1,7,103] y) {{ {body} d = Relu (c) {pair('d', 'y', 't')} }}",
        z=np.int8(0),
        w=np.full((1, 1, 1, 1), 7, np.int8),
        **numbers(s=0.93, t=0.125),
    )
    x = RAMP.reshape(1, 1, 7, 103)
    expected = rounded(rounded(rounded(x, 0.125) * 0.875, 0.93).clip(0), 0.125)
    np.testing.assert_array_equal(output(model, {"x": x}, *setup), expected)


@everywhere
@pytest.mark.parametrize(("code", "dtype"), [(10, np.float16), (16, ml_dtypes.bfloat16), (6, np.int32)])
def test_a_cast_down_and_back_rounds_beside_a_quantization(setup, code, dtype, tmp_path):
    def there_and_back(source, result):
        return f"{result}_narrow = Cast <to = {code}> ({source}) {result} = Cast <to = 1> ({result}_narrow) "

    passes = tmp_path / "passes.yaml"
    passes.write_text(json.dumps([Entry("OptimizeOutIntermediateConversions").to_dict()]))
    x = np.linspace(-9, 9, 20001, dtype=np.float32)
    model = chain(there_and_back("x", "a") + pair("a", "b") + there_and_back("b", "y"), s=0.0713)
    expected = rounded(x.astype(dtype).astype("f"), 0.0713).astype(dtype).astype("f")
    for more in ((), (f"pipeline.file={passes}",)):
        np.testing.assert_array_equal(output(model, {"x": x}, *setup, *more), expected)


def test_a_profile_does_not_free_the_scales_that_a_model_came_with(tmp_path):
    model = chain("c = Clip (x, low, high)" + pair("c", "y"), low=-4, high=3, s=1)
    profile = glowcfg.calibrate(model, [{"x": RAMP}], tmp_path / "profile.yaml")
    found = output(model, {"x": RAMP}, f"quantization.load_profile={profile}")
    np.testing.assert_array_equal(found, np.rint(RAMP.clip(-4, 3)))


@everywhere
@pytest.mark.parametrize(
    "zero", [np.int8(0), np.int8(1), np.int8(-3), np.uint8(127), np.uint8(128)], ids=repr
)
@pytest.mark.parametrize(("operator", "dims"), [("QLinearMatMul", (-1, 2)), ("QLinearConv", (1, 2, 1, -1))])
def test_a_tie_goes_to_even_before_the_zero_point_is_added(setup, zero, operator, dims):
    x = np.arange(64).astype(zero.dtype).reshape(dims)
    weights = np.eye(2, dtype=np.int8).reshape((2, 2, 1, 1)[: len(dims)])
    nodes = [
        helper.make_node(operator, ["x", "one", "none", "w", "one", "w_zero", "two", "zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "two", "zero"], ["y"]),
    ]
    constants = numbers(one=1, two=2) | {
        "none": zero - zero,
        "w": weights,
        "w_zero": np.int8(0),
        "zero": zero,
    }
    model = assemble(nodes, {"x": x}, constants={name: np.asarray(each) for name, each in constants.items()})
    np.testing.assert_array_equal(output(model, {"x": x}, *setup), 2 * np.rint(x / 2))
