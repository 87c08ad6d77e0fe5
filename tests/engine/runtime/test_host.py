"""Adding, running and removing networks, and the queue that they share."""

import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import onnx
import pytest

import glowcfg
from glowcfg.engine.runtime import Machine
from glowcfg.host import usable_cores
from tests.effects.table import mlp, model, normal
from tests.engine.runtime.support import (
    INTERPRETER,
    PATIENCE,
    TABLE,
    bags_by_lengths,
    branches,
    chain,
    config,
    device_file,
    devices,
    gated,
    negation,
    number,
)

ONE_AT_A_TIME = INTERPRETER | {"generic.max_active_requests": 1}
MLP_BYTES = 3 * 64 * 64 * 4 + 2 * 4 * 64 * 4


def used(host):
    return [each["used"] for each in host.statistics()["devices"]]


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_networks_share_the_host_and_are_counted_by_themselves():
    with glowcfg.Host(config()) as host:
        host.add("minus", negation())
        inputs = host.add("mlp", mlp()).seeded_inputs()
        assert host.run("minus", number(2))["y"] == -2
        assert host.submit("minus", number(3)).result()["y"] == -3
        assert host.run("mlp", inputs)["y"].shape == (4, 64)
        with pytest.raises(glowcfg.InputError):
            host.run("mlp", {})
        host.remove("minus")
        counts = host.statistics()
    assert (counts["processed"], counts["succeeded"], counts["failed"], counts["active"]) == (4, 3, 1, 0)
    assert list(counts["networks"]) == ["mlp"] and counts["networks"]["mlp"]["processed"] == 2
    assert counts["seconds"] > 0 and counts["devices"][0]["runs"] == 3


def test_memory_is_taken_by_adding_and_given_back_by_removing():
    host = glowcfg.Host(config(devices(2, 60)))
    host.add("a", mlp())
    host.add("b", mlp())
    assert used(host) == [MLP_BYTES, MLP_BYTES]
    with pytest.raises(glowcfg.ModelError, match="has 10,240 free, of 61,440"):
        host.add("c", mlp())
    assert used(host) == [MLP_BYTES, MLP_BYTES] and list(host.statistics()["networks"]) == ["a", "b"]
    host.remove("a")
    assert used(host) == [0, MLP_BYTES]
    assert host.add("c", mlp()).report["partitions"][0]["devices"] == [0]


def test_names_are_checked():
    host = glowcfg.Host(config())
    network = host.add("minus", negation())
    with pytest.raises(glowcfg.HostError, match="already has a network 'minus'"):
        host.add("minus", mlp())
    with pytest.raises(glowcfg.HostError, match=r"no network 'minos'\. Did you mean minus"):
        host.run("minos", number(1))
    assert network.run(number(1))["y"] == -1
    host.remove("minus")
    host.remove("minus")
    with pytest.raises(glowcfg.HostError, match="was removed"):
        network.run(number(1))


def test_a_network_has_its_own_settings_but_not_its_own_host():
    host = glowcfg.Host(config())
    assert (
        "ConvertTo"
        in host.add("half", mlp(), host.config.replace({"fp16.convert_to_fp16": True})).report["nodes"]
    )
    assert "ConvertTo" not in host.add("full", mlp()).report["nodes"]
    with pytest.raises(glowcfg.SettingsError, match=r"cannot change generic\.num_devices"):
        host.add("more", mlp(), config(devices(2, 0)))


def test_the_lowest_priority_goes_first_and_then_the_earliest():
    with glowcfg.Host(config(ONE_AT_A_TIME)) as host, gated() as gate:
        host.add("a", negation()), host.add("b", negation())
        requests = [("a", 0, 9), ("a", 1, 5), ("b", 2, -1), ("b", 3, 5), ("a", 4, 0)]
        futures = [host.submit(name, number(value), priority=priority) for name, value, priority in requests]
        blocking = threading.Thread(target=host.run, args=("b", number(5)), kwargs={"priority": 2})
        blocking.start()
        until(lambda: host.statistics()["waiting"] == 5)
        gate.open()
        blocking.join()
        assert [future.result()["y"] for future in futures] == [0, -1, -2, -3, -4]
    assert gate.seen == [0, 2, 4, 5, 1, 3]


def test_a_full_queue_refuses_until_there_is_room_again():
    host = glowcfg.Host(config(ONE_AT_A_TIME, generic={"max_queue_size": 1}))
    host.add("a", negation())
    with gated():
        first, second = host.submit("a", number(1)), host.submit("a", number(2))
        for send in (host.submit, host.run):
            with pytest.raises(glowcfg.QueueFullError):
                send("a", number(3))
        with pytest.raises(glowcfg.HostError, match="still has 2 request"):
            host.remove("a")
        assert second.cancel() and not wait([second], 0).not_done
        third = host.submit("a", number(3))
    assert (first.result()["y"], third.result()["y"]) == (-1, -3)
    assert (host.statistics()["refused"], host.statistics()["processed"]) == (2, 2)


def test_one_networks_limit_does_not_hold_up_another():
    settings = config(INTERPRETER, generic={"max_active_requests_per_instance": 1, "num_devices": 2})
    with glowcfg.Host(settings) as host, gated() as gate:
        host.add("a", negation(), dims={"N": 1}), host.add("b", negation(), dims={"N": 1})
        for name in "aab":
            host.submit(name, number(1))
        assert gate.holds(2) and host.statistics()["waiting"] == 1


def test_each_copy_of_a_network_adds_to_its_limit():
    flags = {"max_active_requests_per_instance": 1, "num_devices": 3, "saturate_host": True}
    with glowcfg.Host(config(INTERPRETER, generic=flags)) as host, gated() as gate:
        host.add("a", negation())
        for value in range(4):
            host.submit("a", number(value))
        assert gate.holds(3) and host.statistics()["waiting"] == 1


def test_submitted_inputs_may_be_changed_afterwards():
    network, inputs = glowcfg.compile(negation(), config(ONE_AT_A_TIME)), number(1)
    with gated():
        futures = [network.submit(inputs), network.submit(inputs)]
        inputs["x"][0] = 7
    assert [future.result()["y"] for future in futures] == [-1, -1]


@pytest.mark.parametrize("priority", ["high", None, float("nan")])
def test_a_priority_must_be_a_number(priority):
    with pytest.raises(glowcfg.InputError, match="expected a number"):
        glowcfg.compile(negation(), config()).submit(number(1), priority=priority)


def test_closing_finishes_what_was_accepted_and_ends_the_threads():
    before, host = set(threading.enumerate()), glowcfg.Host(config(ONE_AT_A_TIME))
    network = host.add("a", negation())
    with gated() as gate:
        futures = [host.submit("a", number(value)) for value in range(3)]
        closing = threading.Thread(target=host.close)
        closing.start()
        closing.join(0.05)
        assert closing.is_alive()
        gate.open()
        closing.join()
    assert [future.result(0)["y"] for future in futures] == [0, -1, -2]
    assert used(host) == [0] and set(threading.enumerate()) <= before
    for late in (
        lambda: host.run("a", number(1)),
        lambda: host.add("b", mlp()),
        lambda: network.submit(number(1)),
    ):
        with pytest.raises(glowcfg.HostError, match="closed"):
            late()
    host.close()


@pytest.mark.parametrize("settings", [{}, {"sparsenn.enabled": True}])
def test_a_failed_request_leaves_the_host_as_it_was(settings):
    host = glowcfg.Host(config(settings))
    host.add("bags", bags_by_lengths())
    before, lengths = used(host), np.int32([1, 0, 0])
    with pytest.raises(glowcfg.InputError, match="99"):
        host.submit("bags", {"indices": np.full(8, 99, np.int32), "lengths": lengths}).result()
    np.testing.assert_array_equal(
        host.run("bags", {"indices": np.ones(8, np.int32), "lengths": lengths})["y"][0], TABLE[1]
    )
    assert used(host) == before and host.statistics()["failed"] == 1


def test_a_timeout_frees_the_request_and_the_device_at_once():
    host = glowcfg.Host(config(device_file(("NNPI", {"runDelayMs": 60_000}), "NNPI")))
    for name, position in (("slow", "0"), ("quick", "1")):
        changes = {
            "runtime.available_devices": position,
            "runtime.nnpi_timeout_ms": 20 if name == "slow" else 60_000,
        }
        host.add(name, negation(), host.config.replace(changes), dims={"N": 1})
    before = used(host)
    for _ in range(2):
        with pytest.raises(glowcfg.DeviceTimeoutError, match=r"runtime\.nnpi_timeout_ms"):
            host.submit("slow", number(1)).result(PATIENCE)
    assert host.run("quick", number(1))["y"] == -1 and used(host) == before
    host.close()


def test_partitions_on_different_devices_run_at_once():
    placement = {"enabled": True, "placement_tagging_algorithm": "EarliestFinish"}
    network = glowcfg.compile(
        branches(), config(INTERPRETER, generic={"num_devices": 2}, dag_optimizer=placement)
    )
    with gated() as gate:
        future = network.submit(network.seeded_inputs())
        assert gate.holds(2)
    assert future.result()["y"].shape == (64, 256)


def test_a_device_runs_one_request_at_a_time():
    network = glowcfg.compile(negation(), config(INTERPRETER))
    with gated() as gate:
        futures = [network.submit(number(value)) for value in range(2)]
        assert gate.holds(1) and not gate.holds(2, 0.05)
    assert [future.result()["y"] for future in futures] == [0, -1]


def test_each_of_many_requests_gets_its_own_answer_while_networks_come_and_go():
    flags = {"saturate_host": True, "max_active_requests": 3}
    host = glowcfg.Host(config(devices(4, 40), generic=flags, runtime={"max_plans": 2, "enable_p2p": True}))
    host.add("minus", negation())
    split = host.add("split", chain(64, 64, 64, 64))
    batches = [split.seeded_inputs(seed=seed) for seed in range(8)]
    expected = [split.run(batch)["t3"] for batch in batches]

    def client(me):
        for turn in range(40):
            x = np.full(1 + turn % 2 + (turn == 30), me * 100 + turn, np.float32)
            future = host.submit("minus", {"x": x}, priority=turn % 2)
            np.testing.assert_array_equal(host.run("split", batches[me])["t3"], expected[me])
            np.testing.assert_array_equal(future.result(PATIENCE)["y"], -x)
            if turn % 20 == 0:
                assert host.add(f"own{me}", negation()).run(number(me))["y"] == -me
                host.remove(f"own{me}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(client, range(8)))
    counts = host.statistics()
    assert (counts["succeeded"], counts["failed"], counts["most_active"]) == (8 + 8 * 82, 0, 3)
    host.close()
    assert used(host) == [0] * 4


def test_a_blocking_run_on_an_idle_host_starts_no_thread():
    before = set(threading.enumerate())
    for settings in ({}, devices(2, 40)):
        network = glowcfg.compile(mlp(), config(settings))
        network.run(network.seeded_inputs())
        assert set(threading.enumerate()) <= before


def test_dropping_a_network_ends_its_threads():
    before = set(threading.enumerate())
    network = glowcfg.compile(mlp(), config(devices(2, 40)))
    wait([network.submit(network.seeded_inputs()) for _ in range(4)])
    assert set(threading.enumerate()) - before
    del network
    until(lambda: gc.collect() >= 0 and set(threading.enumerate()) <= before)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_that_is_forked_in_mid_request_can_run():
    network = glowcfg.compile(negation(), config(ONE_AT_A_TIME))
    with gated() as gate:
        future = network.submit(number(1))
        assert gate.holds(1)

        def child():
            gate.open()
            sys.exit(
                int(network.submit(number(2)).result(PATIENCE)["y"][0] + network.run(number(-9))["y"][0])
            )

        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(PATIENCE)
    assert process.exitcode == 7 and future.result()["y"] == -1


def test_ctrl_c_in_the_queue_gives_up_the_place():
    host = glowcfg.Host(config(ONE_AT_A_TIME))
    host.add("a", negation())

    def interrupt():
        until(lambda: host.statistics()["waiting"])
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    with gated():
        future = host.submit("a", number(1))
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            host.run("a", number(2))
        assert host.statistics()["waiting"] == 0
    assert future.result()["y"] == -1 and host.run("a", number(3))["y"] == -3


def test_ctrl_c_stops_a_run_that_is_deep_in_the_kernels(tmp_path):
    body = " ".join(f"x{i + 1} = MatMul (x{i}, x0)" for i in range(400))  # some 50 trillion operations
    (tmp_path / "long.onnx").write_bytes(
        model(f"long (float[4096, 4096] x0) => (float[4096, 4096] x400) {{ {body} }}").SerializeToString()
    )
    program = """if True:
        import glowcfg, numpy
        network = glowcfg.compile("long.onnx", glowcfg.GlowConfig({"cpu.threads": 1}))
        print(flush=True)
        network.run({"x0": numpy.zeros((4096, 4096), "f")})
    """
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=10)[1]
        finally:
            process.kill()


def test_plans_for_other_shapes_share_the_weights_and_make_way_for_each_other():
    source = model("m (float[N, 64] x) => (float[N, 128] y) { y = MatMul (x, w) }", w=normal(64, 128))
    network, row_bytes = glowcfg.compile(source, config(devices(1, 40))), (64 + 128) * 4

    def rows_held_after(rows):
        network.run({"x": np.ones((rows, 64), np.float32)})
        return (network.report["devices"][0]["used"] - 64 * 128 * 4) / row_bytes

    # There is room for ten rows. One row has a plan of its own, and the other counts as its largest run.
    assert [rows_held_after(rows) for rows in (2, 3, 4, 2, 1, 5, 10)] == [2, 3, 4, 4, 5, 6, 10]
    with pytest.raises(glowcfg.ModelError, match="would make the model fit"):
        rows_held_after(11)
    assert rows_held_after(10) == 10


def test_an_evicted_plan_and_a_removed_network_give_real_memory_back():
    source = model(
        "m (float[N, 1] x) => (float[N, 1] y) { t = Transpose (x)  p = MatMul (x, t)  y = MatMul (p, x) }"
    )
    host, large = glowcfg.Host(config(runtime={"max_plans": 1})), {"x": np.ones((2000, 1), np.float32)}
    network = host.add("m", source)
    tracemalloc.start()
    try:
        for shrink in (
            *(lambda x=x: network.run({"x": x}) for x in ([[1]], [[1], [2]])),
            lambda: host.remove("m"),
        ):
            network.run(large)
            assert tracemalloc.get_traced_memory()[0] > 16e6
            shrink()
            assert tracemalloc.get_traced_memory()[0] < 4e6
    finally:
        tracemalloc.stop()


def test_a_removed_network_keeps_no_packed_weights(tmp_path):
    source = model("m (float[N, 1500] x) => (float[N, 1500] y) { y = MatMul (x, w) }")
    weight = normal(1500, 1500)
    source.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(source, tmp_path / "m.onnx")
    host = glowcfg.Host(config())
    tracemalloc.start()
    try:
        network = host.add("m", tmp_path / "m.onnx", dims={"N": 1})
        assert 1 < tracemalloc.get_traced_memory()[0] / weight.nbytes < 1.2
        host.remove("m")
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] / weight.nbytes < 0.2
    finally:
        tracemalloc.stop()
    with pytest.raises(glowcfg.HostError, match="was removed"):
        network.seeded_inputs({"N": 1})


def test_several_devices_share_the_cores():
    def threads(**flags):
        return {each["threads"] for each in Machine(config(generic=flags)).inventory()}

    cores = usable_cores()
    assert threads() <= set(range(1, cores + 1))
    assert threads(num_devices=2 * cores) == threads(num_devices=0, saturate_host=True) == {1}
