import threading
from pathlib import Path
from unittest.mock import patch

import numpy as np

from glowcfg.engine.backends.cpu import CpuBackend
from tests.effects.table import Case, assert_same_outputs, model, row
from tests.engine.runtime.support import (
    INTERPRETER,
    PATIENCE,
    bags_by_lengths,
    device_file,
    devices,
    negation,
    on_devices,
    recommender,
)

SPLIT = Case(given=devices(2, 40))


def two_of(backend):
    return Case(given={"onnxifi.backend_name": backend, "generic.num_devices": 2})


def copies(trial):
    return {way: each["count"] for way, each in trial.report["copies"].items() if each["count"]}


@row("runtime.cpu_memory", 40, two_of("CPU"), idle=Case(given=INTERPRETER))
@row("runtime.interpreter_memory", 40, two_of("Interpreter"), idle=Case())
@row("runtime.nnpi_memory", 40, two_of("NNPI"), idle=Case())
@row("runtime.habana_memory", 40, two_of("Habana"), idle=Case())
def forces_a_split(off, on):
    assert (on_devices(off.report), on_devices(on.report)) == ([[0]], [[0], [1]])
    assert all(each["bytes"] <= 40 * 1024 for each in on.partitions)
    assert_same_outputs(off, on)


@row(
    "runtime.nnpi_timeout_ms", 10, Case(given=lambda: device_file(("NNPI", {"runDelayMs": 60}))), idle=Case()
)
def gives_up_on_a_slow_run(off, on):
    assert off.error is None and "did not finish 'mlp' within 10 ms" in on.error


@row(
    "runtime.available_devices",
    "2",
    Case(given={"generic.num_devices": 3}),
    idle="A list of all devices is idle.",
)
def keeps_to_the_listed_device(off, on):
    assert (on_devices(off.report), on_devices(on.report)) == ([[0]], [[2]])


@row("runtime.enable_p2p", True, SPLIT, idle=Case())
def bypasses_the_host(off, on):
    assert (copies(off), copies(on)) == ({"host_to_device": 1, "device_to_host": 1}, {"peer_to_peer": 1})
    assert_same_outputs(off, on, 0)


@row("runtime.enable_drt", True, Case(recommender, {"sparsenn.enabled": True}), idle=SPLIT)
def leaves_tensors_on_their_device(off, on):
    assert (copies(off), copies(on)) == ({"host_to_device": 4, "device_to_host": 4}, {})
    assert_same_outputs(off, on, 0)


@row(
    "runtime.device_init_timeout_ms",
    5,
    Case(given=lambda: device_file(("CPU", {"startDelayMs": 100}))),
    idle=Case(),
)
def gives_up_on_a_slow_start(off, on):
    assert off.error is None and "device 0 (CPU 'card0') did not start within 5 ms" in on.error


@row(
    "runtime.big_table_threshold_bytes",
    0,
    Case(
        lambda: recommender((300, 100, 100, 100)),
        devices(2, 0) | {"sparsenn.enabled": True, "sparsenn.num_cards": 2},
    ),
    idle=Case(recommender),
)
def places_tables_by_size(off, on):
    tables = [[each["nodes"]["SparseLengthsSum"] for each in trial.partitions[:2]] for trial in (off, on)]
    assert tables == [[2, 2], [1, 3]]
    assert_same_outputs(off, on, 0)


def lengths_that_fall_short():
    return {"indices": np.arange(8, dtype=np.int32), "lengths": np.int32([2, 2, 2])}


@row(
    "runtime.sanitize_inputs_percent", 100, Case(bags_by_lengths, inputs=lengths_that_fall_short), idle=Case()
)
def refuses_what_the_kernels_would_take(off, on):
    assert off.error is None and "the lengths add up to 6, for 8 indices" in on.error


@row("runtime.num_compilation_threads", 2, SPLIT, idle=Case())
def compiles_partitions_together(off, on):
    both, compile = threading.Barrier(2, timeout=PATIENCE), CpuBackend.compile

    def compile_in_company(*arguments):
        both.wait()
        return compile(*arguments)

    with patch.object(CpuBackend, "compile", compile_in_company):
        assert len(on.partitions) == 2
    assert_same_outputs(off, on, 0)


def uneven_host():
    return device_file(("CPU", {"memory": 20}), ("Interpreter", {"memory": 40}))["runtime.device_file"]


@row("runtime.device_file", uneven_host, idle="It always gives the host its devices.")
def describes_the_host(off, on):
    assert {each["backend"] for each in on.partitions} == {"CPU", "Interpreter"}
    assert_same_outputs(off, on)


def two_partitions():
    Path("parts.yaml").write_text("partitions: [{name: front, nodes: [a, ra], devices: [1]}, {name: back}]")
    return "parts.yaml"


@row("runtime.partition_file", two_partitions, two_of("CPU"), idle="It always gives the partitions.")
def cuts_where_the_user_says(off, on):
    assert [(each["name"], each["devices"]) for each in on.partitions] == [("front", [1]), ("back", [0])]
    assert_same_outputs(off, on, 0)


@row("runtime.max_plans", 1, Case(negation, inputs={"x": np.ones(10, np.float32)}), idle=Case())
def frees_what_the_older_shape_took(off, on):
    for trial in (off, on):
        trial.network.run({"x": np.ones(100, np.float32)})
    assert [trial.report["devices"][0]["used"] for trial in (off, on)] == [8 * 100, 8 * 10]


def counter():
    return model("""counter (int64 n) => (int64[N] y) {
        y = Loop (n, "") <body = trip (int64 i, bool go) => (bool on, int64 at) {
            on = Identity (go)  at = Neg (i)
        }>
    }""")


@row("runtime.max_loop_trips", 9, Case(counter, inputs={"n": 10}), idle=Case())
def stops_a_longer_loop(off, on):
    assert len(off.output) == 10 and "more than 9 trips" in on.error


def noise():
    return model("noise (float[4, 64] x) => (float[4, 64] y) { y = RandomNormalLike (x) }")


@row("runtime.seed", 7, Case(noise), idle=Case())
def draws_other_numbers(off, on):
    assert (off.output != on.output).all()
