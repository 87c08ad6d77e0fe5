"""Runs the glowcfg program, or an application, within the test's process."""

import json
from typing import NamedTuple

import pytest

from glowcfg.engine.commands.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(*arguments, program=main):
        try:
            status = program(list(arguments)) or 0
        except SystemExit as ending:
            status = ending.code
        return Outcome(status, *capsys.readouterr())

    return run
