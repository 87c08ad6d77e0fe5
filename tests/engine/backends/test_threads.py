"""The thread pool and the default count of threads."""

import multiprocessing
import os
import time
from pathlib import Path

import pytest

from glowcfg.engine import ir
from glowcfg.engine.backends.processor import Processor
from glowcfg.host import usable_cores
from tests.engine.backends.harness import Graph, build_plan


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/cpu.max": "max 100000"}, 8),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "150000 100000"}, 2),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "1000 100000"}, 1),
        (
            {
                "proc/self/cgroup": "5:memory:/x\n4:cpu,cpuacct:/docker/x",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "300000\n",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
            3,
        ),
    ],
)
def test_the_default_respects_affinity_and_quota(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(8))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == expected


def threaded_run():
    graph = Graph()
    function = graph.function(ir.MatMul(graph.input(200, 200), graph.constant(200, 200)))
    plan, inputs = build_plan(function, Processor(threads=4)), {"input0": graph.array((200, 200), "float32")}
    return lambda: plan.run(inputs)["output0"].tobytes()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_idle_workers_sleep_and_end_with_their_processor():
    before = set(Path("/proc/self/task").iterdir())
    run = threaded_run()
    run()
    workers = set(Path("/proc/self/task").iterdir()) - before
    assert len(workers) == 3
    eventually(lambda: all("State:\tS" in (each / "status").read_text() for each in workers))
    del run
    eventually(lambda: not any(each.exists() for each in workers))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_starts_workers_of_its_own():
    run = threaded_run()
    expected = run()
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(run() != expected))
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert run() == expected


def test_plans_take_turns_with_one_arena():
    processor = Processor()
    for size in (100, 100_000, 100):
        graph = Graph()
        plan = build_plan(graph.function(ir.Exp(ir.Exp(graph.input(size)))), processor)
        plan.run({"input0": graph.array((size,), "float32")})
    assert [workspace.nbytes for workspace in processor.idle] == [400_000]
