import atexit
import json
import os
import shutil
import sys
import tempfile
import textwrap
import traceback
import warnings
from typing import NamedTuple

import pytest
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton

import glowcfg.cli.app.commands
import glowcfg.cli.app.inspection
import glowcfg.experiments.records.recording  # noqa: F401 (imported once, for all the children)
from glowcfg.__main__ import main
from glowcfg.apps.script import script_named, status_of_script, wind_down
from tests.conftest import ROOT


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def forked(work):
    """A program takes over its process, so each gets one. Forking spares it the imports."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        child = os.fork()
        if not child:
            status = 99
            try:
                os.dup2(out.fileno(), 1)
                os.dup2(err.fileno(), 2)
                sys.stdout, sys.stderr = (os.fdopen(it, "w", closefd=False) for it in (1, 2))
                atexit._clear()
                Singleton._instances.pop(Plugins, None)  # the project may bring its own
                warnings.resetwarnings()
                warnings.filterwarnings("ignore", category=UserWarning, message="(?s).*deprecated")
                warnings._showwarnmsg_impl = lambda it: print(it.message, file=sys.stderr)
                status = work()
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        out.seek(0)
        err.seek(0)
        return Done(status, out.read(), err.read())


class Folder:
    """The working directory, with a project in it."""

    def __init__(self, path):
        self.path = path

    def write(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def glowcfg(self, *arguments):
        return forked(lambda: main(list(arguments)))

    def start(self, name, *arguments):
        """Runs a program by itself, with nothing of `--app` around it."""

        def work():
            status = status_of_script(script_named(name), arguments)
            wind_down()
            return status

        return forked(work)

    def record(self, folder):
        return json.loads((self.path / folder / "record.json").read_text())


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Folder(tmp_path)


@pytest.fixture
def training(project):
    shutil.copytree(ROOT / "docs/examples/training", project.path, dirs_exist_ok=True)
    return project
