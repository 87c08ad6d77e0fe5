import json

import numpy as np
import pytest

import glowcfg
from glowcfg.engine.diagnosis.differences import difference
from glowcfg.engine.tools.typed_settings import setting
from tests.effects.table import mlp, model, normal
from tests.workflows import wrong_passes
from tests.workflows.models import LARGE, MASKED, MILD, floats, masked, renamed, rms

pytestmark = pytest.mark.filterwarnings("ignore:A pass on seeded inputs")

ELSEWHERE = [
    [],
    ["pipeline=none"],
    ["onnxifi=interpreter"],
    ["onnxifi.backend_name=NNPI"],
]


def check(made, *settings, **options):
    return glowcfg.check(made, glowcfg.compose(settings), **options)


def failure(made, *settings, **options):
    """A failed check, whose fix must pass when it is typed."""
    result = check(made, *settings, **options)
    assert not result.ok and result.fix
    assert check(made, *settings, *result.fix, **options).ok
    return result


@pytest.mark.parametrize("more", ELSEWHERE, ids=str)
@pytest.mark.parametrize(("option", "cause"), [("convert", "overflow"), ("clip", "clipping")])
def test_it_names_the_square_that_overflows(option, cause, more):
    result = failure(rms(), f"fp16={option}", *more, inputs=LARGE)
    assert (result.first_bad_node, result.operator, result.cause) == ("square", "Mul", cause)
    assert "160000" in result.detail and "65504" in result.detail
    if not more:
        assert result.fix == ["fp16.keep_fp32=square,mean,root"]


def test_it_judges_the_very_outputs_of_run():
    config = glowcfg.compose(["fp16=clip"])
    found = glowcfg.compile(rms(), config).run(LARGE)
    exact = LARGE["x"] / np.sqrt(np.mean(LARGE["x"] ** 2))
    error = glowcfg.check(rms(), config, inputs=LARGE, by_node=True).outputs["y"]
    assert error.absolute == np.abs(found["y"].astype(float) - exact).max()
    assert error.relative == pytest.approx(error.absolute / exact.max())
    for source in "example:cnn", "example:dlrm":
        network = glowcfg.compile(source, config)
        outputs = network.run(inputs := network.seeded_inputs())
        assert glowcfg.check(source, config, inputs=inputs, expect=outputs, tolerance=0, by_node=True).ok


def test_the_tolerance_suits_the_precision_and_can_be_set():
    for settings, precision, tolerance in [
        ([], "float32", 1e-4),
        (["fp16=clip"], "float16", 0.02),
        (["cpu.matmul_precision=bf16"], "bfloat16", 0.05),
        (["quantization.tables=int8"], "int8 tables", 0.05),
    ]:
        result = check("example:dlrm", *settings)
        assert (result.ok, result.precision, result.tolerance) == (True, precision, tolerance)
        assert result.first_bad_node is None and not result.fix
    assert check(rms(), "fp16=clip", inputs=LARGE, tolerance=0.5).ok
    assert check(rms(), "fp16=clip", inputs=LARGE, atol=0.5).ok
    assert not check(rms(), "fp16=clip", inputs=LARGE, atol=0.4).ok
    with pytest.raises(glowcfg.SettingsError, match="tolerance is nan"):
        check(rms(), tolerance=float("nan"))


def test_a_tight_tolerance_blames_rounding_but_hides_no_overflow():
    assert check(mlp(), "fp16=convert", tolerance=1e-5).cause == "rounding"
    products = failure(mlp(), "cpu.matmul_precision=bf16", tolerance=1e-5)
    assert (products.first_bad_node, products.cause) == ("a", "rounding")
    assert products.fix == ["cpu.matmul_precision=fp32"]
    assert failure("example:overflow", "fp16=convert", tolerance=1e-5).first_bad_node == "square"


def test_only_a_pass_on_seeded_inputs_is_warned_of(recwarn):
    check(rms(), inputs=MILD)
    check("example:overflow", "fp16=convert")
    assert not recwarn
    with pytest.warns(glowcfg.SettingsWarning, match="seeded inputs says little"):
        check(rms())


def test_a_constant_out_of_range_is_blamed_only_where_it_does_harm():
    result = failure(masked(4), "fp16=convert", inputs=MASKED)
    assert (result.first_bad_node, result.cause) == ("penalty", "constant out of range")
    assert "-3.4e+38" in result.detail and result.outputs["y"].not_finite
    assert check(masked(4), "fp16=clip", inputs=MASKED).ok


def test_a_harmless_clip_does_not_take_the_blame_for_a_later_one():
    text = """m (float[4] x, float[4] keep) => (float[4] y) {
        hidden = Sub (one, keep)   penalty = Mul (hidden, lowest)   scores = Add (x, penalty)
        weights = Softmax (scores)   raised = Mul (weights, gain)   square = Mul (raised, raised)
        y = Sqrt (square)
    }"""
    made = model(text, one=np.float32(1), lowest=np.finfo(np.float32).min, gain=np.float32(1000))
    result = failure(made, "fp16=clip", inputs=MASKED)
    assert (result.first_bad_node, result.cause, result.fix) == (
        "square",
        "clipping",
        ["fp16.keep_fp32=square,y"],
    )


@pytest.mark.parametrize(
    ("body", "x", "node", "cause"),
    [
        ("s = Mul (x, x)  r = Sqrt (s)  y = Div (x, r)", [1e-4, 1.2e-4], "s", "underflow"),
        ("s = Mul (x, x)  y = Log (s)", [1e-4, 3], "s", "underflow"),
        ("a = Abs (x)  s = Add (a, tiny)  y = Div (x, s)", [0, 3], "s", "constant out of range"),
        ("a = Tanh (x)  s = Mul (x, a)  y = Sqrt (s)", [1e6, 3], "s", "overflow"),
        ("e = Exp (x)  t = ReduceSum (e)  y = Div (e, t)", [20, 19], "e", "overflow"),
    ],
)
def test_it_says_how_the_error_is_made(body, x, node, cause):
    made = model(f"m (float[2] x) => (float[2] y) {{ {body} }}", tiny=np.float32(1e-12))
    result = failure(made, "fp16=convert", "pipeline=none", inputs={"x": floats(*x)})
    assert (result.first_bad_node, result.cause) == (node, cause)


@pytest.mark.parametrize(("x", "cause"), [([[2, -1, -1]], "overflow"), ([[5, 5, 5]], "NaN")])
def test_it_looks_inside_a_node_that_was_lowered(x, cause):
    text = "m (float[1, 3] x) => (float[1, 3] y) { y = LayerNormalization <epsilon = 1e-12> (x, scale, b) }"
    made = model(text, scale=floats(6e4, 2, 3), b=floats(-6e4, 0, 0))
    result = failure(made, "fp16=convert", "onnxifi=interpreter", inputs={"x": np.float32(x)})
    assert (result.first_bad_node, result.cause) == ("y", cause)


def test_it_names_the_model_node_that_was_folded_into_another():
    text = """m (float[2, 8] x) => (float[2, 8] y) {
        product = MatMul (x, w)   biased = Add (product, b)   y = LayerNormalization (biased, b)
    }"""
    result = failure(
        model(text, w=normal(8, 8) * 2e4, b=normal(8)), "fp16=clip", inputs={"x": normal(2, 8) * 9}
    )
    assert (result.first_bad_node, result.operator) == ("product", "MatMul")


def test_the_first_of_two_faults_is_named_and_both_are_mended():
    text = """m (float[2] x) => (float[2] y) {
        s1 = Mul (x, x)  r1 = Sqrt (s1)  a = Abs (r1)  s2 = Mul (a, a)  y = Sqrt (s2)
    }"""
    result = failure(model(text), "fp16=clip", inputs=LARGE)
    assert (result.first_bad_node, result.fix) == ("s1", ["fp16.keep_fp32=s1,r1,s2,y"])


def test_it_sees_values_beyond_a_quantized_range(tmp_path):
    profile = str(tmp_path / "profile.yaml")
    glowcfg.compile(mlp(), glowcfg.GlowConfig({"quantization.dump_profile": profile})).run(
        {"x": normal(4, 64) / 50}
    )
    result = check(mlp(), f"quantization.load_profile={profile}", inputs={"x": normal(4, 64)})
    assert (result.first_bad_node, result.cause) == ("a", "clipping")


@pytest.mark.parametrize("more", [[], ["generic.num_devices=3", "runtime.cpu_memory=20"]], ids=str)
def test_a_wrong_pass_shows_as_a_wrong_result(monkeypatch, more):
    wrong_passes.register(monkeypatch, "SinkCode", wrong_passes.tanh_to_sigmoid)
    result = failure(mlp(), *more)
    assert (result.first_bad_node, result.cause, result.fix) == (
        "ra",
        "wrong result",
        ["pipeline.disable=SinkCode"],
    )


def test_an_output_that_is_a_constant_can_be_the_bad_node():
    made = model("m (float[1] x) => (float[1] y, float[1] z) { y = Neg (x)  z = Mul (c, c) }", c=floats(300))
    result = failure(made, "fp16=convert", "pipeline=none")
    assert result.first_bad_node == "z"


def test_awkward_names_survive_in_the_fix():
    made = renamed(rms(), square="a,b 'c'", mean="${x}\\", root="[null]")
    assert failure(made, "fp16=convert", inputs=LARGE).first_bad_node == "a,b 'c'"


@pytest.mark.parametrize(
    "text", ["plain", "", "null", " a", "[a]", "a,b", "it's", '"q"', "a\\'", "${a}", "\\${a}"]
)
def test_a_setting_is_spelt_so_that_it_composes_back(text):
    values = {
        "debug.dump_graph_path": text,
        "fp16.keep_fp32": (text, "b")[not text :],
        "pipeline.stop_after": None,
    }
    config = glowcfg.compose([setting(*each) for each in values.items()])
    assert {key: config[key] for key in values} == values


def test_every_batch_counts():
    made = model("m (float[n] x) => (float[n] y) { s = Mul (x, x)  y = Sqrt (s) }")
    batches = [{"x": floats(1, 2, 3)}, LARGE, MILD]
    result = glowcfg.check(made, glowcfg.compose(["fp16=clip"]), inputs=iter(batches))
    assert (result.batches, result.failing_batches, result.first_bad_node) == (3, ("batch 1",), "s")


def test_stored_outputs_stand_in_for_the_float32_graph():
    right = {"y": LARGE["x"] / np.sqrt(125000.0)}
    assert check(rms(), inputs=LARGE, expect=right).ok
    assert failure(rms(), "fp16=clip", inputs=LARGE, expect=right).first_bad_node == "square"
    stale = check(rms(), inputs=LARGE, expect={"y": floats(1, 1)})
    assert (stale.ok, stale.first_bad_node, stale.fix) == (False, None, ())
    assert "no setting is at fault" in stale.detail


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"yy": floats(1, 1)}, "no output 'yy'. Did you mean y"),
        ({"y": floats(1)}, r"shape \[1\], but the model gives \[2\]"),
        ({"y": np.array(["a", "b"])}, "expected real numbers"),
        ({}, "no tensor to compare"),
        ([MILD, MILD], "1 in the inputs, but 2 in"),
    ],
)
def test_stored_outputs_that_do_not_suit_are_refused(expect, message):
    with pytest.raises(glowcfg.InputError, match=message):
        check(rms(), inputs=MILD, expect=expect)


def test_looking_inside_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = (
        "fp16=clip",
        "debug.dump_graph=true",
        f"debug.dump_graph_path={tmp_path}/",
        "onnxifi.save_io=true",
    )
    settings += ("onnxifi.save_dag=true",)
    monkeypatch.setenv("GLOW_DAG_SERIALIZATION_LOC", str(tmp_path / "dag.onnxtxt"))
    glowcfg.compile(rms(), glowcfg.compose(settings)).run(LARGE)
    written = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert check(rms(), *settings, inputs=LARGE, by_node=True).fix
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == written


def test_errors_by_node_follow_the_model_and_json_has_no_infinity():
    result = check(rms(), "fp16=convert", inputs=LARGE, by_node=True)
    assert [each.node for each in result.errors_by_node] == ["square", "mean", "root", "y"]
    assert [each.relative for each in result.errors_by_node] == [np.inf] * 3 + [1]
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["errors_by_node"][0]["relative"] is None


def test_each_node_of_a_convolutional_model_is_followed_through_the_passes():
    errors = dict(check("example:cnn", "fp16=clip", by_node=True).errors_by_node)
    assert {"stem_relu", "pool", "conv1_relu", "block", "head", "probabilities"} <= errors.keys()
    assert all(1e-5 < error < 0.01 for error in errors.values())


@pytest.mark.parametrize(
    ("found", "expected", "figures"),
    [
        (floats(3, 0), floats(0, 4), (4, 1, 0, 0)),
        (floats(np.nan, -np.inf, 2), floats(np.nan, -np.inf, 1), (1, 1, 1, 0)),
        (floats(np.inf, np.nan, 1), floats(-np.inf, 1, np.nan), (np.inf, np.inf, 0, 3)),
        (floats(1e-9), floats(0), (pytest.approx(1e-9), np.inf, None, 0)),
        (floats(), floats(), (0, 0, None, 0)),
        (np.array([2**60, 5]), np.array([2**60 + 1, 5]), (1, 0.5, None, 0)),
        (np.array(True), np.array(True), (0, 0, None, 0)),
    ],
)
def test_the_figures(found, expected, figures):
    assert difference(found, expected) == figures


def test_a_model_stored_in_a_short_float_gets_its_tolerance():
    made = model("m (bfloat16[64] x) => (bfloat16[64] y) { t = Tanh (x)  y = Mul (t, x) }")
    result = check(made, by_node=True)
    assert (result.ok, result.precision) == (True, "bfloat16")


def test_a_model_stored_in_float16_is_compared_with_float32():
    text = "m (float16[2] x) => (float16[2] y) { s = Mul (x, x)  h = Mul (s, half)  y = Sqrt (h) }"
    made, inputs = model(text, half=np.float16(0.5)), {"x": np.float16([300, 400])}
    assert check(made, inputs=inputs, by_node=True).ok
    result = failure(made, "fp16=convert", inputs=inputs)
    assert (result.first_bad_node, result.cause) == ("s", "overflow")
    assert result.fix == ["fp16.keep_fp32=s,h,y"]


def test_a_nan_on_both_sides_passes_with_a_warning():
    with pytest.warns(glowcfg.SettingsWarning, match="'y' holds NaN"):
        assert check(rms(), inputs={"x": floats(0, 0)}).ok


def test_a_lookup_is_blamed_for_its_table():
    result = failure("example:dlrm", "quantization.tables=int4", tolerance=0.001)
    assert (result.first_bad_node, result.cause) == ("rows0", "rounding")


def test_the_models_order_decides_between_branches():
    text = "m (float[2] x) => (float[2] y) { p = Mul (x, x)  q = Pow (x, three)  y = Div (q, p) }"
    assert check(model(text, three=np.float32(3)), "fp16=clip", inputs=LARGE).first_bad_node == "p"


def test_a_range_that_stands_in_for_a_relu_is_no_error(tmp_path):
    profile = tmp_path / "profile.yaml"
    glowcfg.calibrate("example:cnn", [glowcfg.compile("example:cnn").seeded_inputs()], profile)
    result = check("example:cnn", f"quantization.load_profile={profile}", by_node=True)
    assert result.ok and 0.001 < max(error for _, error in result.errors_by_node) < 0.1
