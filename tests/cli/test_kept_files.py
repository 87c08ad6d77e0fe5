"""No command or call destroys a file that matters."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import glowcfg
from glowcfg.engine.model_source import identify
from glowcfg.files import guarding, will_write
from tests.engine.onnx.support import normal, parse

X = {"x": normal(2, 4)}


def model_with(weight):
    model = parse("main_graph (float[2, 4] x) => (float[2, 4] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight * np.eye(4, dtype=np.float32), "w"))
    return model


def save(path, weight):
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(model_with(weight), path)


def weight_in(path):
    return round(float((glowcfg.compile(path).run(X)["y"] / X["x"]).mean()))


def snapshot():
    return {each: each.read_bytes() for each in Path().rglob("*") if each.is_file()}


def batches(folder, count):
    Path(folder).mkdir()
    for number in range(count):
        np.savez(f"{folder}/{number}.npz", x=X["x"] * count)


@pytest.fixture
def project(run):
    onnx.save(model_with(2), "e.onnx", save_as_external_data=True, location="e.onnx.data", size_threshold=0)
    Path("link").symlink_to("e.onnx.data")
    Path("twin").hardlink_to("e.onnx")
    np.savez("x.npz", **X)
    np.savez("y.npz", y=X["x"] * 2)
    batches("in", 2)
    Path("c.yaml").write_text("cpu: {threads: 1}\n")
    Path("c.flags").write_text("--glow_num_devices=1\n")
    Path("devices.yaml").write_text("- {backendName: CPU}\n")
    Path("theirs").mkdir()
    Path("theirs/record.json").write_text('{"album": "Kind of Blue"}')


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("run e.onnx --outputs e.onnx.data", "overwrite the model's weights"),
        ("sweep e.onnx fp16=default,convert --html e.onnx.data", "overwrite the model's weights"),
        ("export e.onnx fp16=convert --output e.onnx.data", "overwrite the model's weights"),
        ("run e.onnx --html link", "overwrite the model's weights"),
        ("run e.onnx --outputs twin", "overwrite the model"),
        ("run e.onnx --inputs x.npz quantization.dump_profile=e.onnx", "overwrite the model"),
        ("run e.onnx --inputs in quantization.dump_profile=in/1.npz", "overwrite the inputs"),
        ("run e.onnx --inputs in --outputs in/../in", "overwrite the inputs"),
        ("run e.onnx --inputs in --html in/1.npz", "overwrite the inputs"),
        ("check e.onnx --inputs x.npz --expect y.npz --html y.npz", "overwrite the expected outputs"),
        ("compile e.onnx runtime.device_file=devices.yaml --html devices.yaml", "would overwrite"),
        ("compile e.onnx --config c.yaml --html c.yaml", "would overwrite"),
        ("compile e.onnx --flagfile c.flags --html c.flags", "would overwrite"),
        ("run e.onnx --outputs new --html new", "would both write"),
        ("run e.onnx --out new --html new/record.json", "would both write"),
        ("run e.onnx --out theirs --outputs new.npz", "glowcfg did not write it"),
    ],
)
def test_a_command_is_refused_before_it_writes_anything(run, project, line, problem):
    before = snapshot()
    ending = run(*line.split())
    assert ending.status == 2 and problem in ending.err
    assert snapshot() == before


def test_a_record_of_ours_is_replaced_unless_it_is_being_replayed(run, project):
    for _ in range(2):
        assert run("run", "e.onnx", "--out", "ours").status == 0
    before = snapshot()
    for folder in ("ours", "theirs"):
        assert run("replay", "ours", "--out", folder).status == 2
    assert snapshot() == before


def test_files_that_were_only_hashed_for_a_record_are_kept_too(project):
    with guarding():
        identify("e.onnx")
        with pytest.raises(glowcfg.Error, match="overwrite the model's weights"):
            will_write(Path("link"), "--html")


def test_a_network_does_not_write_over_its_model(project):
    before = snapshot()
    with pytest.raises(glowcfg.Error, match="overwrite the model's weights"):
        glowcfg.compile("e.onnx", glowcfg.compose(["quantization.dump_profile=link"]))
    assert snapshot() == before


def test_a_program_may_calibrate_again_while_a_network_uses_the_profile(project):
    config = glowcfg.compose(["quantization.load_profile=profile.yaml"])
    profiles, networks = set(), []
    for scale in (1, 10):
        profiles.add(glowcfg.calibrate("e.onnx", [{"x": X["x"] * scale}]).read_text())
        networks.append(glowcfg.compile("e.onnx", config))
    assert len(profiles) == 2


@pytest.mark.parametrize(
    ("settings", "suffix"),
    [
        ("preset=ahead_of_time", "onnxtxt"),
        ("preset=ahead_of_time onnxifi.save_dag_in_zip_mode=true", "onnxtxt"),
        ("onnxifi.save_model=true", "zip"),
    ],
)
def test_models_whose_graphs_share_a_name_are_all_kept(run, settings, suffix):
    def saved_weights(path, weight):
        save(path, weight)
        assert run("compile", path, *settings.split(), "--out", "build").status == 0
        return sorted(map(weight_in, Path("build").glob(f"*.{suffix}")))

    assert saved_weights("encoder/model.onnx", 1) == [1]
    assert saved_weights("decoder/model.onnx", 2) == [1, 2]
    assert saved_weights("decoder/model.onnx", 3) == [1, 3]
    assert saved_weights("encoder/../encoder/model.onnx", 4) == [3, 4]
    assert weight_in(f"build/main_graph.{suffix}") == 4


def test_so_are_models_without_a_file_and_a_file_that_is_not_ours(run):
    Path("main_graph.onnxtxt").write_text(onnx.printer.to_text(model_with(1)))
    for weight in (2, 3, 3):
        glowcfg.compile(model_with(weight), glowcfg.compose(["preset=ahead_of_time"]))
    assert sorted(map(weight_in, Path().glob("main_graph*.onnxtxt"))) == [1, 2, 3]


def test_a_folder_of_outputs_never_mixes_two_runs(run, project):
    def outputs():
        return {each.name: each.read_bytes() for each in Path("out").iterdir()}

    batches("three", 3)
    assert run("run", "e.onnx", "--inputs", "three", "--outputs", "out").status == 0
    Path("out/0.npz").chmod(0o600)
    shutil.copy("x.npz", "out/mine.npz")
    shutil.copy("out/2.npz", "out/kept.npz")
    assert run("run", "e.onnx", "--inputs", "x.npz", "--outputs", "out/single.npz").status == 0
    first = outputs()

    Path("in/2.npz").write_bytes(b"damaged")
    assert run("run", "e.onnx", "--inputs", "in", "--outputs", "out").status == 2
    assert outputs() == first

    Path("in/2.npz").unlink()
    assert run("run", "e.onnx", "--inputs", "in", "--outputs", "out").status == 0
    assert sorted(outputs()) == ["0.npz", "1.npz", "kept.npz", "mine.npz", "single.npz"]
    np.testing.assert_allclose(np.load("out/1.npz")["y"], X["x"] * 4)
    assert Path("out/0.npz").stat().st_mode & 0o777 == 0o600
