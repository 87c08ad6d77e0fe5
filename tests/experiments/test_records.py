"""Records of any program, `replay --app`, and the settings that no run has read."""

import json
import shutil
from pathlib import Path

import pytest

import glowcfg
from glowcfg.engine.tools.experiments.model_records import MODEL_RECORD
from glowcfg.experiments.formats import write_json
from glowcfg.experiments.recorded_tree import RecordedTree
from glowcfg.experiments.records.commit import source_state
from glowcfg.experiments.records.record_file import RECORD
from glowcfg.experiments.records.recording import new_record
from glowcfg.experiments.sweeping.results import result_in
from glowcfg.experiments.sweeping.running import MANIFEST
from glowcfg.experiments.trials.programs import App
from glowcfg.sources.command_line import Request
from glowcfg.trees.composer import TreeComposer
from glowcfg.trees.project import Project
from tests.conftest import ROOT, call, uses_hydra_main
from tests.experiments.programs import write_program
from tests.workflows.experiments import edit, read

SAMPLES = ROOT / "tests/workflows/samples"


def commit():
    call("git", "init", "-q")
    call("git", "add", "-A")
    call("git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-qm", "first")
    return call("git", "rev-parse", "HEAD").strip()


def test_a_tree_is_dirty_through_its_code_and_not_through_what_runs_wrote(declared):
    def state():
        return source_state.__wrapped__(Path("train.py"))

    assert state() is None
    head = commit()
    Path("loss.csv").touch()
    assert vars(state()) == {"commit": head, "dirty": False}
    Path("new.py").touch()
    assert state().dirty
    Path("new.py").unlink()
    Path("conf/model/deep.yaml").write_text("")
    assert state().dirty


def test_a_glowcfg_program_replays_whatever_its_files_and_variables_say_today(app, declared):
    head = commit()
    assert (
        app("run", "--out", "first", "model.depth=3", "word", FLAGS_lr="0.5", FLAGS_token="hunter2").status
        == 0
    )
    record = read("first/record.json")
    assert (record["git"], record["arguments"]) == ({"commit": head, "dirty": False}, ["word"])
    Path("conf/config.yaml").write_text("lr: 9\nhalf: true\n")
    Path("conf/model/default.yaml").write_text("width: 7\ndepth: 7\n")
    Path("conf/model/deep.yaml").unlink()
    assert "token is a secret" in app("replay", "first").err
    again = app("replay", "first", "--out", "again", "--format=json", FLAGS_lr="8", FLAGS_token="x").json
    assert again["identical"] and again["metrics"] == record["result"]["metrics"]
    assert "with changes" in again["changes"][0]
    assert read("again/record.json")["config"] == record["config"]
    failed = app("replay", "first", "token=x", "act=status")
    assert failed.status == 3 and "the run was a success, and is a failure" in failed.err


@uses_hydra_main
def test_a_hydra_program_replays_without_its_option_and_with_its_variables(app):
    write_program("hydra")
    settings = "model=deep", "lr='${oc.decode:${oc.env:LR}}'", "+extra.token=${oc.env:API_TOKEN}", "~dead"
    first = app("run", "--out", "first", *settings, LR="0.5", API_TOKEN="hunter2")
    assert "hunter2" not in Path("first/record.json").read_text()
    Path("conf/model/deep.yaml").unlink()
    again = app("replay", "first", "model.width=8", "--out", "again", LR="7")
    assert (again.status, again.out) == (0, first.out) and "variable API_TOKEN" in again.err
    [difference] = app("diff", "first", "again", "--format=json").json
    assert (difference["key"], difference["a"], difference["b"]) == ("model.width", 16, 8)

    edit("first/record.json", lambda record: record["config"].update(seed={"_target_": "os.system"}))
    assert "seed._target_ names code, os.system" in app("replay", "first").err


@uses_hydra_main
def test_a_hydra_replay_has_the_recorded_types_and_order_of_keys(app):
    write_program("hydra")
    Path("work.py").write_text("def work(config):\n    print(config.model, config.extra)\n")
    extra = "+extra={weights:{0:1.0,1:5.0},names:[{2:a}],word:'nan',limit:inf}"
    first = app("run", "--out", "first", extra)
    assert "{0: 1.0, 1: 5.0}, 'names': [{2: 'a'}], 'word': 'nan', 'limit': inf" in first.out
    Path("conf/model/small.yaml").write_text("depth: 2\nwidth: 8\n")
    assert app("replay", "first", "--out", "again").out == first.out
    assert read("again/record.json")["not_text"] == read("first/record.json")["not_text"]


@uses_hydra_main
def test_an_option_on_a_replays_line_beats_the_record_with_a_value_that_the_files_have_too(app):
    write_program("hydra")
    Path("conf/experiment/usual.yaml").write_text("# @package _global_\nlr: 0.1\n")
    app("run", "--out", "first", "lr=0.9", "seed=3")
    app("replay", "first", "+experiment=usual", "--out", "again")
    values = read("again/record.json")["config"]
    assert (values["lr"], values["seed"]) == (0.1, 3)


def test_a_replayed_flag_still_follows_the_one_that_it_interpolates(app, declared):
    app("run", "--out", "first", "seed=2", "model.depth=${seed}")
    assert "did nothing" not in app("replay", "first").err
    app("replay", "first", "seed=3", "--out", "again")
    assert read("again/record.json")["config"]["model"]["depth"] == 3
    edit("first/record.json", lambda record: record["links"].update({"model.depth": "${oc.env:DEPTH}"}))
    assert app("replay", "first", "--format=json", DEPTH="4").json["identical"]


def test_a_second_run_keeps_the_record_of_the_first(app, declared):
    app("run", "--out", "kept", "lr=1")
    assert "is now in" in app("run", "--out", "kept", "lr=2").err
    assert [read(f"{it}/record.json")["config"]["lr"] for it in ("kept/earlier", "kept")] == [1, 2]


@uses_hydra_main
def test_a_second_hydra_sweep_leaves_no_job_of_the_first_among_its_own(app):
    write_program("hydra")
    app("run", "--out", "kept", "-m", "lr=1,2")
    app("run", "--out", "kept", "-m", "lr=3")
    found = {str(it.parent): read(it)["config"]["lr"] for it in Path("kept").rglob("[0-9]/record.json")}
    assert found == {"kept/0": 3, "kept/earlier/0": 1, "kept/earlier/1": 2}


@pytest.mark.parametrize(
    "change",
    [
        {"seed": [{"_target_": "os.system"}]},
        {"kind": "os.system"},
        {"seed": "${eval:1}"},
        {"base": "exit()"},
        {"seed": "${${name}:1}"},
        {"seed": "${oc.decode:${a}${b}}"},
    ],
)
def test_a_record_cannot_bring_code_that_the_program_does_not_name(tmp_path, change):
    Path(tmp_path, "config.yaml").write_text(
        "kind: a.B\nmodel: {_target_: '${kind}'}\nlr: ${eval:${base}}\nbase: 1\n"
    )
    composer, request = TreeComposer(Project((tmp_path,)), "train.py"), Request()
    record = new_record("train.py", "run", composer.compose(request).config, config_name="config")
    recorded = RecordedTree(App("train.py", tmp_path, composer, []), request, record, Path("record.json"))
    recorded.refuse_code(record.config | {"seed": "${oc.env:N,1} ${now:%Y} ${lr}"}, record.config)
    with pytest.raises(glowcfg.SettingsError, match="names code"):
        recorded.refuse_code(record.config | change, record.config)


@pytest.mark.large
@uses_hydra_main
def test_a_copy_that_a_replayed_program_starts_with_its_own_arguments_has_the_recorded_values(app):
    write_program("hydra")
    Path("work.py").write_text("""
import os, subprocess, sys
def work(config):
    print(config, flush=True)
    if "RANK" not in os.environ:
        subprocess.run([sys.executable, *sys.argv], env=os.environ | {"RANK": "1"}, check=True)
""")
    first = app("run", "--out", "first", "seed=${lr}", "~dead", "+extra={a:[1.5,null],b:'it\\'s, 1'}")
    assert len(set(first.out.splitlines())) == 1 and app("replay", "first").out == first.out


def test_the_settings_that_no_run_has_read(app, declared):
    assert "none says what this program read" in app("flags", "--unread", ".").err
    app("sweep", "act=crash,bare", "seed=1", "--out", "runs_so_far")
    found = app("flags", "--unread", "runs_so_far", "--format=json").json
    assert [row["key"] for row in found] == ["seed", "dead", "token", "pin", "extra"]


@pytest.mark.parametrize("name", ["model_sweep", "program_sweep"])
def test_the_sweeps_of_the_first_release_open_whole(tmp_path, name):
    folder = shutil.copytree(SAMPLES / name, tmp_path / name)
    manifest, [row] = MANIFEST.read(folder / "sweep.json"), read(folder / "results.json")
    path = folder / "0/record.json"
    assert manifest.points == [row["settings"]] and result_in(path).ok
    assert RECORD.read(path).result["latency_ms"] == row["latency_ms"]
    write_json(tmp_path / "again.json", MODEL_RECORD.read(path))
    stored, again = read(path), json.loads((tmp_path / "again.json").read_text())
    assert {key for key in stored if stored[key] != again.get(key)} == {"format", "version"}
