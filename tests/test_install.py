"""The package works outside the checkout, however it was installed."""

import json
import subprocess
import sys

import pytest

from tests.conftest import call, copy_checkout, install


def check_runs_a_model(bin, folder):
    for decoy in ("conf", "engine", "native"):
        (folder / decoy).mkdir()
    where = call(bin / "python", "-c", "import glowcfg._native as m; print(m.__file__)", cwd=folder)
    assert where.startswith(str(bin.parent))
    for program in ([bin / "glowcfg"], [bin / "python", "-m", "glowcfg"]):
        output = call(*program, "run", "example:cnn", "pipeline=none", "--format", "json", cwd=folder)
        assert json.loads(output)["outputs"]["probabilities"]["shape"] == [1, 10]


def test_wheel_built_from_the_sdist(installed, tmp_path):
    check_runs_a_model(installed, tmp_path)


@pytest.mark.large
def test_sdist(installed, tmp_path):
    [sdist] = installed.parent.parent.glob("dist/*.tar.gz")
    check_runs_a_model(install(sdist, tmp_path / "env"), tmp_path)


@pytest.mark.large
def test_git_url(tmp_path):
    source = copy_checkout(tmp_path / "source")
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Snapshot"]):
        call(*git, *step)
    check_runs_a_model(install(f"git+file://{source}", tmp_path / "env"), tmp_path)


def check_works_without_kernels(*program):
    output = call(*program, "run", "example:cnn", "onnxifi=interpreter", "--format", "json")
    assert json.loads(output)["outputs"]["probabilities"]["shape"] == [1, 10]
    done = subprocess.run([*program, "run", "example:cnn"], capture_output=True, text=True)
    assert done.returncode == 2 and "install GCC or Clang" in done.stderr


def test_without_the_compiled_module():
    hidden = "import sys; sys.modules['glowcfg._native'] = None; from glowcfg.__main__ import main"
    check_works_without_kernels(sys.executable, "-c", f"{hidden}; sys.exit(main())")


@pytest.mark.large
def test_without_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    check_works_without_kernels(install(copy_checkout(tmp_path / "source"), tmp_path / "env") / "glowcfg")
