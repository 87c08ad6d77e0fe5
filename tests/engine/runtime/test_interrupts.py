"""Ctrl-C at every point of a request, and a fork while another thread holds a lock."""

import _thread
import gc
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from bisect import bisect_left
from concurrent.futures import Future
from contextlib import suppress
from itertools import count

import numpy as np
import pytest

import glowcfg
from glowcfg.engine.runtime import program_of
from tests.effects.table import mlp
from tests.effort import IS_LONG
from tests.engine.runtime.support import (
    INTERPRETER,
    PATIENCE,
    branches,
    chain,
    config,
    devices,
    gated,
    negation,
    number,
)

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
ALONE = {"generic.max_active_requests": 1, "cpu.threads": 1}
SPREAD = {
    "generic.num_devices": 2,
    "dag_optimizer.enabled": True,
    "dag_optimizer.placement_tagging_algorithm": "EarliestFinish",
}


def interrupted(action, point, *, again=False):
    """Raises KeyboardInterrupt at the action's nth chance. False if it has fewer.

    Python runs a signal's handler as a function begins, after a call, and where a loop goes round. With
    `again`, a second one comes as the next function begins, which is in the clean-up if there is any.
    """
    chances, places, raised = count(), {}, []

    def chance():
        if not raised and next(chances) == point:
            raised.append(True)
            raise KeyboardInterrupt

    def on_call(frame, event, _):
        if event in ("call", "return", "c_return") and frame.f_code is not interrupted.__code__:
            chance()

    def on_line(frame, event, _):
        if event == "call":
            places[id(frame)] = -1
            if raised and again:
                raise KeyboardInterrupt
        elif event == "line":
            previous, places[id(frame)] = places[id(frame)], frame.f_lasti
            if frame.f_lasti < previous:
                chance()
        return on_line

    tracer = sys.gettrace()
    try:
        sys.settrace(on_line)
        sys.setprofile(on_call)
        action()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
        sys.settrace(tracer)
    return bool(raised)


def soon(action):
    """What the action gives on another thread, so that a hang is a failure."""
    future = Future()

    def attempt():
        try:
            future.set_result(action())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return future.result(PATIENCE)


def assert_usable(host, inputs, expected):
    outputs = soon(lambda: host.run("m", inputs))
    for name, array in expected.items():
        np.testing.assert_array_equal(outputs[name], array)


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize(
    ("source", "settings", "way"),
    [
        (mlp, {}, "run"),
        (mlp, {}, "submit"),
        (mlp, {"debug.dump_debug_traces": True, "debug.num_debug_traces_per_dump": 10**6}, "run"),
        (lambda: chain(64, 64, 64, 64, 64), devices(4, 20), "run"),
        (branches, SPREAD, "run"),
    ],
)
def test_an_interrupt_at_any_point_leaves_the_host_usable(source, settings, way, again):
    host = glowcfg.Host(config(ALONE, settings))
    inputs = host.add("m", source()).seeded_inputs()
    expected = host.run("m", inputs)
    for point in count():
        if not interrupted(lambda: getattr(host, way)("m", inputs), point, again=again):
            break
        assert_usable(host, inputs, expected)
    assert point > 10
    soon(host.close)


def test_an_interrupt_while_threads_are_started_leaves_the_host_usable():
    for point in count():
        host = glowcfg.Host(config(ALONE))
        host.add("m", negation(), dims={"N": 1})
        if not interrupted(lambda host=host: host.submit("m", number(1)), point):
            break
        assert host.submit("m", number(2)).result(PATIENCE)["y"] == -2
        soon(host.close)


def test_a_request_that_waits_behind_an_interrupted_one_still_runs():
    host = glowcfg.Host(config(ALONE, INTERPRETER))
    host.add("m", negation(), dims={"N": 1})
    waiting = []

    def send_another(roots, bound):
        if threading.current_thread() is caller:
            waiting.append(soon_untraced(lambda: host.submit("m", number(2))))
        return [-next(iter(bound.values()))]

    def soon_untraced(action):
        tracer, profiler = sys.gettrace(), sys.getprofile()
        sys.settrace(None)
        sys.setprofile(None)
        result = soon(action)
        sys.settrace(tracer)
        sys.setprofile(profiler)
        return result

    caller = threading.current_thread()
    with gated(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("glowcfg.engine.backends.interpreter.reference.evaluate_graph", send_another)
        for point in count():
            # A run after an interrupted one may take more steps, and the count would then pass the end.
            soon(lambda: host.run("m", number(1)))
            if not interrupted(lambda: host.run("m", number(1)), point, again=True):
                break
            assert all(future.result(PATIENCE)["y"] == -2 for future in waiting)
    assert len(waiting) > 10
    soon(host.close)


def test_an_interrupt_in_a_compile_leaves_the_network_usable():
    def is_past_the_end(point):
        host = glowcfg.Host(config(ALONE))
        host.add("m", negation())
        was_interrupted = interrupted(lambda: host.run("m", number(1)), point)
        assert_usable(host, number(1), {"y": [-1]})
        assert host.statistics()["devices"][0]["used"] == 8, point
        assert gc.isenabled()
        return not was_interrupted

    end = bisect_left(range(2**16), True, key=is_past_the_end)
    assert 1000 < end < 2**16
    # The new plan is kept near the end. Before that, little is shared with other requests.
    early, late = (11, 1) if IS_LONG else (997, 13)
    for point in [*range(0, end, early), *range(end - 1000, end, late)]:
        is_past_the_end(point)


@pytest.mark.parametrize(
    ("source", "settings"), [(mlp, {}), (lambda: chain(64, 64, 64, 64, 64), devices(4, 20))]
)
def test_real_signals_leave_the_host_usable(source, settings):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    host, delays = glowcfg.Host(config(ALONE, settings)), random.Random(0)
    inputs = host.add("m", source()).seeded_inputs()
    expected = host.run("m", inputs)

    def press(delay):
        time.sleep(delay)
        os.kill(os.getpid(), signal.SIGINT)

    for _ in range(2000 if IS_LONG else 20):
        with suppress(KeyboardInterrupt):
            _thread.start_new_thread(press, (delays.uniform(0.002, 0.004),))
            deadline = time.monotonic() + 1  # Python drops an interrupt that arrives in a finalizer
            while time.monotonic() < deadline:
                host.run("m", inputs)
        assert_usable(host, inputs, expected)
    soon(host.close)


def locks_within(root):
    """Every lock that glowcfg's objects under `root` have."""
    kinds, seen, pending = (type(threading.Lock()), type(threading.RLock())), set(), [root]
    while pending:
        each = pending.pop()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, kinds):
            yield each
        elif type(each).__module__.startswith("glowcfg") or type(each) in (dict, list, tuple):
            pending += gc.get_referents(each)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("settings", [{}, INTERPRETER, {"debug.dump_debug_traces": True}])
def test_a_child_can_go_on_whichever_locks_another_thread_held_at_the_fork(settings):
    host = glowcfg.Host(config(settings))
    host.add("m", negation()).run(number(1))
    locks, held, done = list(locks_within(host)), threading.Event(), threading.Event()
    assert program_of(host.networks["m"]).machine.provisioning in locks

    def hold():
        for lock in locks:
            lock.acquire()
        held.set()
        done.wait()
        for lock in locks:
            lock.release()

    def child():
        host.add("other", negation()).run(number(1))
        total = host.submit("m", {"x": np.float32([-3, -4])}).result()["y"].sum()
        host.close()
        sys.exit(int(total))

    threading.Thread(target=hold).start()
    held.wait()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    done.set()
    process.join(PATIENCE)
    process.kill()
    assert process.exitcode == 7


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_child_that_is_forked_during_a_compile_collects_garbage(monkeypatch):
    network, codes = glowcfg.compile(negation(), config()), []
    model = type(program_of(network).model)
    import_function = model.import_function

    def fork():
        process = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(7 * gc.isenabled()))
        process.start()
        process.join(PATIENCE)
        codes.append(process.exitcode)

    monkeypatch.setattr(model, "import_function", lambda *given: soon(fork) or import_function(*given))
    network.run(number(1))
    assert set(codes) == {7}
