from functools import partial

import numpy as np

import glowcfg
from tests.effects.table import Case, assert_same_outputs, model, row
from tests.engine.runtime.support import recommender, weight_bytes

CONVERTING = {"fp16.convert_to_fp16": True}
CLIPPING = CONVERTING | {"fp16.clip_to_fp16": True}
INT8_TABLES = {"quantization.tables": "int8"}
LARGE = {"x": np.float32([300, 400])}


def norm():
    return model("""m (float[2] x) => (float[2] y) {
        square = Mul (x, x)  mean = ReduceMean (square)  root = Sqrt (mean)  y = Div (x, root)
    }""")


def scaling(*factors):
    return partial(model, "m (float[2] x) => (float[2] y) { y = Mul (x, w) }", w=np.float32(factors))


def round_trip(scale):
    text = "m (float[2] x) => (float[2] y) { q = QuantizeLinear (x, s, z)  y = DequantizeLinear (q, s, z) }"
    return partial(model, text, s=np.float32(scale), z=np.int8(0))


def assert_outputs(off, on, before, after):
    np.testing.assert_allclose([off.output.ravel(), on.output.ravel()], [before, after], rtol=1e-3)


def integers():
    return model("m (int32[2] x) => (int32[2] y) { y = Neg (x) }")


@row("fp16.convert_to_fp16", True, Case(norm, inputs=LARGE), idle=Case(integers))
def overflows(off, on):
    assert_outputs(off, on, [0.8485, 1.1314], [0, 0])


@row("fp16.clip_to_fp16", True, Case(norm, CONVERTING, LARGE), idle=Case())
def saturates(off, on):
    assert_outputs(off, on, [0, 0], [1.172, 1.563])


@row("fp16.keep_fp32", "Mul,ReduceMean,Sqrt", Case(norm, CONVERTING, LARGE), idle=Case(given=CONVERTING))
def avoids_the_overflow(off, on):
    assert_outputs(off, on, [0, 0], [0.8485, 1.1314])


def large_bias():
    text = "m (float[1, 2] x) => (float[1, 2] y) { y = Gemm (x, w, b) }"
    return model(text, w=np.float32([[-200, 1], [-100, 1]]), b=np.float32([100_008, 1]))


@row(
    "fp16.skip_bias_fp32_to_fp16_convert",
    True,
    Case(large_bias, CONVERTING, {"x": [[300, 400]]}),
    idle=Case(),
)
def keeps_a_large_bias(off, on):
    assert_outputs(off, on, [np.inf, 701], [8, 701])


@row(
    "fp16.convert_placeholders_to_fp16",
    True,
    Case(scaling(0.5, 2), CONVERTING | {"fp16.keep_fp32": "Mul"}, {"x": [1e5, 1]}),
    idle=Case(),
)
def rounds_the_input_of_a_kept_node(off, on):
    assert_outputs(off, on, [5e4, 2], [np.inf, 2])


@row("fp16.convert_constants_to_fp16", False, Case(scaling(1e6, 2), CLIPPING, {"x": [0.5, 1]}), idle=Case())
def leaves_a_constant_unclipped(off, on):
    assert_outputs(off, on, [32752, 2], [65504, 2])


@row(
    "fp16.skip_inputs_on_clip_to_fp16",
    False,
    Case(scaling(0.5, 0.25), CLIPPING, {"x": [1e5, 1e5]}),
    idle=Case(),
)
def clips_the_input(off, on):
    assert_outputs(off, on, [65504, 65504], [32752, 16376])


@row(
    "fp16.convert_fused_scale_offset_to_fp16", True, Case(recommender, CONVERTING | INT8_TABLES), idle=Case()
)
def takes_four_bytes_from_each_row(off, on):
    assert weight_bytes(off) - weight_bytes(on) == 4 * (4 * 64)
    assert_same_outputs(off, on, 0.01)


@row(
    "fp16.force_sls_to_fp16_accum",
    False,
    Case(
        partial(recommender, [2], [4096], batch=1), CONVERTING | INT8_TABLES, {"i0": np.zeros((1, 4096), int)}
    ),
    idle=Case(recommender, CONVERTING),
)
def keeps_a_long_sum_growing(off, on):
    exact = glowcfg.compile(on.case.model(), glowcfg.GlowConfig()).run(on.inputs)["y"]
    rounded, kept = (np.abs(trial.output - exact).max() / np.abs(exact).max() for trial in (off, on))
    assert kept < 0.02 < 0.1 < rounded


@row(
    "fp16.clip_zero_scale_fp16",
    True,
    Case(round_trip(1e-7), inputs={"x": [3e-7, 1e-3]}),
    idle=Case(round_trip(0.1)),
)
def raises_a_tiny_scale(off, on):
    assert_outputs(off, on, [3e-7, 127e-7], [0, 66 / 65504])


@row(
    "fp16.clip_quant_range_to_fp16",
    True,
    Case(round_trip(2000), CLIPPING, {"x": [900, 65000]}),
    idle=Case(round_trip(0.1), CLIPPING),
)
def narrows_a_wide_range(off, on):
    assert_outputs(off, on, [0, 64000], [1023.5, 64992])
