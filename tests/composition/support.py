"""What the tests of settings share: a Config with every kind of flag, and short ways to write and refuse."""

import enum
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Literal

import pytest

import glowcfg
from glowcfg import Config, Group, Int32, Int64, UInt32, UInt64, flag

ROOT = Path(__file__).parents[2]


class Colour(enum.Enum):
    RED = 1
    DARK_BLUE = 2


class Numbers(Group):
    """Every kind of number."""

    on: bool = flag(False, "A bool.")
    i32: Int32 = flag(1, "An int32.")
    u32: UInt32 = flag(2, "A uint32.")
    i64: Int64 = flag(3, "An int64.")
    u64: UInt64 = flag(4, "A uint64.")
    ratio: float = flag(0.5, "A double.")
    memory: UInt64 = flag(0, "A size.", unit="KiB")
    limit: int | None = flag(7, "An optional integer.")
    sizes: tuple[int, ...] = flag((1, 2), "A list of integers.")


class Words(Group):
    """Every kind of text."""

    text: str = flag("plain", "A string.", renamed_from=["label"])
    note: str | None = flag("note", "An optional string.")
    mode: Literal["fast", "safe"] = flag("safe", "A choice.")
    colour: Colour = flag(Colour.RED, "An enum.")
    home: Path = flag(Path("home"), "A path.")
    names: tuple[str, ...] = flag((), "A list.")
    tag: tuple[str, ...] = flag(("base",), "A repeated flag.", repeated=True)
    token: str = flag("", "A secret.", secret=True, validate=lambda token: not token.startswith("bad"))
    plugin: str = flag("", "Code to load.", runs_code=True, writable=False)
    legacy: bool = flag(False, "Gone.", retired="Nothing needs it now.")


class Sample(Config):
    numbers: Numbers
    words: Words
    verbose: bool = flag(False, "A flag outside any group.")


def sample(*settings, **environ):
    return glowcfg.Application(Sample, name="sample").compose(settings, environ=environ)


def glow(*settings, **environ):
    return glowcfg.compose(settings, environ=environ)


def refusal(call, *arguments, **keywords):
    with pytest.raises(glowcfg.SettingsError) as caught:
        call(*arguments, **keywords)
    return str(caught.value)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return str(path)


def values_of(config, name):
    return [entry.value for entry in config.history(name)]


def python(*arguments, status=0, **environ):
    """Runs a new Python, for what concerns a whole process."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environ, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fresh_process(monkeypatch):
    """Gives the test process-wide flags of its own."""
    from glowcfg.live import process
    from glowcfg.live.flags import LiveFlags
    from glowcfg.live.updates.subscriptions import SUBSCRIPTIONS

    for flags in (process.library_flags(glowcfg.GlowConfig), process.PROGRAM):
        for name, value in vars(LiveFlags(flags.identity)).items():
            monkeypatch.setattr(flags, name, value)
    monkeypatch.setattr(process, "LIBRARIES", {})
    yield
    SUBSCRIPTIONS.clear()
