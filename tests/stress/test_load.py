"""Many threads, networks that come and go, and ever new shapes, on one host."""

import ctypes
import faulthandler
import gc
import os
import random
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import glowcfg
from glowcfg.errors import HostError, InputError, QueueFullError
from tests.effects.table import model
from tests.effort import IS_LONG
from tests.engine.runtime.support import config, devices
from tests.engine.runtime.test_varying_shapes import decoder, encoder, sentences, step

THREADS = 16
REQUESTS, SHAPES = (100_000, 1000) if IS_LONG else (1600, 50)
PATIENCE = 900
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def scaling(factor, layers=1):
    """y = factor * x, exactly. Each of an odd number of layers has 16 KiB of weights."""
    body = " ".join(f"m{i} = MatMul (t{i}, w{i})  t{i + 1} = Abs (m{i})" for i in range(layers))
    scales = [2.0 ** (layer - (layers - 1) // 2) for layer in range(layers)]  # equal weights would be merged
    scales[0] *= factor
    weights = {f"w{i}": np.eye(64, dtype=np.float32) * scale for i, scale in enumerate(scales)}
    return model(f"g (float[N, 64] t0) => (float[N, 64] y) {{ {body}  y = Identity (t{layers}) }}", **weights)


def footprint():
    """Resident MiB, Python's objects, and open files."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    files = len(list(Path("/proc/self/fd").iterdir()))
    return np.array([pages * os.sysconf("SC_PAGESIZE") / 2**20, len(gc.get_objects()), files])


def assert_flat(before, after):
    print(f"MiB, objects and files: {before.round(1).tolist()} -> {after.round(1).tolist()}")
    assert (after - before <= [16, 3000, 0]).all()


@pytest.fixture(autouse=True)
def eager_switching():
    """Threads take turns far more often than usual, and a hang ends the run with their stacks."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    faulthandler.dump_traceback_later(PATIENCE, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
    sys.setswitchinterval(usual)


class Traffic:
    def __init__(self, host):
        self.host, self.tickets, self.guests = host, count(1), count(10)
        self.factors = {"whole": 2, "split": 3, "other": 5}
        self.guest = ("none yet", 0)
        self.is_over = threading.Event()
        for name, factor in self.factors.items():
            host.add(name, scaling(factor, layers=9 if name == "split" else 1))

    def send(self, requests):
        """Gives the count of each outcome."""
        self.is_over.clear()
        with ThreadPoolExecutor(THREADS + 1) as pool:
            churn = pool.submit(self.churn)
            try:
                outcomes = sum(pool.map(self.client, [requests // THREADS] * THREADS), Counter())
            finally:
                self.is_over.set()
            return outcomes + Counter(networks=churn.result())

    def client(self, requests):
        choose = random.Random(next(self.tickets))
        return Counter(self.request(choose) for _ in range(requests))

    def request(self, choose):
        name, factor = choose.choice([*self.factors.items(), self.guest])
        x, roll = np.full((choose.choice([1, 2]), 64), next(self.tickets), np.float32), choose.random()
        try:
            if roll < 0.5:
                outputs = self.host.run(name, {"t0": x[:, 1:] if roll < 0.01 else x}, priority=roll)
            else:
                future = self.host.submit(name, {"t0": x}, priority=1 - roll)
                if roll > 0.95 and future.cancel():
                    return "cancelled"
                outputs = future.result()
        except QueueFullError:
            return "queue full"
        except InputError:
            assert roll < 0.01
            return "malformed"
        except HostError as error:
            assert name not in self.factors and ("no network" in str(error) or "removed" in str(error)), error
            return "gone"
        assert np.array_equal(outputs["y"], factor * x)
        return "answered"

    def churn(self):
        added = 0
        while not self.is_over.is_set():
            number, added = next(self.guests), added + 1
            name, factor = f"guest{number}", 6 + number % 50
            self.host.add(name, scaling(factor))
            self.guest = name, factor
            self.is_over.wait(0.05)
            while name in self.host.networks:
                try:
                    self.host.remove(name)
                except HostError:  # it has requests
                    self.is_over.wait(0.001)
        return added


def test_each_request_gets_its_own_answer_and_memory_stays_flat():
    threads = threading.active_count()
    flags = {"max_active_requests": 6, "max_queue_size": 9}
    with glowcfg.Host(config(devices(8, 128), generic=flags)) as host:
        traffic = Traffic(host)
        outcomes = traffic.send(REQUESTS // 5)
        before = footprint()
        outcomes += traffic.send(REQUESTS)
        assert_flat(before, footprint())
        print(dict(outcomes))
        assert len(host.networks["split"].report["partitions"]) > 1
        assert host.statistics()["succeeded"] == outcomes["answered"] > REQUESTS / 4
    assert [device["used"] for device in host.statistics()["devices"]] == [0] * 8
    assert threading.active_count() <= threads


@pytest.mark.parametrize("backend", ["CPU", "Interpreter", "NNPI"][: None if IS_LONG else 1])
def test_memory_stays_flat_across_shapes(backend):
    flags = {"runtime.max_plans": 8, "onnxifi.backend_name": backend}
    network = glowcfg.compile(scaling(2, layers=3), config(flags))

    def ask(rows):
        x = np.full((rows, 64), rows, np.float32)
        assert np.array_equal(network.run({"t0": x})["y"], 2 * x)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(ask, range(SHAPES + 32, SHAPES, -1)))
        before = footprint()
        list(pool.map(ask, range(SHAPES, 0, -1)))
        assert_flat(before, footprint())


@pytest.mark.parametrize(("source", "inputs"), [(encoder, sentences), (decoder, step)])
def test_memory_stays_flat_across_shapes_that_share_a_plan(source, inputs):
    """The largest shapes go first, as the memory for a run is kept for the next."""
    network = glowcfg.compile(source(), config())
    shapes = [(2 + number // 39, 2 + number % 39) for number in range(10 * SHAPES + 100)][::-1]
    for shape in shapes[:100]:
        network.run(inputs(*shape))
    before = footprint()
    for shape in shapes[100:]:
        network.run(inputs(*shape))
    assert_flat(before, footprint())
    assert network.report["compiles"] == 1
