import os
import sys
from pathlib import Path

import pytest

from tests.cli.support import Outcome, run
from tests.experiments.programs import write_program
from tests.workflows.experiments import GLOWCFG, quick_processes, started

__all__ = ["quick_processes", "run"]


@pytest.fixture
def app(tmp_path, monkeypatch):
    """Runs a command on train.py, in a process of its own since it loads the program."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))

    def app(*arguments, **variables):
        done = started(*GLOWCFG, *arguments, "--app", "train.py", env=os.environ | variables)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return app


@pytest.fixture
def declared(app):
    """Writes the program on glowcfg, and gives what starts it by itself."""
    write_program("declared")
    return [sys.executable, str(Path("train.py"))]
