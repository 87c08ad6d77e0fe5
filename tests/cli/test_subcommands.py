"""Subcommands, typed positional arguments, and the words that a program keeps for itself."""

from datetime import timedelta
from pathlib import Path
from typing import Literal

import pytest

from glowcfg import REQUIRED, Application, Config, Group, flag
from tests.composition.support import write


class Serve(Group):
    port: int = flag(80, "Where to listen.")


class Copy(Group):
    target: str = flag(REQUIRED, "Where to copy to.")
    force: bool = False


class Tool(Config):
    serve: Serve
    copy_all: Copy
    status: int = flag(0, "What main returns.")


@pytest.fixture
def tool():
    @Application(Tool, name="tool").main
    def main(settings):
        """Does things."""
        return settings.status

    @main.command
    def serve(settings, seconds: timedelta = flag(timedelta(seconds=1), "How long.", minimum=timedelta(0))):  # noqa: B008
        """Serves pages."""
        print(settings.serve.port, seconds.total_seconds())

    @main.command
    async def copy_all(settings, times: int, *files: Path):
        print(settings.copy_all.target, settings.copy_all.force, times + 1, *(file.suffix for file in files))

    @main.command
    def validate(settings):
        return 5

    return main


def test_a_subcommand_has_its_own_flags_and_typed_arguments(run, tool):
    assert run("serve", program=tool) == (0, "80 1.0\n", "")
    assert run("--status", "0", "serve", "1m", "--port", "8", program=tool) == (0, "8 60.0\n", "")
    assert run("copy-all", "2", "a.b", "target=t", "--force", "c.d", program=tool).out == "t True 3 .b .d\n"
    assert run("serve", "status=3", program=tool) == (3, "", "")
    assert run("validate", program=tool).status == 5


def test_one_file_serves_them_all(run, tool):
    file = write("a.toml", "serve.port = 8\ncopy_all.target = 't'")
    assert run("--config", file, "serve", "--strict", program=tool) == (0, "8 1.0\n", "")
    assert run("config", "--config", file, "--format=json", program=tool).json["serve"] == {"port": 8}


@pytest.mark.parametrize(
    ("line", "reasons"),
    [
        ("", ["the command is missing. The commands are serve, copy-all, validate."]),
        ("srve", ["Did you mean serve?"]),
        ("--port 1 serve", ["there is no flag port"]),
        ("serve --force", ["there is no flag force"]),
        ("serve copy_all.force=1", ["is for the command copy-all"]),
        ("serve -1s", ["SECONDS cannot be '-1s'"]),
        ("serve 1s 2s", ["unexpected argument '2s'"]),
        ("copy-all x", ["TIMES cannot be 'x': expected an integer", "copy_all.target is required"]),
        ("copy-all target=t", ["TIMES is missing"]),
    ],
)
def test_mistakes(run, tool, line, reasons):
    status, out, error = run(*line.split(), program=tool)
    assert (status, out) == (2, "")
    assert all(reason in error for reason in reasons), error


def test_each_has_its_own_help(run, tool):
    general, own = run("--help", program=tool).out, run("serve", "--help", program=tool).out
    assert all(part in general for part in ("Does things.", "Serves pages.", "--status", "explain"))
    assert "port" not in general.replace("export", "")
    assert all(
        part in own for part in ("tool serve [SETTING...] [SECONDS]", "--port=", "--status", "How long.")
    )
    assert "target" not in own
    assert "commands=(serve copy-all validate flags" in run("completion", "bash", program=tool).out


def test_an_annotation_that_no_flag_could_have_leaves_the_text(run):
    @Application().main
    def main(settings, first: "Unknown", second: complex, third, count: "int"):  # noqa: F821
        print([first, second, third, count])

    assert run("1", "2", "3", "4", program=main).out == "['1', '2', '3', 4]\n"


@pytest.mark.parametrize("word", ["config", "validate", "diff"])
def test_a_program_can_keep_the_commands_words_for_itself(run, word):
    def untyped(settings, action):
        print("main", action)

    def typed(settings, action: Literal["config", "validate", "diff"]):
        print("main", action)

    some = Application(commands=["flags"]).main(untyped)
    for main in (Application(commands=False).main(untyped), some, Application().main(typed)):
        assert run(word, program=main) == (0, f"main {word}\n", "")
    assert run("flags", "--format=json", program=some).json == []


def test_another_parsers_config_option_is_handed_back(run):
    application = Application(Tool)
    own = write("a.toml", "copy_all.target = 't'")
    for theirs in (["--config", "c.py"], ["--config=c.py"], ["--config", "fast"]):
        assert application.parse([*theirs, "--config", own], known_only=True)[1] == theirs
        assert application.reload() == []
