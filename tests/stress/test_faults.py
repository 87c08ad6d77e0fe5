"""A full disk, a folder that cannot be written, a kill in mid-write and a closed pipe."""

import os
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from glowcfg.engine.commands.main import main
from glowcfg.errors import Error
from glowcfg.files import replacing
from tests import samples
from tests.effort import IS_LONG
from tests.stress import child
from tests.stress.child import glowcfg

RUN = ["run", "model.onnxtxt", "cpu.threads=1"]
WRITERS = {
    "outputs": [*RUN, "--outputs=outputs.npz"],
    "record": [*RUN, "--out=."],
    "dag archive": [*RUN, "onnxifi=save_dag", "onnxifi.save_dag_in_zip_mode=true"],
    "traces": [*RUN, "debug=traces"],
    "page": [*RUN, "--html=page.html"],
    "profile": [*RUN, "quantization=profile", "--inputs=batch.npz"],
    "dag": [*RUN, "onnxifi=save_dag", "onnxifi.save_dag_in_zip_mode=false"],
    "model": [*RUN, "onnxifi.save_model=true"],
    "tensors": [*RUN, "onnxifi.save_io=true"],
    "graphs": [*RUN, "debug=graphs"],
    "partitions": [*RUN, "debug=partitions"],
    "compilation log": [*RUN, "debug.dump_compilation_log=true"],
    "plan": [*RUN, "debug.dump_backend_specific_ir_json=true"],
    "accelerator": [*RUN, "onnxifi=nnpi", "nnpi=dumps"],
}
PRINTERS = [
    [*RUN, "--format=json"],
    RUN,
    ["config", "--format=flagfile"],
    ["--help"],
    ["run", "--help"],
    ["--version"],
    ["config", "--cfg=job"],
    ["config", "--info"],
    ["completion", "bash"],
    ["passes", "--format=yaml"],
    ["check", "model.onnxtxt"],
    ["devices"],
]
QUICK = None if IS_LONG else 3


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("writer", list(WRITERS)[:QUICK])
def test_a_write_that_fails_or_is_killed_leaves_the_earlier_files_whole(writer):
    np.savez("batch.npz", x=np.ones((2, 2), np.float32))
    assert glowcfg(*WRITERS[writer]).status == 0
    before = files()
    assert len(before) > 2

    status, err = glowcfg(*WRITERS[writer], handicap=partial(child.disk_full_after, 10))
    assert status == 2 and "cannot write" in err and "File too large" in err
    assert files() == before

    assert glowcfg(*WRITERS[writer], handicap=partial(child.killed_after, 10)).status == -signal.SIGXFSZ
    assert {path: content for path, content in files().items() if not path.name.startswith(".")} == before


def test_a_link_and_a_pipe_stay_what_they_are():
    Path("link").symlink_to("folder/real")
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    for name in ("link", "pipe"):
        with replacing(Path(name)) as stream:
            stream.write(b"content")
    assert os.read(reader, 100) == Path("folder/real").read_bytes() == b"content"
    assert Path("link").is_symlink() and Path("pipe").is_fifo()
    os.close(reader)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a\0", "null"),
        (".", "Is a directory"),
        ("model.onnxtxt/a", "Not a directory"),
        ("a" * 300, "too long"),
    ],
    ids=["null", "folder", "inside a file", "long"],
)
def test_a_name_that_cannot_be_written(name, cause):
    with pytest.raises(Error, match=f"cannot write .*{cause}"), replacing(Path(name)):
        pass


def test_a_tilde_means_the_home_folder_in_every_path(monkeypatch, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name, text in {
        "a.yaml": samples.CONFIG,
        "a.flags": samples.FLAGFILE,
        "passes": samples.PIPELINE,
    }.items():
        (home / name).write_text(text)
    reading = ["--config=~/a.yaml", "--flagfile=~/a.flags", "pipeline.file=~/passes"]
    assert glowcfg(*RUN, *reading, "--out=~/run", "--outputs=~/y.npz").status == 0
    assert (home / "run/record.json").exists() and (home / "y.npz").exists()
    status, err = glowcfg(*RUN, "runtime.device_file=~nobody_/devices.yaml")
    assert status == 2 and "~nobody_/devices.yaml: No such file" in err


@pytest.fixture
def locked_folder(tmp_path):
    np.savez(tmp_path / "batch.npz", x=np.ones((2, 2), np.float32))
    tmp_path.chmod(0o555)
    yield
    tmp_path.chmod(0o755)


@pytest.mark.parametrize(
    "arguments",
    [["sweep", "model.onnxtxt", "fp16=default,clip"], *list(WRITERS.values())[:QUICK]],
    ids=["sweep", *list(WRITERS)[:QUICK]],
)
def test_a_folder_that_cannot_be_written(locked_folder, arguments):
    status, err = glowcfg(*arguments, handicap=child.unprivileged)
    assert status == 2 and "Permission denied" in err


@pytest.mark.parametrize("arguments", PRINTERS[:QUICK], ids=" ".join)
def test_standard_output_that_is_closed_or_full(arguments):
    assert glowcfg(*arguments, handicap=partial(child.pipe_closed, 1)).status == 141
    assert glowcfg(*arguments, handicap=partial(child.pipe_closed, 1, 2)).status == 141
    if os.access("/dev/full", os.W_OK):
        status, err = glowcfg(*arguments, handicap=child.output_full)
        assert status == 2 and "No space left on device" in err


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_refusal_keeps_its_status_when_its_message_cannot_be_written():
    assert glowcfg("config", "nothing=1", handicap=partial(child.output_full, 2)).status == 2


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_stream_that_the_shell_closed(stream, capsys, monkeypatch):
    monkeypatch.setattr(sys, stream, None)
    assert main(["config", "nothing=1"]) == 2 and not capsys.readouterr().out
    assert main(["config", "--format=json"]) == 0
    getattr(sys, stream).close()
    monkeypatch.undo()


def test_a_working_directory_that_was_removed():
    status, err = glowcfg("run", "example:overflow", handicap=child.working_directory_removed)
    assert status == 2 and "working directory no longer exists" in err
