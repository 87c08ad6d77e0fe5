"""The quantization group, and the two generic flags that are about scales."""

from functools import partial

import numpy as np
import yaml

import glowcfg
from tests.effects.table import Case, assert_same_outputs, mlp, model, normal, row
from tests.engine.runtime.support import recommender, weight_bytes


def profile_of(source, inputs=None):
    network = glowcfg.compile(source(), glowcfg.GlowConfig({"quantization.dump_profile": "profile.yaml"}))
    network.run(inputs or network.seeded_inputs())
    return "profile.yaml"


def quantized(source, inputs=None):
    return Case(source, lambda: {"quantization.load_profile": profile_of(source, inputs)}, inputs)


def error(trial):
    exact = glowcfg.compile(trial.case.model(), glowcfg.GlowConfig()).run(trial.inputs)["y"]
    return np.abs(trial.output - exact)


def histograms(trial):
    *_, tensors = yaml.safe_load_all(trial.files["p.yaml"].read_text())
    return {each["NodeOutputName"]: each["Histogram"] for each in tensors}


@row("quantization.dump_profile", "p.yaml", idle="Every run has a profile to write.")
def counts_each_value(off, on):
    assert {sum(each) for each in histograms(on).values()} >= {4 * 64} and not off.files


@row("quantization.histogram_bins", 7, Case(given={"quantization.dump_profile": "p.yaml"}), idle=Case())
def sizes_the_histograms(off, on):
    assert [set(map(len, histograms(trial).values())) for trial in (off, on)] == [{1024}, {7}]


@row(
    "quantization.load_profile",
    partial(profile_of, mlp),
    idle=Case(given={"quantization.keep_float": "MatMul,Tanh"}),
)
def stores_weights_in_a_byte(off, on):
    assert weight_bytes(on) < weight_bytes(off) / 3 and "Quantize" in on.nodes
    assert_same_outputs(off, on, 0.1)


@row("quantization.keep_float", "y", quantized(mlp), idle=Case())
def keeps_one_layers_weights(off, on):
    assert 2.9 * 64 * 64 < weight_bytes(on) - weight_bytes(off) <= 3 * 64 * 64


def product(weights, rows=64):
    ends = f"(float[{rows}, {len(weights)}] x) => (float[{rows}, {weights.shape[1]}] y)"
    return partial(model, f"m {ends} {{ y = MatMul (x, w) }}", w=weights)


@row("quantization.schema", "symmetric_with_power2_scale", quantized(product(normal(8, 8))), idle=Case())
def makes_the_step_a_power_of_two(off, on):
    before, after = (np.log2(np.diff(np.unique(trial.output)).min()) % 1 for trial in (off, on))
    assert after == 0 != before


# One input is far out, in a column that the weights ignore.
OUTLIER = {"x": normal(512, 64) + np.pad(np.float32([[100]]), ((0, 511), (0, 63)))}
BLIND = product(normal(64, 64) * (np.arange(64) > 0)[:, None], 512)


@row("quantization.calibration", "kl", quantized(BLIND, OUTLIER), idle=Case())
def gives_up_an_outlier_for_the_rest(off, on):
    assert error(on).mean() < error(off).mean() / 2


# One scale serves these weights badly, as one of them is huge. Its input is always 0, so the result's
# own range stays narrow, and its rounding does not hide that of the weights.
UNEVEN = normal(8, 8)
UNEVEN[0, 0] = 100
ROWS = {"x": normal(64, 8) * (np.arange(8) > 0)}
IMAGE = {"x": ROWS["x"].T.reshape(1, 8, 8, 8)}


def convolution():
    text = "m (float[1, 8, 8, 8] x) => (float[1, 8, 8, 8] y) { y = Conv (x, w) }"
    return model(text, w=UNEVEN.T.reshape(8, 8, 1, 1))


@row("quantization.channelwise", True, quantized(convolution, IMAGE), idle=quantized(mlp))
def scales_each_channel(off, on):
    assert "ChannelwiseQuantizedConvolution" in on.nodes and "Convolution" in off.nodes
    assert error(on).mean() < error(off).mean() / 4


@row("quantization.rowwise", True, quantized(product(UNEVEN), ROWS), idle=quantized(convolution))
def scales_each_output(off, on):
    assert "RowwiseQuantizedFullyConnected" in on.nodes and "MatMul" in off.nodes
    assert error(on).mean() < error(off).mean() / 4


@row("quantization.tables", "int8", Case(recommender), idle=Case())
def stores_a_row_in_bytes_with_its_scale_and_offset(off, on):
    assert weight_bytes(off) - weight_bytes(on) == (16 * 4 - (16 + 8)) * (4 * 64)
    assert_same_outputs(off, on, 0.02)


def clipped(limit):
    """A quantized product, whose range is about 1.3 each way, and then a Clip."""
    text = """m (float[4, 8] x) => (float[4, 2] y) {
        q = QuantizeLinear (x, s, z)  d = DequantizeLinear (q, s, z)  v = DequantizeLinear (w, ws)
        p = MatMul (d, v)  r = QuantizeLinear (p, t, z)  u = DequantizeLinear (r, t, z)
        y = Clip (u, low, high)
    }"""
    scalars = {"s": 0.03, "ws": 0.005, "t": 0.01, "low": -limit, "high": limit}
    weights = {name: np.float32(value) for name, value in scalars.items()}
    return partial(model, text, z=np.int8(0), w=(normal(8, 2) * 40).astype(np.int8), **weights)


rectified = partial(
    model, "m (float[64, 8] x) => (float[64, 8] y) { p = MatMul (x, w)  y = Relu (p) }", w=normal(8, 8)
)


@row("generic.enable_quant_param_changes", False, quantized(rectified), idle=Case(clipped(0.5)))
def spends_steps_on_what_a_relu_cuts_off(off, on):
    assert "Relu" in on.nodes and "Relu" not in off.nodes
    assert error(off).mean() < error(on).mean()


@row("generic.use_tracked_dummy_quant_params", True, Case(clipped(20)), idle=Case())
def keeps_a_clip_that_the_range_would_absorb(off, on):
    assert "Clip" in on.nodes and "Clip" not in off.nodes
    assert_same_outputs(off, on, 0.02)


WIDE = product(normal(256, 64))


@row("quantization.weights", "int4", Case(WIDE), idle=Case(convolution))
def stores_half_a_byte_a_weight_and_a_scale_a_block(off, on):
    assert 256 * 64 * (1 / 2 + 4 / 32) <= weight_bytes(on) < weight_bytes(off) / 6
    assert_same_outputs(off, on, 0.15)


@row("quantization.block_size", 128, Case(WIDE, given={"quantization.weights": "int4"}), idle=Case())
def trades_accuracy_for_fewer_scales(off, on):
    assert weight_bytes(on) <= weight_bytes(off) - 64 * (8 - 2) * 4
    assert error(off).mean() < error(on).mean()


@row("quantization.dynamic", True, Case(WIDE, given={"quantization.weights": "int8"}), idle=Case())
def rounds_the_input_too(off, on):
    assert error(off).mean() * 1.2 < error(on).mean() < error(off).mean() * 2
