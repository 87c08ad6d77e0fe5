import ml_dtypes
import numpy as np
import pytest

import glowcfg
from tests.engine.onnx.support import compiled, floats, normal
from tests.engine.precision.support import (
    SETUPS,
    everywhere,
    images,
    model_of,
    outcome,
    output,
    relative_error,
    residual_network,
)

NORM = model_of("""net (float[2] x) => (float[2] y) {
    [square] s = Mul (x, x)
    [mean] m = ReduceMean (s)
    [root] r = Sqrt (m)
    [divide] y = Div (x, r)
}""")
LARGE = {"x": floats(300, 400)}
THIRD = np.float32(1 / 3)


def half(values):
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float32).astype(np.float16).astype(np.float32)


def one_node(expression, **weights):
    return model_of(f"net (float[N] x) => (float[N] y) {{ [only] y = {expression} }}", **weights)


@everywhere
def test_overflow_shows(setup):
    np.testing.assert_allclose(output(NORM, LARGE, *setup), [0.8485, 1.1314], atol=1e-4)
    assert output(NORM, LARGE, "fp16=convert", *setup).tolist() == [0, 0]
    np.testing.assert_allclose(output(NORM, LARGE, "fp16=clip", *setup), [1.172, 1.563], atol=1e-3)


@everywhere
@pytest.mark.parametrize(
    "kept", ["square,mean,root,divide", "Mul,ReduceMean,Sqrt,Div", "mul,BatchedReduceMean,root,DIV"]
)
def test_keeping_every_node_changes_no_bit(setup, kept):
    inputs = {"x": floats(300.01, 400.7)}
    y, report = outcome(NORM, inputs, "fp16=clip", f"fp16.keep_fp32={kept}", *setup)
    assert y.tobytes() == output(NORM, inputs, *setup).tobytes()
    assert "fp16.keep_fp32" in report["effects"]


@everywhere
@pytest.mark.parametrize("by", ["name", "op_type"])
def test_kept_nodes_keep_their_constants_and_layouts(setup, by):
    model, (inputs,) = residual_network(), images(1)
    kept = ",".join(getattr(node, by) for node in model.graph.node)
    y = output(model, inputs, "fp16=clip", f"fp16.keep_fp32={kept}", *setup)
    assert y.tobytes() == output(model, inputs, *setup).tobytes()


@everywhere
def test_a_network_is_close_but_not_equal(setup):
    model, (inputs,) = residual_network(), images(1)
    y, report = outcome(model, inputs, "fp16=clip", *setup)
    assert y.dtype == np.float32
    assert 1e-5 < relative_error(y, output(model, inputs)) < 3e-3
    assert report["nodes"]["ConvertTo"] == 2
    assert report["numpy_steps"] == []


@everywhere
def test_a_constant_is_kept_for_one_reader_and_rounded_for_another(setup):
    model = model_of(
        "net (float[2] x) => (float[2] a, float[2] b) { [exact] a = Mul (x, w) [rough] b = Add (x, w) }",
        w=floats(THIRD, 0.1),
    )
    a, b = compiled(model, "fp16=convert", "fp16.keep_fp32=exact", *setup).run({"x": floats(1, 1)}).values()
    assert a.tolist() == floats(THIRD, 0.1).tolist()
    assert b.tolist() == half(half([THIRD, 0.1]) + 1).tolist()


@everywhere
def test_naming_a_weight_keeps_its_readers(setup):
    model = one_node("Mul (x, w)", w=floats(1e6, 2e6))
    assert output(model, {"x": floats(1, 1)}, "fp16=convert", "fp16.keep_fp32=w", *setup).tolist() == [
        1e6,
        2e6,
    ]


def test_a_wrong_name_is_refused_with_a_suggestion():
    with pytest.raises(glowcfg.SettingsError, match=r"fp16.keep_fp32: .*sqare.* Did you mean square\?"):
        output(NORM, LARGE, "fp16=convert", "fp16.keep_fp32=sqare")


def test_a_kind_that_the_model_lacks_is_inert():
    _, report = outcome(NORM, LARGE, "fp16=convert", "fp16.keep_fp32=Softmax,Conv,FullyConnected")
    assert "fp16.keep_fp32" in report["inert_flags"]


@everywhere
def test_sums_within_a_node_are_float32(setup):
    model = model_of("net (float[N] x) => (float[1] y) { y = ReduceMean (x) }")
    assert output(model, {"x": np.full(4096, 1000, np.float32)}, "fp16=convert", *setup).tolist() == [1000]
    product = model_of(
        "net (float[1,N] x) => (float[1,1] y) { y = MatMul (x, w) }", w=np.ones((4096, 1), "f")
    )
    assert output(product, {"x": np.ones((1, 4096), "f")}, "fp16=convert", *setup).item() == 4096


@everywhere
def test_scattered_sums_are_float32_and_scalars_convert(setup):
    model = model_of(
        """net (float[N] x) => (float[1] y, float z) {
            y = ScatterElements <reduction = "add"> (start, at, x)  t = ReduceMax <keepdims = 0> (x)
            z = Mul (t, third) }""",
        start=floats(0),
        at=np.zeros(3000, np.int64),
        third=THIRD,
    )
    y, z = compiled(model, "fp16=convert", *setup).run({"x": np.ones(3000, "f")}).values()
    assert (y.item(), z.item()) == (3000, half(THIRD))


@everywhere
def test_each_node_rounds_even_when_fused(setup):
    model = model_of("""net (float[64] x, float[64] z) => (float[64] y) {
        a = Mul (x, z)  b = Add (a, x)  c = Mul (b, b)  y = Sub (c, z) }""")
    x, z = half(normal(64)), half(normal(64, seed=1))
    expected = half(half(half(half(x * z) + x) ** 2) - z)
    assert output(model, {"x": x, "z": z}, "fp16=convert", *setup).tolist() == expected.tolist()


@everywhere
def test_inputs_are_clipped_only_on_request(setup):
    model, inputs = one_node("Mul (x, w)", w=floats(0.5, 0.25)), {"x": floats(1e5, 1e5)}
    assert output(model, inputs, "fp16=clip", *setup).tolist() == [65504, 65504]
    y, report = outcome(model, inputs, "fp16=clip", "fp16.skip_inputs_on_clip_to_fp16=false", *setup)
    assert y.tolist() == [32752, 16376]
    assert report["inert_flags"] == []


@everywhere
def test_moves_round_but_are_never_clipped(setup):
    model = model_of("net (float[2] x) => (float[4] y) { y = Concat <axis = 0> (x, x) }")
    assert output(model, {"x": floats(1e5, THIRD)}, "fp16=clip", *setup).tolist() == [np.inf, half(THIRD)] * 2


@everywhere
def test_placeholders_are_rounded_for_kept_nodes(setup):
    model, inputs = one_node("Neg (x)"), {"x": floats(THIRD, 1e5)}
    settings = "fp16=clip", "fp16.keep_fp32=only", "fp16.convert_placeholders_to_fp16=true", *setup
    y, report = outcome(model, inputs, *settings)
    assert y.tolist() == [-half(THIRD), -np.inf]
    assert "fp16.convert_placeholders_to_fp16" in report["effects"]
    assert output(model, inputs, *settings, "fp16.skip_inputs_on_clip_to_fp16=false")[1] == -65504


@everywhere
def test_constants_are_clipped_only_if_they_are_converted(setup):
    model, inputs = one_node("Mul (x, w)", w=floats(1e6, 2)), {"x": floats(0.5, 1)}
    assert output(model, inputs, "fp16=clip", *setup).tolist() == [32752, 2]
    y, report = outcome(model, inputs, "fp16=clip", "fp16.convert_constants_to_fp16=false", *setup)
    assert y.tolist() == [65504, 2]
    assert report["inert_flags"] == []


def test_a_constant_output_is_rounded_only_if_constants_are_converted():
    model = model_of("net (float[2] x) => (float[2] y) { y = Identity (w) }", w=floats(THIRD, 1))
    assert output(model, LARGE, "fp16=convert")[0] == half(THIRD)
    assert output(model, LARGE, "fp16=convert", "fp16.convert_constants_to_fp16=false")[0] == THIRD


@everywhere
def test_a_bias_may_stay_float32(setup):
    model = model_of(
        "net (float[1,2] x) => (float[1,2] y) { y = Gemm (x, w, b) }",
        w=np.array([[-200, 1], [-100, 1]], "f"),
        b=floats(100_008, 1),
    )
    inputs = {"x": floats(300, 400)[None]}
    assert output(model, inputs, "fp16=convert", *setup)[0, 0] == np.inf
    y, report = outcome(model, inputs, "fp16=convert", "fp16.skip_bias_fp32_to_fp16_convert=true", *setup)
    assert y.tolist() == [[8, 701]]
    assert report["inert_flags"] == report["numpy_steps"] == []


@everywhere
def test_nodes_with_other_results_or_operands(setup):
    model = model_of(
        """net (float[4] x, int64[4] n) => (float[2] top, int64[2] at, bool[4] less, float[4] sum) {
            top, at = TopK (x, k)  f = Cast <to = 1> (n)  less = Less (x, f)  sum = Where (less, f, x) }""",
        k=np.array([2]),
    )
    inputs = {"x": floats(1.0001, 1.0002, THIRD, -1e5), "n": np.array([0, 1, 2049, 70000])}
    top, at, less, total = compiled(model, "fp16=convert", *setup).run(inputs).values()
    assert (top.tolist(), at.tolist(), less.tolist()) == ([1, 1], [0, 1], [False, False, True, True])
    assert total.tolist() == [1, 1, 2048, np.inf]


@pytest.mark.parametrize(
    "flag",
    [
        "clip_to_fp16=true",
        "skip_bias_fp32_to_fp16_convert=true",
        "convert_placeholders_to_fp16=true",
        "convert_constants_to_fp16=false",
        "skip_inputs_on_clip_to_fp16=false",
        "keep_fp32=square",
    ],
)
def test_nothing_acts_without_the_master_switch(flag):
    y, report = outcome(NORM, LARGE, f"fp16.{flag}")
    assert y.tobytes() == output(NORM, LARGE).tobytes()
    assert report["inert_flags"] == [f"fp16.{flag.partition('=')[0]}"]


@everywhere
@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)])
def test_a_model_stored_in_a_short_float(setup, name, dtype):
    x, w, b = (normal(*shape).astype(dtype) for shape in [(4, 16), (16, 8), (8,)])
    model = model_of(
        f"net ({name}[4,16] x) => ({name}[4,8] y) {{ h = Gemm (x, w, b) y = Relu (h) }}", w=w, b=b
    )
    y, report = outcome(model, {"x": x}, *setup)
    expected = np.maximum(x.astype("f") @ w.astype("f") + b.astype("f"), 0).astype(dtype)
    assert y.dtype == dtype
    np.testing.assert_allclose(
        y.astype("f"), expected.astype("f"), rtol=ml_dtypes.finfo(dtype).eps.astype("f")
    )
    assert report["numpy_steps"] == []


@pytest.mark.parametrize("seed", range(12))
def test_random_chains_round_after_every_node(seed):
    random = np.random.default_rng(seed)
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum}
    clips = bool(seed % 2)
    x = half(normal(32, seed=seed) * 40)
    values, lines = [x], []
    for step in range(1, 9):
        op, (a, b) = random.choice(list(functions)), (step - 1, random.integers(step))
        lines.append(f"v{step} = {op} (v{a}, v{b})")
        with np.errstate(all="ignore"):
            result = half(functions[op](values[a], values[b]))
        values.append(result.clip(-65504, 65504) if clips else result)
    model = model_of(f"net (float[32] v0) => (float[32] v8) {{ {' '.join(lines)} }}")
    for setup in SETUPS.values():
        y = output(model, {"v0": x}, "fp16=clip" if clips else "fp16=convert", *setup)
        np.testing.assert_array_equal(y, values[-1])
