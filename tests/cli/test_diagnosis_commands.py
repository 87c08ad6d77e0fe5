import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.workflows import wrong_passes
from tests.workflows.models import LARGE, MILD, concat_of_tanh, renamed, rms


@pytest.fixture(autouse=True)
def _model(run):
    onnx.save(rms(), "m.onnx")
    Path("in").mkdir()
    np.savez("in/large.npz", **LARGE)
    np.savez("in/a.npz", **MILD)


def test_check_fails_with_status_1_and_prints_a_fix_that_passes(run):
    onnx.save(renamed(rms(), square="x * x; $(y)"), "m.onnx")
    line = "check", "m.onnx", "--inputs", "in", "fp16=clip"
    outcome = run(*line)
    assert outcome.status == 1 and outcome.err == ""
    for words in "in 1 of 2 batches", "large.npz", "x * x; $(y) (Mul): clipping", "160000", "65504":
        assert words in outcome.out
    mended = run(*line, *shlex.split(outcome.out.splitlines()[-1]), "--format", "json")
    assert (mended.status, mended.json["ok"], mended.json["first_bad_node"]) == (0, True, None)


def test_check_as_json(run):
    found = run("check", "example:overflow", "fp16=convert", "--format", "json").json
    assert (found["ok"], found["first_bad_node"], found["cause"]) == (False, "square", "overflow")
    assert {"absolute", "relative", "cosine_similarity"} <= found["errors"]["scores"].keys()
    passed = run("check", "example:overflow")
    assert passed.status == 0 and "seeded inputs says little about real ones" in passed.err


def test_check_judges_what_run_writes(run):
    assert run("run", "m.onnx", "--inputs", "in", "--outputs", "out", "fp16=clip").status == 0
    line = "check", "m.onnx", "--inputs", "in", "--expect", "out", "--tolerance", "0"
    assert run(*line, "fp16=clip", "--html", "page.html").status == 0
    assert run(*line).status == 1
    Path("out/a.npz").unlink()
    assert "cannot read out/a.npz" in run(*line).err
    assert "a folder for a folder" in run(*line, "--expect", "out/large.npz").err
    assert "not below 0" in run(*line, "--tolerance", "-1").err


def test_bisect_prints_a_command_that_shows_the_fault(run):
    Path("in").rename("my inputs")
    line = "bisect", "m.onnx", "--inputs", "my inputs", "fp16=clip", "cpu.threads=1"
    outcome = run(*line)
    command = "glowcfg check m.onnx --inputs 'my inputs' fp16.convert_to_fp16=true"
    assert outcome.status == 0 and outcome.out.splitlines()[-1].strip() == command
    assert run(*shlex.split(command)[1:]).status == 1
    assert run(*line, "--format", "json").json["culprits"] == ["fp16.convert_to_fp16"]


def test_bisect_of_a_refusal_of_a_pass_and_of_nothing(run, monkeypatch):
    found = run("bisect", "example:cnn", "runtime.cpu_memory=8", "fp16=clip", "--format", "json").json
    assert found["culprits"] == ["runtime.cpu_memory"]
    assert run(*shlex.split(found["command"])[1:]).err == f"error: {found['fault']}\n"
    assert "Nothing fails" in run("bisect", "m.onnx", "fp16=clip").out
    onnx.save(concat_of_tanh(), "m.onnx")
    wrong_passes.register(monkeypatch, "CSE", wrong_passes.tanh_to_sigmoid)
    assert re.search(r"pass +CSE", run("bisect", "m.onnx").out)


def test_profile(run):
    onnx.save(renamed(rms(), mean="/encoder/layer.11/attention/output/LayerNorm/ReduceMean" * 2), "m.onnx")
    lines = run("profile", "m.onnx", "--seconds", "0.01").out.splitlines()
    assert lines[0].split() == ["Node", "Kernel", "ms", "Share", "GFLOP/s", "Bytes"]
    assert max(map(len, lines)) <= 80
    assert any(re.match(r"\.\.\S+/LayerNorm/ReduceMean +\w+ +\d", line) for line in lines)
    assert " more (--top 0)" in run("profile", "m.onnx", "--seconds", "0.01", "--top", "1").out
    steps = run("profile", "m.onnx", "--seconds", "0.01", "--format", "json").json["steps"]
    assert steps[0]["nodes"] == ["square"] and {"ms", "share", "gflops", "bytes"} <= steps[0].keys()


def test_explain_on_a_model(run):
    onnx.save(concat_of_tanh(), "m.onnx")
    line = "explain", "generic.sink_tanh_below_concat", "--model", "m.onnx"
    rows = [each.split() for each in run(*line).out.splitlines()]
    assert ["Tanh", "2", "1"] in rows and ["Partitions", "1", "1"] in rows
    found = run(*line, "--format", "json").json
    assert found["history"] == [{"origin": "default", "value": False}] and found["model"]["identical"]
    unset = run("explain", "cpu.threads", "--model", "m.onnx")
    assert unset.status == 0 and "give it a value: cpu.threads=VALUE" in unset.err
    assert "Also give --model" in run("explain", "cpu.threads", "--inputs", "in").err
    assert "false is refused" not in run(*line).out
    assert (
        "8 is refused" in run("explain", "cpu-memory", "--model", "example:cnn", "runtime.cpu_memory=8").out
    )


def test_diff_on_a_model(run):
    line = "diff", "default", "fp16=convert", "--model", "m.onnx", "--inputs", "in"
    outcome = run(*line)
    assert outcome.status == 1 and re.search(r"Error of y +\S+ +1\b", outcome.out)
    found = run(*line, "--format", "json").json
    assert [each["key"] for each in found["flags"]] == ["fp16.convert_to_fp16"]
    assert found["model"]["b"]["nodes"]["ConvertTo"] == 2
    assert run("diff", "default", "default", "--model", "m.onnx").status == 0


@pytest.mark.parametrize("command", ["compile", "run", "check", "profile --seconds 0.01"])
def test_html(run, command):
    outcome = run(*command.split(), "m.onnx", "--html", "pages/m.html", "--format", "json", "fp16=clip")
    page = Path("pages/m.html").read_text("utf-8")
    assert outcome.json["nodes"] and "Wrote pages/m.html" in outcome.err
    assert 'id="flags"' in page and ('id="errors"' in page) == ('id="times"' in page) == (
        command != "compile"
    )
