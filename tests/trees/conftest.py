import textwrap

import pytest

from tests.cli.support import run

__all__ = ["run"]

PROJECT = {
    "config": """\
        defaults:
          - _self_
          - db: sqlite
          - db@replica: sqlite
          - server: plain
          - experiment: null
          - override hydra/job_logging: from_a_plugin

        # What the run is called.
        name: first
        retries: 3  # before giving up
        url: ${db.host}:${db.port}
        hydra:
          run:
            dir: outputs/${name}
        """,
    "db/base": """\
        host: localhost
        # Where it listens.
        port: 1
        """,
    "db/sqlite": "defaults: [base]\nport: 2\nfile: data.db\n",
    "db/postgres": "defaults: [base]\nport: 5432\npool: {size: 4}\n",
    "server/plain": "max_workers: 2\nmounts:\n  - {path: /a}\n  - {path: /b}\ntags: [x, y]\n",
    "experiment/big": """\
        # @package _global_
        defaults:
          - override /db: postgres
        retries: 3
        db:
          port: 6000  # the usual one is taken
        """,
}


@pytest.fixture
def write(run, tmp_path):
    """Writes files into `conf`, by their names without `.yaml`."""

    def write(files):
        for name, text in files.items():
            path = tmp_path / "conf" / (name if name.endswith(".yml") else f"{name}.yaml")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(textwrap.dedent(text).encode())

    return write


@pytest.fixture
def project(write):
    write(PROJECT)


@pytest.fixture
def tree(run):
    return lambda *arguments: run(*arguments, "--tree", "conf")


@pytest.fixture
def ask(tree):
    return lambda *arguments: tree(*arguments, "--format", "json").json
