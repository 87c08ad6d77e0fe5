"""Making weights in blocks from a float model."""

import numpy as np
import pytest

import glowcfg
from glowcfg.engine.precision.blocks import block_scales, block_steps
from glowcfg.engine.reference.quantized import unpack_steps
from tests.engine.onnx.support import configuration, normal
from tests.engine.precision.support import everywhere, model_of, outcome, output, relative_error

X = {"x": normal(2, 5, 96)}


def layers(dtype="float", **changes):
    weights = {"w": normal(96, 70) / 10, "v": normal(40, 70) / 8, "b": normal(40)} | changes
    return model_of(
        f"""net ({dtype}[N,5,96] x) => ({dtype}[M,40] y) {{
            [first] p = MatMul (x, w)  r = Relu (p)  f = Flatten <axis = 2> (r)
            [second] y = Gemm <transB = 1> (f, v, b) }}""",
        **{
            name: each.astype(np.float16 if dtype == "float16" else np.float32)
            for name, each in weights.items()
        },
    )


@everywhere
@pytest.mark.parametrize(
    ("option", "error"),
    [("weights_int4", 0.12), ("dynamic_int4", 0.12), ("weights_int8", 0.01), ("dynamic_int8", 0.012)],
)
def test_each_option(setup, option, error):
    y, report = outcome(layers(), X, f"quantization={option}", *setup)
    assert report["nodes"]["BlockQuantizedMatMul"] == 2 and not report["numpy_steps"]
    assert error / 4 < relative_error(y, output(layers(), X)) < error


@pytest.mark.parametrize("settings", [(), ("fp16=convert",)])
@pytest.mark.parametrize("dtype", ["float", "float16"])
def test_with_float16(dtype, settings):
    inputs = {"x": X["x"].astype(np.float16)} if dtype == "float16" else X
    y, report = outcome(layers(dtype), inputs, "quantization=dynamic_int8", *settings)
    assert report["nodes"]["BlockQuantizedMatMul"] == 2 and not report["numpy_steps"]
    assert relative_error(y, output(layers(), X)) < 0.015


@pytest.mark.parametrize("word", ["second", "Gemm", "v"])
def test_keep_float(word):
    _, report = outcome(layers(), X, "quantization=dynamic_int4", f"quantization.keep_float={word}")
    assert report["nodes"]["BlockQuantizedMatMul"] == 1 and not report["inert_flags"]


def test_a_weight_that_is_not_finite_stays_a_float():
    weights = normal(40, 70)
    weights[3, 5] = np.nan
    y, report = outcome(layers(v=weights), X, "quantization=weights_int4")
    assert report["nodes"]["BlockQuantizedMatMul"] == 1
    assert np.isnan(y).any(axis=0).nonzero()[0].tolist() == [3]


def test_a_weight_that_would_grow_stays_a_float():
    model = model_of("net (float[2,3] x) => (float[2,50] y) { y = MatMul (x, w) }", w=normal(3, 50))
    _, report = outcome(model, {"x": normal(2, 3)}, "quantization.weights=int4")
    assert report["inert_flags"] == ["quantization.weights"]


def test_a_row_does_not_depend_on_its_batch():
    network = glowcfg.compile(layers(), configuration("quantization=dynamic_int4"))
    loud = np.concatenate([X["x"], X["x"] * 1000])
    np.testing.assert_array_equal(network.run({"x": loud})["y"][:10], network.run(X)["y"])


@pytest.mark.parametrize("bits", [4, 8])
def test_each_weight_is_within_a_step_and_the_largest_is_exact(bits):
    rows = normal(300, 512) * np.geomspace(1e-20, 1e20, 300, dtype=np.float32)[:, None]
    rows[7, :32] = 0
    scales, blocks = block_scales(32, bits, rows)[..., None], rows.reshape(300, 16, 32)
    values = (unpack_steps(block_steps(32, bits, rows), bits) - np.float32(2 ** (bits - 1))) * scales
    assert (np.abs(values - blocks) <= np.abs(scales)).all()
    np.testing.assert_array_equal(np.abs(values).max(axis=2), np.abs(blocks).max(axis=2))


def test_a_block_size_that_other_runtimes_lack():
    with pytest.raises(glowcfg.SettingsError, match="expected 16, 32, 64, 128 or 256"):
        configuration("quantization.block_size=48")


@pytest.mark.parametrize(
    ("option", "precision"),
    [("weights_int8", "int8 weights"), ("dynamic_int8", "int8"), ("dynamic_int4", "int4 weights")],
)
def test_check_allows_for_the_rounding(option, precision):
    config = configuration(f"quantization={option}")
    result = glowcfg.check(layers(), config, inputs=X)
    assert result.ok and result.precision == precision


def test_check_blames_rounding_and_not_the_kernel():
    config = configuration("quantization=weights_int4")
    result = glowcfg.check(layers(), config, inputs=X, tolerance=1e-3)
    assert (result.ok, result.first_bad_node, result.cause) == (False, "first", "rounding")


@pytest.mark.parametrize("option", ["weights_int8", "dynamic_int4", "profile"])
def test_no_quantization_rounds_the_sines_of_a_fourier_transform(option, tmp_path):
    text = """m (float[1, 2000, 1] x) => (float[1, 7, 201, 2] y) { y = STFT (x, hop, "", length) }"""
    source = model_of(text, hop=np.array(250), length=np.array(400))
    inputs = {"x": np.sin(np.arange(2000, dtype=np.float32) * 0.3).reshape(1, -1, 1)}
    profile, setting = tmp_path / "profile.yaml", f"quantization={option}"
    expected = glowcfg.compile(source, glowcfg.compose([f"quantization.dump_profile={profile}"])).run(inputs)
    if option == "profile":
        setting = f"quantization.load_profile={profile}"
    found = glowcfg.compile(source, glowcfg.compose([setting])).run(inputs)
    np.testing.assert_allclose(found["y"], expected["y"], atol=1e-4)
