from pathlib import Path

import pytest

import glowcfg
from tests.effects.table import mlp
from tests.engine.runtime.support import (
    SAMPLES,
    assert_same_as_on_one_device,
    config,
    device_file,
    devices,
    on_devices,
)


def compiled(partitions, *settings):
    Path("p.yaml").write_text(partitions if "partitions" in partitions else f"partitions: [{partitions}]")
    return glowcfg.compile(mlp(), config(devices(2, 0), *settings, runtime={"partition_file": "p.yaml"}))


def test_the_sample_puts_two_partitions_on_one_device_and_one_on_two():
    network = compiled((SAMPLES / "partitions.yaml").read_text(), devices(3, 0))
    shown = [(each["name"], each["devices"], each["cores"]) for each in network.report["partitions"]]
    assert shown == [("first", [0], 0), ("middle", [1, 2], 4), ("last", [0], 0)]
    assert_same_as_on_one_device(network, mlp())


def test_partitions_may_be_listed_in_any_order_and_get_devices_that_run_them():
    host = device_file(("NNPI", {"nonSupportedNodes": "Tanh"}), "Interpreter")
    network = compiled("{name: back, nodes: y}, {name: front}", host)
    assert [each["name"] for each in network.report["partitions"]] == ["front", "back"]
    assert on_devices(network.report) == [[1], [0]]
    assert_same_as_on_one_device(network, mlp())


@pytest.mark.parametrize(
    ("partitions", "problem"),
    [
        ("version: 2\npartitions: [{name: p}]", "p.yaml:1: .*expected 1, the only version"),
        ("partitions: 3", "expected a mapping with the keys name"),
        ("{nodes: [a]}", "name is required"),
        ("{name: p, node: [a]}", "no key .*node. Did you mean .*nodes"),
        ("{name: p, nodes: [a]}, {name: p}", "two partitions are named p"),
        ("{name: p}, {name: q}", "only one partition can go without"),
        ("{name: p, nodes: [a]}, {name: q, nodes: [a]}", "the node a is in two partitions"),
        ("{name: p, devices: [-1]}", "expected an integer from 0"),
        ("{name: p, devices: [2]}", "asks for device 2, but the host offers 0, 1"),
        (
            "partitions:\n- name: p\n  nodes:\n  - raa\n- name: q",
            "p.yaml:4: the model has no node raa.*Did you mean ra",
        ),
        ("{name: p, nodes: [a]}", "no partition has node 'ra'"),
        ("{name: p, nodes: [a, y]}, {name: q}", "wait for each other: . -> . -> ."),
    ],
)
def test_a_mistake_is_named(partitions, problem):
    with pytest.raises(glowcfg.Error, match=problem):
        compiled(partitions)


def test_the_users_plan_is_never_replaced_by_one_that_fits():
    with pytest.raises(glowcfg.ModelError, match=r"partition p needs 51,200 bytes.*runtime\.cpu_memory=50 "):
        compiled("{name: p, devices: 1}", devices(2, 40))
    with pytest.raises(
        glowcfg.ModelError, match=r"in the partition p, device 0 \(CPU\) cannot run node 'ra'"
    ):
        compiled("{name: p, devices: 0}", device_file(("CPU", {"nonSupportedNodes": "Tanh"}), "CPU"))
