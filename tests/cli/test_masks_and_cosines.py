"""`--mask` and `--min-cosine`, on each command that takes them."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import glowcfg
from glowcfg.engine.diagnosis.similarity import lowest_similarity
from tests.effects.table import mlp, model, normal
from tests.workflows.models import floats
from tests.workflows.test_fixes import with_outlier

PADDED = "m.onnx", "--inputs", "padded.npz"


@pytest.fixture(autouse=True)
def _model(run):
    """Under fp16=clip, only the padding's squares are cut."""
    text = """m (float[batch, length, 4] x, int64[batch, length] keep) => (float[batch, length, 4] y) {
        square = Mul (x, x)   y = Sqrt (square)
    }"""
    onnx.save(model(text), "m.onnx")
    x, keep = 1 + np.abs(normal(2, 3, 4)), np.array([[1, 1, 1], [1, 0, 0]])
    x[keep == 0] = 1000, 200, 200, 200
    np.savez("padded.npz", x=x, keep=keep)


def test_check_points_to_the_mask_and_passes_with_it(run):
    failed = run("check", *PADDED, "fp16=clip")
    assert failed.status == 1 and "--mask keep" in failed.out
    passed = run("check", *PADDED, "fp16=clip", "--mask", "keep")
    assert passed.status == 0 and "where keep is not 0" in passed.out


def test_a_mask_hides_no_error_elsewhere_nor_lends_its_scale(run):
    inputs = dict(np.load("padded.npz"))
    wrong = inputs["x"].copy()
    wrong[0, 0, 0] += 0.01
    result = glowcfg.check("m.onnx", inputs=inputs, expect={"y": wrong}, mask="keep")
    assert not result.ok and result.outputs["y"].relative > 0.01 / 5
    inputs["x"][0, 0] = 900
    result = glowcfg.check("m.onnx", glowcfg.compose(["fp16=clip"]), inputs=inputs)
    assert not result.ok and result.suggested_mask is None


def test_an_output_without_the_masks_axes_is_judged_whole_even_if_sizes_agree():
    text = """m (float[batch, length, 3] x, int64[batch, length] keep)
        => (float[batch, length, 3] y, float[batch, 3] pooled, int64[batch, length] best) {
        y = Neg (x)   pooled = ReduceSum <keepdims = 0> (x, axis)   best = ArgMax <axis = 2, keepdims = 0> (x)
    }"""
    made, inputs = model(text, axis=[1]), {"x": normal(1, 3, 3), "keep": np.array([[1, 1, 0]])}
    expect = {name: array.copy() for name, array in glowcfg.compile(made).run(inputs).items()}
    for array in expect.values():
        array[0, 2] += 1
    outputs = glowcfg.check(made, inputs=inputs, expect=expect, mask="keep").outputs
    assert {name: error.ok for name, error in outputs.items()} == {"y": True, "pooled": False, "best": True}


@pytest.mark.parametrize("command", ["check", "bisect", "sweep", "tune"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--mask", "kep"], "Did you mean keep"),
        (["--min-cosine", "98"], "above 0 and up to 1"),
        (["--mask", "keep", "--inputs", "empty.npz"], "leaves nothing to judge"),
    ],
)
def test_bad_bounds_are_refused(run, command, arguments, message):
    np.savez("empty.npz", x=normal(1, 2, 4), keep=np.zeros((1, 2), np.int64))
    outcome = run(command, *(PADDED[:1] if "--inputs" in arguments else PADDED), *arguments)
    assert outcome.status == 2 and message in outcome.err and not Path("multirun").exists()


def test_a_mask_that_suits_no_output_is_refused():
    made = model("m (float[3] x, int64[2] keep) => (float[3] y) { y = Neg (x) }")
    with pytest.raises(glowcfg.InputError, match=r"suits no output.*it is \[2\], and 'y' is \[3\]"):
        glowcfg.check(made, inputs={"x": floats(1, 2, 3), "keep": np.array([1, 0])}, mask="keep")


def test_the_cosine_is_that_of_the_worst_row(run):
    found = run("check", *PADDED, "fp16=clip", "--min-cosine=0.9", "--format=json").json
    clipped, exact = np.array([np.sqrt(65504), 200, 200, 200]), np.array([1000, 200, 200, 200])
    cosine = clipped @ exact / np.linalg.norm(clipped) / np.linalg.norm(exact)
    assert not found["ok"] and found["errors"]["y"]["cosine_similarity"] == pytest.approx(cosine, 1e-3)
    assert "cosine" not in found["errors"]["y"] and found["first_bad_node"] == "square"
    assert run("check", *PADDED, "fp16=clip", "--min-cosine=0.8").status == 0


@pytest.mark.parametrize(
    ("found", "expected", "similarity"),
    [
        (floats(0, 0), floats(1, 2), 0),
        (floats(0, 0), floats(0, 0), 1),
        (floats(-1, -2), floats(1, 2), pytest.approx(-1)),
        (np.array([1e200, 0]), np.array([1e-200, 1e-200]), pytest.approx(0.5**0.5)),
        (floats(5), floats(1), None),
        (np.array([1, 2]), np.array([1, 2]), None),
    ],
)
def test_the_similarity(found, expected, similarity):
    assert lowest_similarity(found, expected) == similarity


def test_an_output_without_rows_gets_its_precisions_tolerance_in_place_of_a_cosine():
    made = model("m (float[2, 1] x) => (float[2, 1] y) { s = Mul (x, x)  y = Sqrt (s) }")
    config = glowcfg.compose(["fp16=clip"])
    assert glowcfg.check(made, config, inputs={"x": np.float32([[3.1], [4.1]])}, min_cosine=0.9).ok
    assert not glowcfg.check(made, config, inputs={"x": np.float32([[3], [400]])}, min_cosine=0.9).ok


def test_bisect_takes_both_and_repeats_them(run):
    assert "Nothing fails" in run("bisect", *PADDED, "fp16=clip", "--mask=keep").out
    found = run("bisect", *PADDED, "fp16=clip", "--mask=keep", "--min-cosine=1", "--format=json").json
    assert found["culprits"] == ["fp16.convert_to_fp16"] and "cosine similarity" in found["fault"]
    assert "--min-cosine 1.0 --mask keep" in found["command"]
    assert run(*shlex.split(found["command"])[1:]).status == 1


def test_sweep_takes_both(run):
    line = "sweep", *PADDED, "fp16=clip", "--seconds=0.01", "--min-cosine=0.99", "--format=json"
    [row] = run(*line, "--mask=keep").json
    assert row["ok"] and row["error"] < 0.01
    failed = run(*line)
    assert failed.status == 1 and "cosine similarity of 0.8" in failed.json[0]["reason"]


def test_a_sweeps_page_is_refused_before_any_point_runs(run):
    outcome = run("sweep", *PADDED, "fp16=default,clip", "--html", "m.onnx")
    assert outcome.status == 2 and "--html m.onnx would overwrite the model" in outcome.err
    assert not Path("multirun").exists()


def test_tune_takes_the_mask(run):
    line = "tune", *PADDED, "--objective=memory", "--atol=0.01", "fp16=clip"
    assert "beyond the tolerance" in run(*line).err
    assert run(*line, "--mask=keep", "--format=json").json["mask"] == "keep"


def test_tune_keeps_the_nodes_that_the_ranking_blames(run):
    onnx.save(with_outlier(), "outlier.onnx")
    np.savez("rows.npz", t0=normal(16, 32))
    workload = "outlier.onnx", "--inputs", "rows.npz", "--min-cosine=0.99"
    fixed = "fp16=default", "quantization.weights=float"
    found = run("tune", *workload, "--objective=memory", "--budget=600", *fixed, "--format=json").json
    assert found["settings"]["quantization.keep_float"] == found["ranking"][0]["nodes"] == ["p2"]
    checked = run("check", *workload, *found["usage"], "--format=json").json
    assert checked["ok"] and checked["narrow"]["arithmetic"] == 0.75


def test_tune_has_no_tolerance_that_means_something_else_than_in_check(run):
    outcome = run("tune", "example:cnn", "--tolerance=0.1")
    assert outcome.status == 2 and "give --atol" in outcome.err


def test_the_librarys_tune_never_writes_over_what_it_read():
    Path("out/preset").mkdir(parents=True)
    made = mlp()
    made.doc_string = "# Written by glowcfg tune."
    onnx.save(made, "out/preset/tuned.yaml", format="protobuf")
    with pytest.raises(glowcfg.Error, match="would overwrite the model"):
        glowcfg.tune("out/preset/tuned.yaml", objective="memory", out="out")
    assert onnx.load("out/preset/tuned.yaml", format="protobuf") == made
