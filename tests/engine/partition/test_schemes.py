"""Memory-bound, load-balanced and heterogeneous partitioning, the DAG optimizer, and what does not fit."""

import random
import re

import numpy as np
import pytest

import glowcfg
from glowcfg.engine import ir
from glowcfg.engine.backends import Performance
from glowcfg.engine.partition import cost
from tests.effects.table import mlp, model, normal
from tests.engine.runtime.support import (
    assert_same_as_on_one_device,
    branches,
    chain,
    config,
    device_file,
    devices,
    given,
    on_devices,
)


def split(source, *settings, **groups):
    network = glowcfg.compile(source, config(*settings, **groups))
    assert_same_as_on_one_device(network, source)
    report = network.report
    for device in report["devices"]:
        held = sum(each["bytes"] for each in report["partitions"] if device["id"] in each["devices"])
        assert held == device["used"] <= device["memory"]
    return report


def refusal(source, *settings):
    with pytest.raises(glowcfg.ModelError) as caught:
        glowcfg.compile(source, config(*settings))
    return str(caught.value)


def test_a_model_that_fits_stays_whole_and_is_counted_in_logical_bytes():
    [only] = split(chain(3, 5), devices(4, 1))["partitions"]
    assert (only["name"], only["devices"], only["bytes"]) == ("chain", [0], (3 + 3 * 5 + 5) * 4)


def test_a_weight_that_is_too_large_is_refused_with_the_setting_that_makes_it_fit():
    message = refusal(chain(128, 64), devices(1, 16))
    assert message == (
        "node 'm0' (MatMul) needs 33,536 bytes (32,768 of them for its weights), "
        "but device 0 (CPU) has 16,384. runtime.cpu_memory=33 (KiB) would make the model fit."
    )


@pytest.mark.parametrize("host", [(1, 16), (1, 40), (2, 30), (3, 8)])
def test_each_setting_that_is_offered_is_the_least_that_works(host):
    source = chain(64, 64, 96, 64, 64)
    offers = re.findall(r"(\w+\.\w+)=(\d+)", refusal(source, devices(*host)))
    assert offers
    for key, value in offers:
        split(source, devices(*host), {key: value})
        refusal(source, devices(*host), {key: int(value) - 1})


def test_a_result_that_no_device_holds_is_refused():
    text = (
        "m (float[200, 1] a, float[1, 200] b) => (float[1, 1] y) { big = MatMul (a, b)  y = ReduceMax (big) }"
    )
    assert "node 'big' (MatMul) needs 160,000 bytes for its result" in refusal(model(text), devices(2, 16))
    huge = model("m (float[1000000, 1000000] x) => (float[1000000, 1000000] y) { y = Neg (x) }")
    assert "needs 4,000,000,000,000 bytes" in refusal(huge)


def test_weights_are_counted_as_precision_leaves_them():
    network = glowcfg.compile(chain(128, 64), config(devices(1, 20), fp16={"convert_to_fp16": True}))
    assert network.report["partitions"][0]["weight_bytes"] == 128 * 64 * 2


def test_pieces_that_are_not_adjacent_share_a_device_and_the_report_says_why():
    report = split(chain(32, 64, 128, 16), devices(2, 34))  # 8, 32 and 8 KiB
    first, second, third = on_devices(report)
    assert first == third != second and report["scheme"] == "memory-bound"
    assert report["notes"] == ["Load balancing found no fit, so the memory-bound scheme was used."]


def test_packing_goes_back_on_a_greedy_choice():
    # In thousands of bytes: 5 + 3 + 2 and 4 + 4 + 2 fill two devices, which largest-first alone misses.
    sizes = [4, 5, 4, 3, 2, 2]
    body = " ".join(f"t{i} = Gather (w{i}, t{i - 1})" for i in range(len(sizes))).replace("t-1", "x")
    weights = {f"w{i}": (np.arange(size * 125) + i) % 200 for i, size in enumerate(sizes)}
    report = split(model(f"m (int64[1] x) => (int64[1] t5) {{ {body} }}", **weights), devices(2, 10))
    assert [each["used"] // 1000 for each in report["devices"]] == [10, 10]


def test_an_uneven_host_is_filled_by_each_devices_own_memory():
    host = device_file(("CPU", {"memory": 20}), ("CPU", {"memory": 1}), ("CPU", {"memory": 36}))
    assert on_devices(split(mlp(), host)) == [[2], [0]]


def test_what_depends_only_on_weights_is_never_sent_between_devices():
    text = """m (float[1, 64] x) => (float[1, 64] y) {
        a = Gemm <transB = 1> (x, wa, bias)  t = Tanh (a)  y = Gemm <transB = 1> (t, wb, bias)
    }"""
    source = model(text, wa=normal(64, 64), wb=normal(64, 64, seed=1), bias=normal(64))
    report = split(source, devices(2, 20), pipeline={"optimize": False})
    assert report["copies"]["device_to_host"] == {"count": 1, "bytes": 256}


def test_each_node_goes_to_the_first_device_that_runs_it():
    report = split(
        mlp(),
        device_file(("NNPI", {"nonSupportedNodes": "Tanh"}), ("Habana", {"supportedNodes": "Add"}), "CPU"),
    )
    assert report["scheme"] == "heterogeneous" and on_devices(report) == [[0], [2], [0], [2], [0]]
    assert all(("Tanh" in each["nodes"]) == (each["backend"] == "CPU") for each in report["partitions"])


def test_a_node_that_a_backend_lacks_goes_to_another():
    text = "m (float[4, 4] x) => (float[4, 4] y) { a = MatMul (x, x)  b = Atan (a)  y = Add (a, b) }"
    assert [each["backend"] for each in split(model(text), device_file("Habana", "CPU"))["partitions"]] == [
        "Habana",
        "CPU",
        "Habana",
    ]


def test_a_node_that_is_ruled_out_is_not_fused_into_another():
    report = split("example:cnn", device_file(("CPU", {"nonSupportedNodes": "Relu"}), "Interpreter"))
    assert sum(each["nodes"].get("Relu", 0) for each in report["partitions"] if each["devices"] == [1]) == 3


def test_a_node_that_no_device_runs_is_refused_with_each_ones_reason():
    message = refusal(
        mlp(), device_file(("CPU", {"nonSupportedNodes": "Tanh"}), ("NNPI", {"supportedNodes": "MatMul"}))
    )
    assert message.startswith("no device can run node 'ra' (Tanh)") and message.count("rules out Tanh") == 2


def optimizer(placement="None", parallelization="None", chunks=1):
    flags = {"placement_tagging_algorithm": placement, "parallelization_tagging_algorithm": parallelization}
    return {
        f"dag_optimizer.{key}": value
        for key, value in (flags | {"enabled": True, "num_parallel_chunks": chunks}).items()
    }


def test_pipeline_placement_uses_every_device_evenly():
    report = split(chain(*[64] * 7), devices(3, 0), optimizer("Pipeline"))
    assert [each["nodes"]["MatMul"] for each in report["partitions"]] == [2, 2, 2]


def test_a_model_parallel_split_spreads_a_weight_that_no_device_holds():
    report = split(chain(128, 256), devices(4, 40), optimizer("EvenMemory", "Auto", 4))
    assert [each["used"] // 32768 for each in report["devices"]] == [1, 1, 1, 1]


def test_a_placement_that_cannot_be_used_gives_way_and_says_so():
    report = split(branches(), device_file("CPU", "Interpreter"), optimizer("Pipeline"))
    assert report["notes"] == [
        "Pipeline placement needs devices that are alike, so the heterogeneous scheme was used."
    ]


def test_an_unknown_algorithm_is_refused():
    with pytest.raises(glowcfg.SettingsError, match="Did you mean Pipeline"):
        glowcfg.compile(mlp(), config(optimizer("pipelined")))


def test_the_cost_model_counts_products_and_rows():
    slow_compute = Performance(operations=1, dram_bandwidth=1e9, sram_bandwidth=1e9)
    dense = ir.FullyConnected(given("x", "f", 2, 3), given("w", "f", 3, 5), given("b", "f", 5))
    image, kernel = given("x", "f", 1, 4, 4, 6), given("w", "f", 8, 3, 3, 3)
    convolution = ir.Convolution(image, kernel, given("b", "f", 8), ir.Window.of((3, 3)), group=2)
    assert cost.node_seconds(dense, slow_compute) == 2 * 2 * 3 * 5
    assert cost.node_seconds(convolution, slow_compute) == 2 * (2 * 2 * 8) * (3 * 3 * 3)
    bags = ir.SparseLengthsSum(given("t", "f", 10**6, 16), given("i", "int32", 7), given("n", "int32", 2))
    assert cost.node_seconds(bags, Performance(dram_bandwidth=1)) == 7 * 16 * 4


def random_model(choose):
    """Products, sums and activations of any earlier values, with several outputs and shared weights."""
    values, lines = ["x"], []
    for number in range(choose.randint(4, 16)):
        a, b, weight = choose.choice(values[-3:]), choose.choice(values), f"w{choose.randrange(6)}"
        operation = choose.choice(
            [f"MatMul ({a}, {weight})"] * 3 + [f"Add ({a}, {b})", f"Tanh ({a})", f"Mul ({b}, bias)"]
        )
        lines.append(f"v{number} = {operation}")
        values.append(f"v{number}")
    outputs = ", ".join(
        f"float[4, 32] {name}" for name in dict.fromkeys([values[-1], *choose.sample(values[1:], 2)])
    )
    weights = {f"w{number}": normal(32, 32, seed=number) / 6 for number in range(6)}
    return model(f"m (float[4, 32] x) => ({outputs}) {{ {' '.join(lines)} }}", bias=normal(32), **weights)


@pytest.mark.parametrize("seed", range(60))
def test_any_plan_keeps_to_memory_and_gives_the_same_outputs(seed):
    choose = random.Random(seed)
    source = random_model(choose)
    kinds = choose.choice([["CPU"], ["CPU"], ["NNPI"], ["CPU", "Interpreter", "Habana"]])
    host = device_file(*((choose.choice(kinds), {"memory": choose.randint(12, 24)}) for _ in range(6)))
    switches = (
        "generic.saturate_host",
        "generic.enable_load_balanced_partitioning",
        "pipeline.optimize",
        "runtime.enable_p2p",
        "runtime.enable_drt",
        "generic.delay_and_record_constant_modification",
    )
    algorithms = (
        choose.choice(["None", "Pipeline", "EvenMemory", "EarliestFinish"]),
        choose.choice(["None", "None", "Data", "Model"]),
    )
    split(source, host, {key: choose.random() < 0.5 for key in switches}, optimizer(*algorithms, 2))
