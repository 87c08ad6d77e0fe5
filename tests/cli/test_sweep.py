"""Sweeps over a model."""

import csv
import io
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import glowcfg
from glowcfg.cli.experiments import sweep_views
from glowcfg.experiments.sweeping import launcher
from glowcfg.experiments.trials import process
from tests.workflows.experiments import (
    TWELVE_POINTS,
    quick_processes,
    read,
    save_inputs,
    save_model,
    untimed,
)

__all__ = ["quick_processes"]

BRIEFLY = "--seconds=0.01"


@pytest.mark.parametrize(
    ("settings", "count"),
    [(["fp16=default,clip"], 2), pytest.param(TWELVE_POINTS, 12, marks=pytest.mark.large)],
)
def test_a_sweep_gives_the_same_rows_under_each_launcher(run, settings, count):
    def rows(name):
        arguments = "example:dlrm", *settings, f"hydra/launcher={name}", "--out", name, BRIEFLY
        return run("sweep", *arguments, "--format", "json").json

    basic = rows("basic")
    assert len(basic) == count and all(row["ok"] and row["latency_ms"] > 0 for row in basic)
    assert not any(row["shared_cores"] for row in basic)
    exact, clipped = basic[0], basic[-1]
    assert (exact["settings"]["fp16"], clipped["settings"]["fp16"]) == ("default", "clip")
    assert exact["error"] < 1e-6 < 1e-5 < clipped["error"] < 0.01
    assert clipped["memory_bytes"] < 0.6 * exact["memory_bytes"]
    assert run("replay", clipped["record"]).status == 0
    for name in "joblib", "submitit_local":
        assert untimed(rows(name)) == untimed(basic)
        assert f"hydra/launcher: {name}" in Path(name, "multirun.yaml").read_text()


def test_one_table_in_every_form_with_a_failed_point_and_an_inert_flag(run):
    arguments = "sweep", "example:dlrm", "runtime.cpu_memory=0,1", "fp16.clip_to_fp16=true", BRIEFLY
    first = run(*arguments)
    assert first.status == 0 and "2 of 2 done" in first.err
    assert all(
        word in first.out for word in ("Latency", "Error", "Memory", "Inert", "best", "failed", "#1: ")
    )
    [folder] = Path("multirun").iterdir()
    fitting, failing = read(folder / "results.json")
    assert (fitting["ok"], fitting["best"], fitting["inert_flags"]) == (True, True, ["fp16.clip_to_fp16"])
    assert (failing["ok"], failing["latency_ms"]) == (False, None) and "cpu_memory" in failing["reason"]
    assert read(failing["record"])["config"]["runtime"]["cpu_memory"] == 1

    again = run(*arguments, "--format", "csv", "--html", "page.html")
    assert "1 finished earlier" in again.err
    assert again.out == (folder / "results.csv").read_text()
    rows = list(csv.DictReader(io.StringIO(again.out)))
    assert [row["runtime.cpu_memory"] for row in rows] == ["0", "1"]
    assert float(rows[0]["latency_ms"]) == fitting["latency_ms"]
    assert "<circle" in Path("page.html").read_text() == (folder / "results.html").read_text()


def test_run_sweeps_with_m_and_each_point_keeps_its_own_files(run):
    model, _ = save_model("model.onnx"), [save_inputs(f"in/{rows}.npz", rows=rows) for rows in (2, 3)]
    arguments = "--inputs", "in", "--outputs", "y", "debug=graphs", "--out", "out", "--format", "json"
    rows = run("run", "-m", model, "fp16=default,convert", *arguments).json
    exact, halved = (np.load(f"out/{point}/y/3.npz")["y"] for point in (0, 1))
    assert 0 < abs(exact - halved).max() <= rows[1]["error"] + rows[0]["error"]
    assert list(Path("out/1").glob("*.dot")) and not list(Path().glob("*.dot"))


def test_bench_sweeps_with_m_and_a_changed_model_is_another_sweep(run):
    arguments = "bench", "--multirun", "model.onnx", "--dim", "batch=2", BRIEFLY, "hydra.sweep.dir=o'${ut"
    save_model("model.onnx")
    assert "no interpolation" in run(*arguments).err
    arguments = *arguments[:-1], "--out", "o'${ut} é"
    [row] = run(*arguments, "--format", "json").json
    assert row["ok"] and row["settings"] == {}
    save_model("model.onnx", scale=2)
    assert "holds another sweep" in run(*arguments).err


def test_check_with_m_fails_the_points_beyond_the_tolerance(run):
    found = run("check", "-m", "example:overflow", "fp16=default,convert", "--format", "json")
    assert found.status == 1
    assert [row["ok"] for row in found.json] == [True, False]
    assert "The first bad node is 'square'" in found.json[1]["reason"]


def test_from_python_outputs_that_are_not_finite_fail_their_point(tmp_path):
    model = save_model(tmp_path / "model.onnx", scale=1e5)
    sweep = glowcfg.sweep(model, ["fp16=convert"], dims={"batch": 4}, seconds=0.01, out=tmp_path / "out")
    [row] = sweep.rows
    assert (row.ok, row.error) == (False, None) and "output 'y' is NaN or infinite" in row.reason


def test_commas_do_not_sweep_without_m(run):
    found = run("run", "example:cnn", "generic.num_devices=1,2")
    assert found.status == 2 and "add -m" in found.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generic.num_devices=1,two"], "generic.num_devices cannot be 'two'"),
        (["fp16=default,clpi"], "Did you mean clip?"),
        (["pipeline.disable=choice(CSE,Bogus)"], "there is no pass Bogus"),
        (["runtime.device_file=a.yaml,b.yaml"], "b.yaml"),
        (["cpu.threads=range(101)", "generic.max_queue_size=range(100)"], "10100 points"),
        (["fp16=default,convert", "--glow_global_fp16"], "are identical"),
        (["quantization.dump_profile=/tmp/profile.yaml"], "every point would write to"),
        (["--inputs", "absent.npz"], "absent.npz"),
        (["--dim", "rows=2"], "no input of the model has a dimension named 'rows'"),
        (["hydra/launcher=jobilb"], "Did you mean joblib?"),
        (["hydra/launcher=joblib", "hydra.launcher.jobs=2"], "refuses its settings"),
        (["hydra/launcher=joblib", "hydra.launcher.n_jobs=many"], "refuses its settings"),
        (["hydra.launcher._target_=os.system"], "hydra.launcher._target_ cannot be set"),
        (["+hydra.callbacks.x=y"], "hydra.callbacks.x cannot be set"),
        (["hydra.sweeper.max_batch_size=0"], "expected an integer from 1"),
    ],
)
def test_a_mistake_is_refused_before_any_point_starts(run, arguments, message):
    found = run("sweep", "example:cnn", *arguments)
    assert found.status == 2 and message in found.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("name", "extra"), [("joblib", "joblib"), ("submitit_slurm", "submitit")])
def test_a_missing_extra_is_named(run, monkeypatch, name, extra):
    monkeypatch.setattr(launcher, "find_spec", lambda module: None)
    found = run("sweep", "example:cnn", f"hydra/launcher={name}")
    assert found.status == 2 and f"pip install 'glowcfg[{extra}]'" in found.err


def test_slurm_is_refused_away_from_a_cluster(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert (
        "sbatch and srun are not on the PATH"
        in run("sweep", "example:cnn", "hydra/launcher=submitit_slurm").err
    )


def test_a_folder_with_other_things_in_it_is_not_overwritten(run):
    Path("results.csv").write_text("mine")
    assert "holds results.csv, which a sweep would overwrite" in run("sweep", "example:cnn", "--out", ".").err
    assert Path("results.csv").read_text() == "mine"


@pytest.mark.parametrize("command", [["sweep"], ["run", "-m"]])
def test_a_missing_model_is_the_only_mistake_of_a_sweep(run, command):
    outcome = run(*command, "fp16=default,clip")
    assert outcome.status == 2 and "MODEL" in outcome.err and "fp16" not in outcome.err


def test_a_long_check_of_the_points_shows_its_progress(run, monkeypatch):
    monkeypatch.setattr(sweep_views, "_CHECKED_PER_LINE", 2)
    refused = run("sweep", "missing.onnx", "cpu.threads=range(1,6)")
    assert refused.err.splitlines()[:2] == ["Checked 2 of 5 points.", "Checked 4 of 5 points."]


def test_a_point_takes_its_cores_from_the_start_of_its_process(run, monkeypatch):
    clock = SimpleNamespace(time=iter([1000.0, 1001.0] * 2).__next__, monotonic=time.monotonic)
    monkeypatch.setattr(process, "time", clock)  # the supervisor's alone
    rows = run(
        "sweep", save_model("m.onnx"), "--dim=batch=1", "cpu.threads=1,2", BRIEFLY, "--format=json"
    ).json
    assert [read(row["record"])["result"]["started"] for row in rows] == [1000, 1000]
    assert all(row["shared_cores"] for row in rows)
