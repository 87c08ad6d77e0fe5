import json
import os
import subprocess
import sys

import pytest
import yaml

from glowcfg import GlowConfig
from glowcfg.cli.commands import inspection
from glowcfg.composition.config import declaration_of
from tests.composition.support import glow, python, write


def keys(outcome):
    return [row["key"] for row in outcome.json]


def test_the_flag_table_as_json(run):
    rows = {row["key"]: row for row in run("generic.num_devices=2", "--format", "json", "flags").json}
    assert len(rows) > 87
    assert rows["generic.num_devices"] | {"doc": ""} == {
        "key": "generic.num_devices",
        "gflag": "glow_num_devices",
        "type": "int32",
        "default": 1,
        "value": 2,
        "writable": False,
        "origin": "command line generic.num_devices=2",
        "doc": "",
    }


def test_the_table_filters(run):
    listed = ("flags", "--format=json")
    for pattern in ("num_dev", "glow-num-devices", "NumDevices", "FLAGS_glow_num_devices", "generic.num_*"):
        assert keys(run(*listed, pattern)) == ["generic.num_devices"]
    assert keys(run(*listed, "flags")) == []
    assert {key.partition(".")[0] for key in keys(run(*listed, "--group", "interpreter"))} == {"interpreter"}
    assert keys(run(*listed, "fp16=convert", "--changed", "cpu.threads=0")) == ["fp16.convert_to_fp16"]


@pytest.mark.parametrize(
    "command", [["flags"], ["groups"], ["config"], ["--help"], ["explain", "cpu_memory"]]
)
def test_text_fits_80_columns_and_is_plain_in_a_pipe(run, command):
    command = [word.replace("cpu_memory", "cpu-memory") for word in command]
    status, out, _ = run(*command)
    assert status == 0
    assert len(out.splitlines()) > 8
    assert max(map(len, out.splitlines())) <= 80
    assert "\x1b" not in out
    assert "…" not in out


def test_the_table_keeps_every_name_whole(run):
    out = run("flags").out
    for definition in declaration_of(GlowConfig).registry.flags.values():
        assert definition.key in out
        assert f"--{definition.name}" in out
    assert "--glow_num_devices, start-up only" in out


@pytest.mark.parametrize("command", [["flags", "--changed"], ["config"], ["explain", "DumpGraphPath"]])
def test_a_users_text_stays_text(run, command):
    assert "a[red]b[/x]:smile:" in run(*command, "debug.dump_graph_path=a[red]b[/x]:smile:").out
    assert "\x1b" not in run(*command, "debug.dump_graph_path=\x1b[2J", "--\x1b[2J", "\x1b[2J").err


def test_groups_and_help_list_the_options(run):
    write("conf/experiment/x.yaml", "# @package _global_\n# An idea.\ncpu: {threads: 1}")
    groups = {it["name"]: it["options"] for it in run("groups", "--config-dir=conf", "--format=json").json}
    assert groups["experiment"] == [{"name": "x", "doc": "An idea."}]
    assert all(options[0]["name"] == "default" for name, options in groups.items() if name != "experiment")
    assert "fp16=clip" in run("groups").out
    for arguments in (["--help"], ["-h"], []):
        assert "default, clip, convert" in run(*arguments).out
    assert "--changed" in run("flags", "--help").out


def test_config_in_each_format(run):
    settings = ["fp16=clip", "debug.dump_graph_path=données/图 (1)", "pipeline.disable=CSE,DCE"]
    config = glow(*settings)
    assert run("config", *settings, "--format=json").json == config.to_dict()
    for arguments in (
        [],
        ["config"],
        ["--cfg", "job"],
        ["--cfg=job", "--resolve"],
        ["config", "--format=yaml"],
    ):
        assert yaml.safe_load(run(*settings, *arguments).out) == config.to_dict()
    for form, option in (("yaml", "--config"), ("json", "--config"), ("flagfile", "--flagfile")):
        assert glow(option, write(f"a.{form}", run("config", *settings, "--format", form).out)) == config
    assert run("config", "--changed", "--format=env", "cpu.threads=2").out == "export FLAGS_cpu_threads=2\n"


def test_an_export_names_the_flag_that_it_cannot_hold(run):
    status, out, err = run("config", "--format=flagfile", "debug.dump_graph_path=a\nb")
    assert (status, out) == (2, "")
    assert "debug.dump_graph_path cannot be exported" in err
    assert "injected_ia" in run("config", "--format=yaml", "nnpi.injected_ia_op_kernel_path=a.so").err


def test_hydras_package_and_info(run):
    out = run("fp16=clip", "--cfg", "job", "--package", "fp16").out
    assert out.startswith("# @package fp16\n")
    assert yaml.safe_load(out) == glow("fp16=clip").to_dict()["fp16"]
    assert "fp16/clip.yaml" in run("--info", "preset=nnpi_fp16").out
    assert "convert_to_fp16" not in run("--info", "searchpath").out


def test_explain_shows_each_value_weakest_first(run, monkeypatch):
    write("conf/preset/four.yaml", "generic:\n  num_devices: 4")
    monkeypatch.setenv("FLAGS_glow_num_devices", "3")
    arguments = ["explain", "--glow_num_devices", "2", "NumDevices", "preset=four", "--config-dir", "conf"]
    found = run(*arguments, "--format", "json").json
    assert (found["key"], found["value"]) == ("generic.num_devices", 2)
    assert [entry["value"] for entry in found["history"]] == [1, 4, 3, 2]
    out = run(*arguments).out
    for part in ("How many", "conf/preset/four.yaml:2", "environment FLAGS_glow_num_devices", "devices 2"):
        assert part in out


def test_explain_shows_a_parsed_map(run):
    found = run(
        "explain", "BackendSpecificOpts", "generic.backend_specific_opts=a=1,b=2", "--format=json"
    ).json
    assert (found["value"], found["parsed"]) == ("a=1,b=2", {"a": "1", "b": "2"})


def test_diff_compares_by_meaning(run, monkeypatch):
    monkeypatch.setenv("FLAGS_glow_clip_fp16", "true")
    write("a.yaml", "fp16: clip\nruntime: {cpu_memory: 1GiB}\ngeneric: {backend_specific_opts: 'a=1,b=2'}")
    same = "--glow_cpu_memory=0x100000\n--glow_backend_specific_opts=b=2,a=1\n--glow_global_fp16\n"
    assert run("diff", "a.yaml", write("b.flags", f"{same}--glow_clip_fp16")).status == 0
    status, out, _ = run("diff", "a.yaml", write("c.flags", same))
    assert status == 1
    assert "fp16.clip_to_fp16" in out
    assert keys(run("diff", "fp16=convert", "fp16=clip", "--format=json")) == ["fp16.clip_to_fp16"]
    for preset in ("reference", "preset=reference"):
        row = run("diff", preset, "default", "--format=json").json[0]
        assert (row["key"], row["a"], row["b"]) == ("onnxifi.backend_name", "Interpreter", "")


def test_validate_reports_every_file_and_line(run, monkeypatch):
    monkeypatch.setenv("FLAGS_glow_num_devices", "broken")
    good = [
        write("a,b.flags", "--glow_global_fp16"),
        write("conf/preset/base.yaml", "cpu: {threads: 1}"),
        write("conf/preset/ok.yaml", "defaults: [base, {override /fp16: clip}]"),
        write("conf/fp16/mine.yml", "clip_to_fp16: true"),
        write("conf/debug/whole.yaml", "debug: {dump_graph: true}"),
        write("conf/own/a.yaml", "# @package _global_\ncpu: {threads: 1}"),
        write("conf/own/b.yaml", "# @package _global_\ndefaults: [a, {override /fp16: mine}]"),
        write("conf/config.yaml", "defaults: [{own: a}, {fp16: mine}, _self_]"),
    ]
    assert run("validate", *good) == (0, "".join(f"{name}: ok\n" for name in good), "")
    bad = [
        write("a.yaml", "cpu:\n  threads: many\n  isa: sse"),
        write("a.flags", "--glow_save_onnxifi_dag\n--nope\n--glow_skip_provisioning"),
        write("conf/preset/bad.yaml", "defaults:\n  - override /fp16: nope"),
        "absent.json",
    ]
    status, _, err = run("validate", *bad, good[0])
    assert status == 2
    for place in ("a.yaml:2", "a.yaml:3", "a.flags:1", "a.flags:2", "conf/preset/bad.yaml:2", "absent.json"):
        assert place in err
    results = json.loads(run("validate", bad[0], good[0], "--format=json").out)
    assert [(it["ok"], len(it["errors"])) for it in results] == [(False, 2), (True, 0)]


def test_the_schema_accepts_good_files_and_refuses_bad_ones(run):
    jsonschema = pytest.importorskip("jsonschema")
    schema = run("schema").json
    jsonschema.Draft7Validator.check_schema(schema)
    is_valid = jsonschema.Draft7Validator(schema).is_valid
    assert is_valid(GlowConfig().to_dict())
    assert is_valid({"fp16": "clip", "runtime": {"cpu_memory": "16GiB"}, "cpu": {"threads": "${oc.env:N}"}})
    for cpu in ({"thread": 1}, {"threads": -1}, {"threads": "many"}, {"isa": "sse"}):
        assert not is_valid({"cpu": cpu})


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["flags", "generic.num_device=2"], "generic.num_devices"),
        (["+generic.num_device=2"], "generic.num_devices"),
        (["flgas"], "Did you mean flags?"),
        (["flags", "--chagned"], "Did you mean --changed?"),
        (["run", "example:cnn", "--input", "a.npz"], "Did you mean --inputs?"),
        (["sweep", "example:cnn", "fp16=clip,convert", "--input", "a.npz"], "error: there is no flag input."),
        (["flags", "--group", "fp61"], "Did you mean fp16?"),
        (["flags", "a", "b"], "unexpected argument 'b'"),
        (["groups", "--changed"], "no option --changed"),
        (["config", "--format", "xml"], "choose from"),
        (["config", "--format"], "needs a value"),
        (["explain"], "FLAG"),
        (["explain", "num_devices"], "generic.num_devices"),
        (["diff", "default"], "two things"),
        (["diff", "default", "referense"], "Did you mean reference?"),
        (["completion", "csh"], "bash"),
        (["schema", "cpu.threads=x"], "cpu.threads"),
        (["--cfg", "hydra"], "job"),
        (["x" * 5000 + "=1"], "no flag"),
    ],
)
def test_a_refusal_has_status_2_and_a_message(run, arguments, wanted):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert err.startswith("error: ")
    assert wanted in err


def test_warnings_go_to_standard_error(run):
    outcome = run("config", "--format=json", "fp16=convert", "--noglow_global_fp16")
    assert outcome.json["fp16"]["convert_to_fp16"] is False
    assert outcome.err.startswith("warning: fp16=convert sets")


def test_ctrl_c_is_quiet(run, monkeypatch):
    def interrupt(config):
        raise KeyboardInterrupt

    monkeypatch.setattr(inspection, "subject_of", interrupt)
    assert run("flags") == (130, "", "")


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_closed_pipe_is_quiet(form):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "glowcfg", "flags", "--format", form]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_that_lacks_a_character_gets_no_traceback(tmp_path):
    done = python("-m", "glowcfg", "flags", "--changed", "debug.dump_graph_path=图", PYTHONIOENCODING="ascii")
    assert "\\u56fe" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["flags", "--format=json"], set()),
        (["config", "fp16=clip"], {"yaml", "hydra", "omegaconf", "rich"}),
    ],
)
def test_a_command_imports_only_what_it_needs_and_writes_no_file(arguments, wanted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = python("-X", "importtime", "-m", "glowcfg", *arguments).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert imported & {"yaml", "hydra", "omegaconf", "rich", "numpy", "onnx", "glowcfg.engine.ir"} == wanted
    assert not list(tmp_path.iterdir())


def test_text_of_thousands_of_digits_is_shown_as_text(run):
    assert run("flags", "--changed", "--pipeline_verify_before=" + "9" * 5000).status == 0
