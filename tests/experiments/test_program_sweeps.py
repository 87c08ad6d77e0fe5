"""Sweeps and tunings of programs: their metrics, their code, their secrets and their processes."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from glowcfg.experiments.metrics import metrics_of
from glowcfg.experiments.sweeping import launcher
from glowcfg.host import usable_cores
from glowcfg.schema.secrecy import masked
from tests.conftest import uses_hydra_main
from tests.experiments.programs import write_program
from tests.experiments.support import alive
from tests.workflows.experiments import read, started, wait_until

JSON = "--format=json"
KINDS = ["declared", pytest.param("hydra", marks=uses_hydra_main)]


def rows_of(program, *arguments):
    done = started(*program, "-m", *arguments, JSON)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def runs():
    return len(Path("runs").read_text().split()) if Path("runs").exists() else 0


@pytest.mark.parametrize("kind", KINDS)
def test_what_main_returns_becomes_the_columns(app, kind):
    write_program(kind)
    goals = "--minimize", "loss", "--maximize", "val.accuracy"
    rows = app("sweep", "model=small,deep", "lr=0.3,1.3", "seed=1", *goals, "--out", "out", JSON).json
    assert rows[2]["metrics"] == {"loss": 9, "val": {"accuracy": 0.16}}
    assert [row["best"] for row in rows] == [True, False, True, False]
    assert all(row["inert_flags"] == ["seed"] for row in rows)
    assert Path("out/results.csv").read_text().partition("\n")[0].endswith(",loss,val.accuracy")
    assert read(rows[3]["record"])["config"]["model"] == {"width": 16, "depth": 9}
    assert Path("out/3/run/.hydra").exists() == (kind == "hydra")


def test_a_float_is_a_value_an_integer_a_status_and_a_hang_a_row(declared):
    rows = rows_of(declared, "act=bare,status,hang", "--timeout", "3s")
    assert [(row["metrics"], row["reason"]) for row in rows] == [
        ({"value": 2.04}, None),
        ({}, "exit status 3"),
        ({}, "ran past the time limit of 3 s"),
    ]
    assert not any(row["best"] for row in rows) and not alive("runs")


def test_what_counts_as_a_metric():
    assert metrics_of(np.float32(0.5)) == {"value": 0.5} and metrics_of(3) == metrics_of(None) == {}
    assert metrics_of({"loss": float("nan"), 1: np.array([2])}) == {"loss": "nan", "1": 2}


def test_only_the_settings_that_were_given_and_not_read_are_blamed(app, declared):
    Path("conf/config.yaml").write_text("lr: ${seed}\nextra: {own: 1}\n")
    assert app("run", "-m", "seed=1", "+extra.mine=2", "--strict", "--out", "out").status == 0
    [row] = read("out/results.json")
    assert row["inert_flags"] == ["extra.mine"] and row["reason"].startswith("extra.mine did nothing")


def test_a_finished_sweep_runs_again_and_the_earlier_one_is_kept(declared):
    first, second = rows_of(declared, "lr=1"), rows_of(declared, "lr=1")
    assert runs() == 2 and first[0]["record"] != second[0]["record"]
    rows_of(declared, "lr=1", "--out", "out")
    Path("work.py").write_text(Path("work.py").read_text().replace("0.3", "1.00"))
    assert rows_of(declared, "lr=1", "--out", "out")[0]["metrics"]["loss"] == 2
    [earlier] = read("out/earlier/results.json")
    assert earlier["metrics"] == first[0]["metrics"] == read(earlier["record"])["result"]["metrics"]


@pytest.mark.parametrize("file", [pytest.param("__file__", marks=pytest.mark.large), "'train.py'"])
def test_a_sweep_stops_when_the_code_changes_and_does_not_resume(declared, file):
    Path("work.py").write_text(Path("work.py").read_text().replace("__file__", file))
    arguments = "act=a,edit,b", "--out", "out"
    done = started(*declared, "-m", *arguments)
    assert done.returncode == 2 and ".py has changed since the first point started" in done.stderr
    assert runs() == 2 and not Path("out/results.json").exists()
    assert "is not resumed" in started(*declared, "-m", *arguments).stderr and runs() == 4


@pytest.mark.parametrize(
    ("stop", "name"),
    [
        (signal.SIGTERM, "basic"),
        (signal.SIGHUP, "basic"),
        pytest.param(signal.SIGHUP, "joblib", marks=pytest.mark.large),
        pytest.param(signal.SIGKILL, "joblib", marks=pytest.mark.large),
        pytest.param(signal.SIGKILL, "submitit_local", marks=pytest.mark.large),
    ],
)
def test_no_secret_is_on_disk_or_in_arguments_and_no_point_outlives_a_stopped_sweep(declared, stop, name):
    command = [*declared, "-m", "act=hang", "token=hunter2", f"hydra/launcher={name}"]
    with subprocess.Popen(command) as sweep:
        try:
            wait_until(runs)
            [point] = alive("runs")
            seen = [Path(f"/proc/{point}", part) for part in ("cmdline", "environ")]
            seen += [path for path in Path().rglob("*") if path.is_file()]
            assert [path for path in seen if b"hunter2" in path.read_bytes()] == []
        finally:
            sweep.send_signal(stop)
    if stop == signal.SIGKILL:
        wait_until(lambda: not alive("runs"), seconds=20)
    else:
        assert not alive("runs") and not list(Path().glob("multirun/*/.jobs*"))


@pytest.mark.large
def test_joblibs_workers_end_with_a_sweep_that_is_killed(declared):
    command = [*declared, "-m", "act=hang", "lr=1,2", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    with subprocess.Popen(command) as sweep:
        try:
            wait_until(lambda: runs() == 2)
            children = Path(f"/proc/{sweep.pid}/task").glob("*/children")
            Path("workers").write_text(" ".join(path.read_text() for path in children))
            assert len(alive("workers")) >= 2
        finally:
            sweep.kill()
    wait_until(lambda: not alive("workers"), seconds=20)


def test_a_metric_that_no_float_can_hold_is_infinite(declared):
    Path("work.py").write_text("def work(config):\n    return {'count': 10**400 * config.seed}\n")
    rows = rows_of(declared, "seed=-1,0,1", "--minimize=count")
    assert [row["metrics"]["count"] for row in rows] == ["-inf", 0, "inf"]


def test_a_secret_of_0_leaves_the_output_whole_and_a_comma_in_one_does_not_sweep(declared):
    Path("work.py").write_text("def work(config):\n    print('loss 0.1234, 0 and', len(config.token))\n")
    assert [row["output"] for row in rows_of(declared, "token=ab,cd")] == ["loss 0.1234, 0 and 5"]
    assert masked("12.5 0.12 112 pin 12, xhunter2x", ["12", "hunter2"]) == (
        "12.5 0.12 112 pin ********, x********x"
    )


@uses_hydra_main
def test_a_sweep_inside_a_hydra_program_leaves_its_state_alone(app):
    Path("outer.py").write_text("""
import hydra, glowcfg
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

@hydra.main(version_base="1.3")
def main(config):
    OmegaConf.register_new_resolver("now", lambda pattern: "mine", replace=True)
    def state():
        own = OmegaConf.create({"now": "${now:%Y}", "job": "${hydra:job.name}"})
        return own.now, own.job, HydraConfig.get().runtime.output_dir, ConfigStore.instance().list("")
    before = state()
    assert glowcfg.sweep("example:cnn", [], seconds=0.01).rows[0].ok
    assert state() == before and before[:2] == ("mine", "outer"), state()

main()
""")
    done = started(sys.executable, "outer.py")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_submitit_cannot_take_a_percent_sign_in_the_folder(run):
    found = run("sweep", "example:cnn", "hydra/launcher=submitit_local", "--out", "runs/%j")
    assert found.status == 2 and "takes a % there" in found.err and not Path("runs").exists()


def test_a_quota_counts_though_the_mount_names_its_controllers_in_another_order(tmp_path, monkeypatch):
    files = {
        "proc/self/cgroup": "4:cpuacct,cpu:/job\n3:cpuset:/\n",
        "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "200000\n",
        "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(64)))
    assert usable_cores(tmp_path) == 2
    monkeypatch.setattr(usable_cores, "__defaults__", (tmp_path,))
    seen = []
    monkeypatch.setattr(
        "glowcfg.experiments.sweeping.multirun.launch", lambda settings, *_: seen.extend(settings)
    )
    for name in "submitit_local", "joblib":
        launcher.Launcher(name, (f"hydra/launcher={name}",)).launch(None, [], tmp_path)
    assert {"hydra.sweeper.max_batch_size=2", "hydra.launcher.n_jobs=2"} <= set(seen)


@pytest.mark.parametrize(
    "kind", ["declared", pytest.param("hydra", marks=[uses_hydra_main, pytest.mark.large])]
)
def test_tuning_writes_a_preset_that_gives_the_best_result_again(app, kind):
    write_program(kind)
    ranges = "lr=tag(log, interval(0.01,1))", "model=small,deep", "model.width=int(interval(1,99))"
    tuned = app("tune", *ranges, "act=x", "--maximize", "loss", "--trials", "3", "--out", "out", JSON).json
    assert tuned["value"] == max(row["metrics"]["loss"] for row in tuned["trials"]) and runs() == 3
    assert app("run", *tuned["usage"], "--out", "again").status == 0
    assert read("again/record.json")["result"]["metrics"] == tuned["best"]["metrics"]


@pytest.mark.large
@pytest.mark.parametrize("preset", ["preset=slow", "preset=slow,big"])
def test_a_tuned_preset_keeps_another_preset_and_says_what_overrules_it(app, declared, preset):
    Path("conf/preset/slow.yaml").write_text("model: {depth: 4}\n")
    tuned = app("tune", preset, "lr=1,2", "--minimize=loss", JSON, FLAGS_lr="5")
    assert "FLAGS_lr" in tuned.err and "overrules the preset" in tuned.err
    values = app("config", *tuned.json["usage"], JSON, FLAGS_lr="5").json
    assert (values["lr"], values["model"]["depth"]) == (1, 4)


@pytest.mark.large
@uses_hydra_main
def test_a_tuned_preset_comes_after_one_that_a_hydra_program_has_and_idle_ranges_are_named(app):
    write_program("hydra")
    Path("conf/preset").mkdir()
    Path("conf/preset/base.yaml").write_text("# @package _global_\nmodel: {depth: 3}\n")
    config = Path("conf/config.yaml")
    config.write_text(config.read_text().replace("  - _self_", "  - preset: base\n  - _self_"))
    tuned = app("tune", "lr=1,2", "dead=1,2", "--minimize=loss", JSON)
    assert "dead did nothing in any trial" in tuned.err and "lr did" not in tuned.err
    values = app("config", *tuned.json["usage"], JSON).json
    assert (values["lr"], values["model"]["depth"]) == (1, 3) and "preset" in tuned.json["usage"][-1]


@pytest.mark.large
def test_tuning_tries_no_point_twice_and_goes_on_after_a_crash(app, declared):
    tuned = app("tune", "act=crash,bare", "model.depth=range(1,3)", "--minimize", "value", JSON).json
    assert tuned["settings"] == {"act": "bare", "model.depth": 1} and runs() == 4


@pytest.mark.large
def test_tuning_on_a_launcher_comes_near_the_best_value(app, declared):
    options = "--minimize=loss", "--trials=24", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    assert abs(app("tune", "lr=interval(-3,3)", *options, JSON).json["settings"]["lr"] - 0.3) < 0.15


@pytest.mark.large
@pytest.mark.parametrize(
    ("arguments", "message", "count"),
    [
        (["lr=interval(0,1)", "--minimize=los"], "no metric los. Did you mean loss?", 1),
        (["lr=interval(0,1)", "sede=1", "--minimize=loss"], "Did you mean seed?", 0),
        (["lr=tag(log,interval(0,1))", "--minimize=loss"], "must lie above 0", 0),
        (["lr=interval(0,1)"], "tune needs one goal", 0),
    ],
)
def test_a_mistake_in_a_tuning_shows_early(app, declared, arguments, message, count):
    found = app("tune", *arguments)
    assert found.status == 2 and message in found.err and runs() == count


@pytest.mark.large
def test_a_program_with_subcommands(app):
    Path("train.py").write_text("""
import glowcfg

class Fit(glowcfg.Group):
    lr: float = 0.1

class Settings(glowcfg.Config):
    fit: Fit

@glowcfg.main(Settings)
def main(config):
    pass

@main.command
def fit(config, epochs: int):
    return config.fit.lr * epochs

main()
""")
    [row] = app("sweep", "fit", "3", "--lr=2", JSON).json
    assert row["metrics"] == {"value": 6} and app("replay", row["record"], JSON).json["identical"]
    assert rows_of([sys.executable, "train.py"], "fit", "3", "--lr=1", "--minimize", "value")[0]["best"]
