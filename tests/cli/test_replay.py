"""Records, `replay`, and records in `diff`."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import glowcfg
from tests.workflows.experiments import edit, read, save_inputs, save_model

RECORD = Path("out/record.json")
SAMPLES = Path(__file__).parent.parent / "workflows/samples"


@pytest.fixture
def recorded(run):
    """Leaves the record of a run of model.onnx on inputs.npz."""

    def recorded(*settings, command="run", model=None, inputs=None):
        model, inputs = model or save_model("model.onnx"), inputs or save_inputs("inputs.npz")
        outcome = run(command, model, "--inputs", inputs, "--out", "out", *settings)
        assert outcome.status == 0, outcome.err
        return read(RECORD)

    return recorded


def refusal(outcome):
    assert (outcome.status, outcome.out) == (2, ""), outcome
    return outcome.err


def test_a_record_says_what_ran(recorded, run):
    record = recorded("fp16=clip", "--glow_num_devices=2", "--outputs", "y.npz")
    assert (record["format"], record["version"], record["command"]) == ("glowcfg record", 1, "run")
    assert record["config"] == glowcfg.compose(["fp16=clip", "generic.num_devices=2"]).to_dict()
    assert record["origins"]["generic.num_devices"] == "command line --glow_num_devices=2"
    assert record["origins"]["fp16.clip_to_fp16"].startswith("fp16=clip")
    assert record["origins"]["cpu.threads"] == "default"
    assert record["model"]["sha256"] == hashlib.sha256(Path("model.onnx").read_bytes()).hexdigest()
    for hashes, file, name, header in (
        (record["inputs"]["sha256"], "inputs.npz", "x", b"float32[3, 32]"),
        (record["outputs"], "y.npz", "y", b"float32[3, 16]"),
    ):
        assert hashes == {
            "inputs.npz": {name: hashlib.sha256(header + np.load(file)[name].tobytes()).hexdigest()}
        }
    assert (record["seed"], record["versions"]["numpy"]) == (0, np.__version__)
    assert record["processor"]["name"] and "generic" in record["processor"]["instruction_sets"]
    assert record["report"]["partitions"][0]["backend"] == "CPU"


@pytest.mark.parametrize(
    "arguments", [["compile"], ["run"], ["check"], ["bench", "--seconds=0.01"], ["profile", "--seconds=0.01"]]
)
def test_each_command_leaves_a_record_only_with_out_and_it_replays(run, arguments):
    assert run(*arguments, "example:cnn", "--seed", "5").status == 0
    assert not list(Path().iterdir())
    assert run(*arguments, "example:cnn", "--seed", "5", "--out", "out").status == 0
    found = run("replay", "out", "--format", "json")
    assert (found.status, found.json["identical"]) == (0, True)
    assert found.json["compared"] == ("plan" if arguments == ["compile"] else "outputs")
    assert run("replay", "out", "fp16=convert").status == 1
    assert [path for path in Path().rglob("*") if path.is_file()] == [RECORD]


def test_a_failed_check_leaves_its_verdict(run):
    assert run("check", "example:overflow", "fp16=convert", "--out", "out").status == 1
    assert read(RECORD)["result"]["ok"] is False
    assert run("replay", "out").status == 0


def test_an_interpolated_value_replays_as_it_was_resolved(recorded, run, monkeypatch):
    monkeypatch.setenv("ND", "4")
    recorded("generic.num_devices=${oc.env:ND}")
    monkeypatch.setenv("ND", "7")
    found = run("replay", str(RECORD), "--format", "json").json
    assert found["identical"] and repr(found["config"]["generic"]["num_devices"]) == "4"


def test_the_environment_and_presets_of_today_have_no_say(recorded, run, monkeypatch):
    Path("conf/preset").mkdir(parents=True)
    Path("conf/preset/mine.yaml").write_text("fp16: {convert_to_fp16: true}\n")
    monkeypatch.setenv("NNPI_DISABLE_DRT", "1")
    record = recorded("--config-dir", "conf", "preset=mine", "onnxifi.backend_name=NNPI")
    assert record["environment"] == {"NNPI_DISABLE_DRT": "1"}
    shutil.rmtree("conf")
    for name in "FLAGS_glow_global_fp16", "FLAGS_glow_num_devices", "NNPI_DISABLE_DRT", "NNPI_ICE_CORES":
        monkeypatch.setenv(name, "nonsense")
    found = glowcfg.replay(RECORD)
    assert found.identical and found.config.to_dict() == record["config"]
    assert os.environ["NNPI_ICE_CORES"] == "nonsense" and "SYMLOWP_WA" not in os.environ


def test_text_in_a_record_is_not_interpolated_again(recorded, run):
    recorded("--glow_dump_graph_path=${oc.env:HOME}")
    assert glowcfg.replay("out").config.debug.dump_graph_path == "${oc.env:HOME}"


def test_further_settings_beat_the_record_and_are_checked(recorded, run):
    recorded("fp16=clip", "cpu.threads=1")
    changed = run("replay", "out", "fp16=default")
    assert changed.status == 1
    assert (
        "The outputs differ: y." in changed.out and "fp16.clip_to_fp16 was true, and is false" in changed.out
    )
    config = glowcfg.replay("out", ["fp16=convert", "~cpu.threads"]).config
    assert config.changed() == {"fp16.convert_to_fp16": True}
    assert run("replay", "out", "generic.num_devices=2").status == 0
    assert "Did you mean generic.num_devices" in refusal(run("replay", "out", "generic.num_device=2"))
    assert "cpu.threads cannot be '-1'" in refusal(run("replay", "out", "cpu.threads=-1"))


def test_a_further_preset_goes_on_top_of_the_record(recorded):
    recorded("onnxifi.backend_name=NNPI", "generic.num_devices=2")
    found = glowcfg.replay("out", ["preset=reference"])
    assert found.config == glowcfg.compose(["preset=reference", "generic.num_devices=2"])


def test_a_replay_leaves_its_own_record_but_never_over_the_original(recorded, run):
    record = recorded()
    assert "would overwrite" in refusal(run("replay", "out", "--out", "./out"))
    assert run("replay", "out", "--out", "again").status == 0
    assert read("again/record.json")["outputs"] == record["outputs"] == read(RECORD)["outputs"]


def test_a_changed_or_missing_model_is_refused_by_name(recorded, run):
    recorded()
    Path("model.onnx").rename("moved.onnx")
    assert "model.onnx, the record's model, is missing" in refusal(run("replay", "out"))
    assert run("replay", "out", "--model", "moved.onnx").status == 0
    save_model("model.onnx", scale=2)
    assert "model.onnx has changed" in refusal(run("replay", "out"))


def test_changed_external_data_is_a_changed_model(recorded, run):
    recorded(model=save_model("model.onnx", save_as_external_data=True, location="w.bin"))
    assert run("replay", "out").status == 0
    Path("w.bin").write_bytes(Path("w.bin").read_bytes()[::-1])
    assert "its external data in w.bin differs" in refusal(run("replay", "out"))


def test_a_model_from_the_hub_is_pinned_to_its_commit(run, monkeypatch):
    commit, asked = "a" * 40, []
    Path(commit, "onnx").mkdir(parents=True)
    file = save_model(Path(commit, "onnx/model.onnx").absolute())
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, revision: asked.append(revision) or file
    )
    assert run("run", "hf://owner/repo/onnx/model.onnx", "--dim", "batch=2", "--out", "out").status == 0
    asked.clear()
    assert run("replay", "out").status == 0
    assert set(asked) == {commit}


def test_changed_or_missing_inputs_are_refused_by_name(recorded, run):
    save_inputs("batches/a.npz")
    save_inputs("batches/b.npz", rows=5)
    assert list(recorded(inputs="batches")["outputs"]) == ["a.npz", "b.npz"]
    Path("batches").rename("moved")
    assert "batches, the record's inputs, is missing" in refusal(run("replay", "out"))
    assert run("replay", "out", "--inputs", "moved").status == 0
    save_inputs("moved/b.npz", seed=1, rows=5)
    assert "have changed since the record: x in b.npz" in refusal(run("replay", "out", "--inputs", "moved"))


@pytest.mark.parametrize(
    ("setting", "content"),
    [
        ("pipeline.file=file.yaml", None),
        ("generic.backend_specific_opts=loadBackendSpecificOptions=file.yaml", "NNPI_IceCores: 2\n"),
    ],
)
def test_a_file_that_a_flag_reads_is_found_from_elsewhere_and_must_be_unchanged(
    recorded, run, monkeypatch, setting, content
):
    Path("file.yaml").write_text(content or run("passes", "--format", "yaml").out)
    recorded(setting)
    monkeypatch.chdir("out")
    assert run("replay", ".").status == 0
    Path("../file.yaml").write_text(Path("../file.yaml").read_text() + "# edited\n")
    assert f"file.yaml, the file of {setting.partition('=')[0]}, has changed" in refusal(run("replay", "."))


def test_an_edited_hash_is_a_difference(recorded, run):
    recorded()
    edit(RECORD, lambda record: record["outputs"]["inputs.npz"].update(y="0" * 64))
    assert run("replay", "out", "--format", "json").json["identical"] is False


def test_a_record_never_loads_a_library(recorded, run, monkeypatch):
    recorded("onnxifi.backend_name=NNPI")
    edit(RECORD, lambda record: record["config"]["nnpi"].update(injected_ia_op_kernel_path="./kernels.so"))
    assert "nnpi.injected_ia_op_kernel_path names code to load" in refusal(run("replay", "out"))
    assert run("replay", "out", "nnpi.injected_ia_op_kernel_path=").status == 0
    assert "./kernels.so" in run("diff", "out", "default").out
    on_model = "diff", "default", "out", "--model", "model.onnx", "--inputs", "inputs.npz"
    assert "nnpi.injected_ia_op_kernel_path names code to load" in refusal(run(*on_model))
    assert "bit-identical" in run(*on_model, "nnpi.injected_ia_op_kernel_path=").out


def test_a_record_sets_no_variable_but_the_engines_own(recorded, monkeypatch):
    recorded()
    edit(RECORD, lambda record: record["environment"].update(LD_PRELOAD="./kernels.so"))
    named, usual = [], os.putenv
    monkeypatch.setattr(os, "putenv", lambda name, value: (named.append(name), usual(name, value)))
    assert glowcfg.replay("out").identical
    assert named and b"LD_PRELOAD" not in named


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.update(version=2), "newer than this glowcfg reads (1). Upgrade"),
        (lambda it: it.update(version="1"), 'version is "1"; expected an integer'),
        (lambda it: it.pop("format"), "is not a glowcfg record"),
        (lambda it: it.pop("outputs"), "outputs is required"),
        (lambda it: it.update(seed=True), "seed is true; expected an integer or null"),
        (lambda it: it.update(seed=-1), "seed is -1"),
        (lambda it: it["model"].update(sha256=5), "model.sha256 is 5; expected text"),
        (lambda it: it["config"]["generic"].update(num_devices="abc"), "generic.num_devices cannot be 'abc'"),
        (lambda it: it["config"]["generic"].update(num_devices="2"), "cannot be '2': expected an integer"),
        (lambda it: it["config"]["generic"].update(num_devices=-5), "generic.num_devices cannot be -5"),
        (lambda it: it["config"]["fp16"].update(clip_to_fp16=0), "expected true or false"),
        (lambda it: it["config"]["fp16"].update(keep_fp32="Mul"), "expected a list"),
        (lambda it: it["config"].update(hydra={"searchpath": ["pkg://x"]}), "no flag hydra.searchpath"),
    ],
)
def test_an_edited_record_is_refused(run, change, message):
    shutil.copytree(SAMPLES / "record", "out")
    edit(RECORD, change)
    assert message in refusal(run("replay", "out"))


def test_every_field_of_a_wrong_type_is_refused_or_harmless(recorded, run):
    record = recorded()
    for place in [*((key,) for key in record), ("model", "source"), ("inputs", "path"), ("config", "cpu")]:
        for wrong in None, 1.5, "\0", [], {"a": [1]}:
            edited = holder = json.loads(json.dumps(record))
            for key in place[:-1]:
                holder = holder[key]
            holder[place[-1]] = wrong
            RECORD.write_text(json.dumps(edited))
            outcome = run("replay", "out")
            is_refused = wrong in (1.5, []) and wrong != record[place[0]]
            assert outcome.status == 2 if is_refused else outcome.status in (0, 1, 2), (place, wrong)


def test_a_run_that_has_lost_its_outputs_is_not_called_identical(recorded, run):
    recorded()
    edit(RECORD, lambda record: record.update(outputs=None))
    assert "outputs is null" in refusal(run("replay", "out"))


def test_a_truncated_record_is_refused(run):
    whole = (SAMPLES / "record/record.json").read_bytes().rstrip()
    for content in *(whole[:size] for size in range(0, len(whole), len(whole) // 7)), b"[" * 100_000:
        Path("record.json").write_bytes(content)
        for command in ["replay", "record.json"], ["diff", "record.json", "default"]:
            assert "record.json is truncated, damaged or not a glowcfg record" in refusal(run(*command))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_that_an_editor_saved_again_still_replays(recorded, run, encoding):
    recorded()
    RECORD.write_text(RECORD.read_text(), encoding, newline="\r\n")
    assert run("replay", "out").status == 0


def test_diff_and_validate_take_records(recorded, run):
    recorded("fp16=clip", "generic.num_devices=2")
    RECORD.rename("first.json")
    recorded("fp16=clip")
    [found] = run("diff", "first.json", "out", "--format", "json").json
    assert (found["key"], found["a"], found["b"]) == ("generic.num_devices", 2, 1)
    assert found["a_origin"] == "first.json (from command line generic.num_devices=2)"
    assert run("diff", str(RECORD), "fp16=clip").status == 0
    assert run("validate", "first.json").status == 0


def test_the_stored_sample_of_version_1_still_replays(run):
    """Its model only negates and rectifies, so it gives the same bits on every processor."""
    folder = SAMPLES / "record"
    np.savez("inputs.npz", x=np.array([-1.5, 0.25, 2], np.float32))
    found = glowcfg.replay(folder, model=folder / "model.onnxtxt", inputs="inputs.npz")
    assert found.identical and found.config.generic.num_devices == 2
