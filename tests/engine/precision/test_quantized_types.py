"""The flags that change the scales and offsets that a model comes with."""

import numpy as np
import pytest

import glowcfg
from glowcfg.engine import ir
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import load_model
from glowcfg.engine.passes import Target
from glowcfg.engine.precision import Precision
from glowcfg.engine.precision.dummies import DUMMY_SCALE, NAMES_KEY, VALUES_KEY
from glowcfg.engine.precision.scale_changes import within_float16
from glowcfg.engine.reference.quantization import real_range
from tests.engine.onnx.support import compiled, configuration, floats, normal
from tests.engine.precision.support import everywhere, model_of, outcome, output, saved

DUMMIES = "generic.use_tracked_dummy_quant_params=true"


def round_trip(scale):
    return model_of(
        "net (float[N] x) => (float[N] y) { q = QuantizeLinear (x, s, z) y = DequantizeLinear (q, s, z) }",
        s=np.float32(scale),
        z=np.int8(0),
    )


def layer(weight_scales):
    return model_of(
        """net (float[N,8] x) => (float[N,2] y) {
            [enter] q = QuantizeLinear (x, s, z)  d = DequantizeLinear (q, s, z)
            v = DequantizeLinear (w, ws)  [product] p = MatMul (d, v)
            r = QuantizeLinear (p, t, z)  y = DequantizeLinear (r, t, z) }""",
        s=np.float32(0.03),
        t=np.float32(np.max(weight_scales) * 4),
        z=np.int8(3),
        w=(normal(8, 2) * 40).astype(np.int8),
        ws=np.asarray(weight_scales, np.float32),
    )


@everywhere
def test_a_tiny_scale_is_raised(setup):
    model, inputs = round_trip(1e-7), {"x": floats(3e-7, 1e-3)}
    np.testing.assert_allclose(output(model, inputs, *setup), [3e-7, 127e-7], rtol=1e-6)
    y, report = outcome(model, inputs, "fp16.clip_zero_scale_fp16=true", *setup)
    np.testing.assert_allclose(y, [0, 66 / 65504], rtol=1e-6)
    assert report["inert_flags"] == []


@pytest.mark.parametrize("scales", [1e-5, [1e-5, 2e-5]])
def test_weights_are_requantized_to_a_raised_scale(scales):
    model, inputs = layer(scales), {"x": normal(200, 8)}
    y, expected = output(model, inputs, "fp16.clip_zero_scale_fp16=true"), output(model, inputs)
    assert 0 < np.abs(y - expected).max() < np.abs(expected).max() / 20


@everywhere
def test_a_range_is_narrowed_to_float16s(setup):
    model, inputs = round_trip(2000), {"x": floats(900, 65000)}
    assert output(model, inputs, "fp16=convert", *setup).tolist() == [0, 64000]
    y, report = outcome(model, inputs, "fp16=clip", "fp16.clip_quant_range_to_fp16=true", *setup)
    np.testing.assert_allclose(y, [1023.5, 64992], rtol=1e-3)
    assert "fp16.clip_quant_range_to_fp16" in report["effects"]
    assert "pipeline=none" in setup or "Clip" not in report["nodes"]


@pytest.mark.parametrize("seed", range(20))
def test_a_narrowed_range_never_exceeds_float16s(seed):
    random = np.random.default_rng(seed)
    wide = ir.Quantization(ir.ElemKind.INT8Q, random.uniform(600, 9000), int(random.integers(-128, 128)))
    low, high = real_range(ir.Type(ir.ElemKind.INT8Q, ()).with_quantization(within_float16(wide)))
    assert 65000 < max(-low, high) <= 65504


def test_narrowing_ranges_needs_conversion():
    with pytest.raises(glowcfg.SettingsError, match=r"needs fp16\.convert_to_fp16"):
        compiled(round_trip(2000), "fp16.clip_quant_range_to_fp16=true")


@pytest.mark.parametrize(("value", "largest"), [("1", 64992), ("0", 200_000)])
def test_the_metadata_key_narrows_ranges(value, largest):
    model = round_trip(2000)
    model.metadata_props.add(key="GlowLoader_clipQuantRangeToFP16", value=value)
    assert output(model, {"x": floats(2e5)}).item() == pytest.approx(largest, rel=1e-3)


@pytest.mark.parametrize("flag", ["fp16.clip_zero_scale_fp16", "fp16.clip_quant_range_to_fp16"])
def test_ordinary_scales_are_left(flag):
    report = outcome(round_trip(0.1), {"x": floats(1)}, "fp16=convert", f"{flag}=true")[1]
    assert report["inert_flags"] == [flag]


@everywhere
def test_stand_ins_never_reach_the_outputs(setup):
    model, inputs = layer([0.01, 0.02]), {"x": normal(4, 8)}
    y, report = outcome(model, inputs, DUMMIES, *setup)
    assert y.tobytes() == output(model, inputs, *setup).tobytes()
    assert report["inert_flags"] == []


def test_passes_conclude_nothing_from_stand_ins():
    model = model_of(
        """net (float[4] x) => (float[4] y) {
            q = QuantizeLinear (x, s, z)  d = DequantizeLinear (q, s, z)  y = Clip (d, low, high) }""",
        s=np.float32(0.01),
        z=np.int8(0),
        low=np.float32(-20),
        high=np.float32(20),
    )
    assert "Clip" not in outcome(model, {"x": normal(4)})[1]["nodes"]
    assert "Clip" in outcome(model, {"x": normal(4)}, DUMMIES)[1]["nodes"]


def test_a_graph_saved_with_stand_ins_gets_its_real_values_back():
    original, inputs = layer(0.01), {"x": normal(4, 8)}
    model = load_model(original)
    function = model.import_function({"x": ir.Type.of(inputs["x"])}, {}).function
    metadata = Precision(model, configuration(DUMMIES), Journal()).begin(function, Target("test")).metadata
    types = [node.type for node in function.of_kind(ir.Quantize, ir.MatMul)]
    assert [(each.scale, each.offset) for each in types] == [(DUMMY_SCALE, 0), (DUMMY_SCALE, 1)]
    assert metadata[NAMES_KEY] == "enter.Quantize:0@0@@product:0@1@@"
    stored = saved(function.saves[0].input)
    stored.metadata_props.add(key=NAMES_KEY, value=metadata[NAMES_KEY])
    with pytest.raises(glowcfg.ModelError, match="scales and offsets are stand-ins"):
        output(stored, inputs)
    stored.metadata_props.add(key=VALUES_KEY, value=metadata[VALUES_KEY])
    assert output(stored, inputs).tobytes() == output(original, inputs).tobytes()
