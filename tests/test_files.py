"""What `glowcfg.files` keeps a write from destroying."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from glowcfg.errors import Error
from glowcfg.files import guarding, note_read, replacing, will_write


def write(path, content=b"new"):
    with replacing(Path(path)) as stream:
        stream.write(content)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("source").write_bytes(b"old")
    Path("soft").symlink_to("source")
    Path("hard").hardlink_to("source")
    Path("here").symlink_to(".")
    return tmp_path / "source"


@pytest.mark.parametrize("name", ["source", "soft", "hard", "here/source", "missing/../source"])
def test_a_file_that_was_read_is_not_replaced_under_any_name(source, name):
    with guarding():
        note_read(source, "the model")
        with pytest.raises(Error, match="would overwrite the model"):
            write(name)
        with pytest.raises(Error, match=r"--out .* would overwrite the model"):
            will_write(Path(name), "--out")
    assert source.read_bytes() == Path("hard").read_bytes() == b"old"


def test_a_planned_write_is_refused_as_soon_as_its_file_is_read(source):
    with guarding():
        will_write(Path("soft"), "--html")
        with pytest.raises(Error, match="--html soft would overwrite the model"):
            note_read(source, "the model")


def test_two_options_cannot_write_one_file_unless_it_is_a_device(source):
    with guarding():
        for option in ("--outputs", "--html"):
            will_write(Path(os.devnull), option)
        will_write(Path("new"), "--outputs")
        with pytest.raises(Error, match="--outputs and --html would both write"):
            will_write(Path("here/new"), "--html")


def test_protection_ends_with_the_command_unless_its_guard_is_kept(source):
    with guarding() as guard, guarding():
        note_read(source, "the profile")
    with guarding(guard), pytest.raises(Error, match="the profile"):
        write(source)
    write(source)
    assert source.read_bytes() == b"new"


def test_a_command_may_read_and_rewrite_what_it_wrote(source):
    with guarding():
        write(source)
        note_read(source, "the profile")
        write(source, b"newer")
    assert source.read_bytes() == b"newer"


def test_only_a_signed_or_empty_file_counts_as_ours(source):
    Path("empty").touch()
    for name in ("source", "empty", "missing"):
        will_write(Path(name), "--out", signature="o.d")
    with pytest.raises(Error, match="glowcfg did not write it"):
        will_write(source, "--out", signature="glowcfg")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o755, 0o666])
def test_a_file_keeps_its_mode_from_the_first_byte_on(source, mode):
    source.chmod(mode)
    with replacing(Path("soft")) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == mode
    assert stat.S_IMODE(source.stat().st_mode) == mode
    assert Path("soft").is_symlink()


@pytest.mark.parametrize("name", ["program.py", "settings.py"])
def test_a_program_does_not_write_over_its_own_code(tmp_path, name):
    (tmp_path / "settings.py").write_text("import glowcfg\nglowcfg.define('size', 1, 'A size.')\n")
    (tmp_path / "program.py").write_text("import glowcfg, settings\nglowcfg.parse()\n")
    before = (tmp_path / name).read_text()
    words = [sys.executable, "program.py", "c-header", "--out", name]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "would overwrite the program's code" in done.stderr
    assert (tmp_path / name).read_text() == before
