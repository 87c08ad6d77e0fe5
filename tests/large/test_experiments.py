"""Tuning and replaying the benchmark models."""

import pytest

import glowcfg
from tests.cli.support import run
from tests.workflows.experiments import quick_processes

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
