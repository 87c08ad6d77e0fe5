"""Tuning and replaying the benchmark models."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import glowcfg
from tests.cli.support import run
from tests.workflows.experiments import quick_processes, started

__all__ = ["quick_processes", "run"]

pytestmark = pytest.mark.large


def test_tuning_dlrm_for_memory_leaves_a_third_of_the_weights(run, models):
    def weight_bytes(report):
        return sum(partition["weight_bytes"] for partition in report["partitions"])

    workload = str(models / "dlrm.onnx"), "--inputs", str(models / "dlrm.inputs.npz"), "--format=json"
    before = run("compile", *workload).json
    assert run("tune", *workload, "--objective=memory", "--atol=0.01", "--out=tuned").status == 0
    for bound in [], ["--atol=0.01"]:
        checked = run("check", *workload, "--config-dir=tuned", "preset=tuned", *bound).json
        assert checked["ok"] and weight_bytes(checked) <= weight_bytes(before) / 3


@pytest.mark.parametrize("name", ["minilm", "resnet50"])
def test_a_run_replays_bit_for_bit(run, models, name):
    workload = str(models / f"{name}.onnx"), "--inputs", str(models / f"{name}.inputs.npz")
    assert run("run", *workload, "--out=out").status == 0
    assert glowcfg.replay("out").identical
    assert not glowcfg.replay("out", ["cpu.matmul_precision=bf16"]).identical


def test_the_examples_in_the_docs(tmp_path, monkeypatch):
    docs = Path(__file__).parents[2] / "docs"
    monkeypatch.chdir(shutil.copytree(docs / "examples", tmp_path / "examples"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (docs / "experiments.md").read_text(), re.DOTALL)
    assert blocks
    for language, text in blocks:
        for piece in text.splitlines() if language == "sh" else [text]:
            done = started(language, "-c", piece)
            assert done.returncode == piece.endswith("# exit 1"), piece + done.stderr
