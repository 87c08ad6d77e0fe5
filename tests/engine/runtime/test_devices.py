"""The device file, and the commands that show devices."""

from pathlib import Path

import pytest

import glowcfg
from glowcfg.engine.memory import usable_memory
from glowcfg.engine.runtime.hosting.device_file import read_device_file
from tests.cli.support import run
from tests.engine.runtime.support import SAMPLES, config, device_file

__all__ = ["run"]

SAMPLE = f"runtime.device_file={SAMPLES / 'devices.yaml'}"


def read(text):
    Path("d.yaml").write_bytes(text.encode())
    return read_device_file(Path("d.yaml"))


def test_devices_shows_each_slot(run):
    shown = run(
        "devices", SAMPLE, "generic.scan_devices=true", "runtime.available_devices=1", "--format", "json"
    ).json
    assert [(each["id"], each["name"], each["backend"], each["state"], each["memory"]) for each in shown] == [
        (0, "card", "NNPI", "unavailable", 16 * 2**20),
        (1, "spare", "Habana", "absent", 0),
        (2, "fallback", "CPU", "ready", usable_memory()),
    ]
    drawn = run("devices", SAMPLE, "generic.scan_devices=true").out
    assert "16 MiB" in drawn and "absent" in drawn
    assert run("devices", SAMPLE).status == 2


def test_compile_draws_each_device_with_its_partitions(run):
    drawn = run(
        "compile", "example:dlrm", "preset=sparsenn", "sparsenn.num_cards=2", "runtime.cpu_memory=1MiB"
    ).out
    lines = [line.split() for line in drawn[drawn.index("Device and partitions") :].splitlines()[2:10]]
    assert [line[0] for line in lines] == [
        "0",
        "SLSPartition_0",
        "NonSLSPartition_",
        "1",
        "SLSPartition_1",
        "NonSLSPartition_",
        "2",
        "3",
    ]
    assert lines[0][4:7] == ["KiB", "1", "MiB"] and float(lines[0][-1]) > 0 and lines[-1][-1] == "idle"


@pytest.mark.parametrize(
    "choice",
    [
        f"{path.parent.name}={path.stem}"
        for group in ("preset", "generic", "debug", "sparsenn", "dag_optimizer", "onnxifi", "runtime")
        for path in sorted((Path(glowcfg.conf.__path__[0]) / group).glob("*.yaml"))
    ],
)
def test_each_option_and_preset_works_as_it_stands(run, choice):
    command = "compile" if choice == "preset=ahead_of_time" else "run"
    assert run(command, "example:dlrm", choice, "--format", "json").json["inert_flags"] == []


def test_the_ways_of_writing_a_device_agree():
    [glows] = read(
        '- name: a\n  backendName: CPU\n  parameters: |\n    "supportedNodes": "Add,Tanh"\n    "memory":"4"\n'
    )
    loose = "\ufeff- Name: a\r\n  backendname: cpu\r\n  parameters: |\r\n\r\n"
    loose += '    "supportednodes" : "add, Tanh",\r\n    # note\r\n    "memory": "4KiB"'
    mapping = "- {name: a, backendName: CPU, parameters: {supportedNodes: [Add, Tanh], memory: 4}}"
    for [other] in map(read, (loose, mapping)):
        assert (other.name, other.backend, other.lists, other.memory) == ("a", "CPU", glows.lists, 4096)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "d.yaml:1: expected a list of devices"),
        ("name: a\nbackendName: CPU", "d.yaml:1: expected a list of devices"),
        ("- CPU", "d.yaml:1: .*expected a mapping with the keys backendName"),
        ("- name: a", "d.yaml:1: .*backendName is required: expected one of"),
        ("- name: a\n  backendName: Havana", "d.yaml:2: .*Did you mean Habana"),
        ("- backend_name: CPU", "no key .*backend_name. Did you mean .*backendName"),
        (
            '- backendName: CPU\n  parameters: |\n    "memory": "1"\n    present: no\n',
            "d.yaml:4: .*double quotes",
        ),
        (
            '- backendName: CPU\n  parameters: |\n    "nonSupportedNodes": "Tahn"\n',
            "d.yaml:3: .*Did you mean Tanh",
        ),
        ("- {backendName: CPU, parameters: {runDelayMs: -1}}", "runDelayMs is '-1'"),
        ("- {backendName: CPU, parameters: {present: maybe}}", "true or false"),
        ('- backendName: CPU\n  parameters: |\n    "memory": "1"\n    "memory": "2"\n', "two values"),
    ],
)
def test_a_mistake_in_the_file_is_named_with_its_line(text, problem):
    with pytest.raises(glowcfg.SettingsError, match=problem):
        read(text)


def test_a_parameter_that_nothing_reads_gets_a_warning():
    with pytest.warns(glowcfg.SettingsWarning, match="Did you mean memory"):
        read("- {backendName: CPU, parameters: {memroy: 4}}")


@pytest.mark.parametrize(
    ("backend", "settings", "memory"),
    [
        ("CPU", {}, usable_memory()),
        ("NNPI", {}, 16 * 2**30),
        ("Habana", {}, 7 * 2**30),
        (("Habana", {"memory": 8}), {}, 8192),
        (("CPU", {"memory": 8}), {"runtime.cpu_memory": 4}, 4096),
        ("Habana", {"runtime.habana_memory": 0}, 0),
        ("NNPI", {"runtime.nnpi_memory": 0}, 16 * 2**30),
        ("NNPI", {"runtime.nnpi_memory": 0, "generic.backend_specific_opts": "NNPI_DeviceMemory=2"}, 2048),
    ],
)
def test_a_changed_flag_outranks_the_file_which_outranks_the_default(backend, settings, memory):
    assert glowcfg.Host(config(device_file(backend), settings)).statistics()["devices"][0]["memory"] == memory


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"generic.num_devices": 2**30}, "the limit is 1,024"),
        ({"runtime.available_devices": "0,1"}, "names position 1, but the host has 1 device"),
        ({"runtime.device_file": "missing.yaml"}, "missing.yaml"),
    ],
)
def test_a_host_that_cannot_be_made_is_refused(settings, problem):
    with pytest.raises(glowcfg.SettingsError, match=problem):
        glowcfg.Host(config(settings))
