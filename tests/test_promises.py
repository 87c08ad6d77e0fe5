"""What a release offered, and what users stored with it, keeps working."""

import inspect
import json
import re
from pathlib import Path

import pytest

import glowcfg
import glowcfg.backend
from glowcfg.engine.commands.main import main

STORED = Path(__file__).parent / "stored"
CONSTRUCTED = ("Application", "Config", "Host", "Partial")  # the classes that users call themselves


def parameters(name, function):
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name == "self":
            continue
        place = position if each.kind is each.POSITIONAL_OR_KEYWORD else each.kind.name.lower()
        yield f"{name}({each.name}: {place}, {'required' if each.default is each.empty else 'optional'})"


def python_surface():
    backend = ("prepare", "run_model", "run_node", "is_compatible", "supports_device")
    offered = {name: getattr(glowcfg, name) for name in glowcfg.__all__}
    offered |= {f"backend.{name}": getattr(glowcfg.backend, name) for name in backend}
    for name, value in list(offered.items()):
        if inspect.isclass(value) and not issubclass(value, BaseException):
            members = [each for each in vars(value) if not each.startswith("_")]
            members += ["__init__"] * (name in CONSTRUCTED)
            offered |= {f"{name}.{each}": getattr(value, each) for each in members}
    for name, value in offered.items():
        yield name
        if inspect.isroutine(value) and callable(value):
            yield from parameters(name, value)


def printed(capsys, *arguments):
    main(list(arguments))
    return capsys.readouterr().out


def command_surface(capsys):
    commands = printed(capsys, "--help").partition("Commands:")[2].partition("\n\n")[0]
    for command in re.findall(r"(?m)^  (\S+)", commands):
        options = re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", printed(capsys, command, "--help"))
        yield from (f"glowcfg {command} {option}".strip() for option in ["", *options])
    for flag in json.loads(printed(capsys, "flags", "--format", "json")):
        yield f"{flag['key']} --{flag['gflag']} {flag['type']}"
    options = Path(glowcfg.conf.__path__[0]).glob("*/*.yaml")
    yield from (f"{path.parent.name}={path.stem}" for path in options)


def test_the_public_surface_is_the_pinned_one(capsys):
    """Add what you mean to offer for good to the list. Never take a line out of it."""
    pinned = set((STORED / "surface.txt").read_text("utf-8").splitlines())
    assert {*python_surface(), *command_surface(capsys)} == pinned


def test_the_docs_list_every_public_name():
    page = (Path(__file__).parents[1] / "docs/interface.md").read_text("utf-8")
    assert [name for name in glowcfg.__all__ if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    "settings",
    [
        ["--config-dir", str(STORED), "preset=halves"],
        ["--config", str(STORED / "halves.yaml")],
        ["--flagfile", str(STORED / "halves.flags")],
    ],
)
def test_stored_settings_open(settings):
    assert glowcfg.compose(settings).changed() == {
        "generic.num_devices": 2,
        "fp16.convert_to_fp16": True,
        "fp16.clip_to_fp16": True,
        "runtime.cpu_memory": 2**20,
    }


def test_a_stored_pipeline_opens(capsys):
    pipelines = printed(capsys, "passes", "--format", "yaml", f"pipeline.file={STORED / 'pipeline.yaml'}")
    assert pipelines == (STORED / "pipeline.yaml").read_text("utf-8")
