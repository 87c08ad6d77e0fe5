"""A worker has its parent's values, however it was started."""

import json
import os
import shutil
import signal
import tempfile
import threading
import time
import warnings
from pathlib import Path

import pytest

import glowcfg
from tests.composition.support import python, write

POOLS = """
def in_worker(method, task, *arguments):
    if method == "joblib":
        import joblib

        return joblib.Parallel(2)([joblib.delayed(task)(*arguments)])[0]
    import multiprocessing

    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply(task, arguments)
"""

SERVICE = """
import dataclasses, enum, json, os, subprocess, sys
from pathlib import Path
from typing import Any

import glowcfg
from pools import in_worker

class Mode(enum.Enum):
    SLOW = 1
    FAST = 2

@dataclasses.dataclass
class Replica:
    host: str = "a"

class Database(glowcfg.Group):
    password: str = glowcfg.flag("", "A secret.", secret=True)
    mode: Mode = Mode.SLOW
    replicas: list[Replica] = glowcfg.flag([], "Where to read.")

class Settings(glowcfg.Config):
    db: Database
    model: Any = glowcfg.flag({"lr": 0.1}, "A subtree.")
    unused: int = 0
    url: str = ""

PAUSE = glowcfg.define("pause", 0.0, "Seconds.", validate=lambda it: it >= 0)
PID = glowcfg.define("pid", os.getpid(), "A default that differs in each process.")

def seen():
    import late

    settings = glowcfg.current(Settings)
    exposed = [Path(f"/proc/self/{name}").read_text() for name in ("cmdline", "environ")]
    return {
        "pause": PAUSE.value,
        "origin": settings.history("pause")[-1].origin.source,
        "pid": PID.value,
        "password": settings.db.password,
        "is_exposed": settings.db.password in str([exposed, os.environ]),
        "is_fast": glowcfg.current(Database).mode is Mode.FAST,
        "host": settings.db.replicas[0].host,
        "lr": settings.model.lr,
        "url": settings.url,
        "late": late.RETRIES.value,
        "threads": glowcfg.get_flags("cpu.threads")["cpu.threads"],
    }

@glowcfg.main(Settings, env_prefix="SHOP_", secrets_dir="secrets")
def main(_, method):
    glowcfg.set_flags({"pause": 2, "db.mode": Mode.FAST, "cpu.threads": 3})
    first = in_worker(method, seen)
    with glowcfg.override({"pause": 3}):
        second = in_worker(method, seen)
    stranger = subprocess.check_output([sys.executable, "-m", "stranger"], text=True)
    print(json.dumps([os.getpid(), first, second, stranger]))

if __name__ == "__main__":
    main()
"""
METHODS = ["fork", "spawn", "forkserver", "joblib"]


@pytest.fixture(autouse=True)
def pools(in_empty_folder):
    write("pools.py", POOLS)


@pytest.mark.parametrize("method", METHODS)
def test_a_worker_has_its_parents_values_and_origins_and_its_reads_count(method):
    write("late.py", "import glowcfg\nRETRIES = glowcfg.define('retries', 0, 'Only workers import it.')")
    write(
        "stranger.py",
        "import glowcfg as g\ng.define('pause', 0.0, '')\nprint(g.parse()[0].changed(), end='')",
    )
    write("secrets/db_password", "hunter2\n")
    temporary = Path(tempfile.mkdtemp())  # short, since the fork server's socket goes there
    settings = ["pause=1", "db.replicas=[{host:b}]", "model.lr=0.5", "unused=1", "url=at ${pause}"]
    done = python(write("service.py", SERVICE), method, *settings, SHOP_RETRIES="4", TMPDIR=str(temporary))
    pid, first, second, stranger = json.loads(done.stdout)
    expected = {"pause": 2, "origin": "set_flags()", "pid": pid, "password": "hunter2", "is_exposed": False}
    expected |= {"is_fast": True, "host": "b", "lr": 0.5, "url": "at 2.0", "late": 4, "threads": 3}
    assert first == expected
    assert second == expected | {"pause": 3, "origin": "override()", "url": "at 3.0"}
    assert stranger == "{}"
    assert [line.partition(":")[2].split()[0] for line in done.stderr.splitlines()] == ["unused"]
    assert not [path for path in temporary.rglob("*") if path.is_file()]
    shutil.rmtree(temporary)


COMPILING = """
import sys
import numpy
import glowcfg
from pools import in_worker

def third(*_):
    [result] = glowcfg.compile("third.onnxtxt").run({"x": numpy.ones(1, "float32")}).values()
    return float(result[0])

if __name__ == "__main__":
    class Tool(glowcfg.GlowConfig):  # no spawned worker has this class
        rounds: int = 1

    if sys.argv[1] == "set_flags":
        glowcfg.set_flags({"glow_global_fp16": True})
    else:
        glowcfg.parse(Tool)
    if sys.argv[2] == "torch":
        from torch.utils.data import DataLoader

        print(*DataLoader([0], num_workers=1, collate_fn=third, multiprocessing_context="spawn"))
    else:
        print(in_worker(sys.argv[2], third))
"""
THIRD = """<ir_version: 9, opset_import: ["": 17]>
third (float[1] x) => (float[1] y) <float three = {3}> { y = Div(x, three) }"""


@pytest.mark.parametrize(
    ("way", "method"),
    [
        ("fp16=convert", "spawn"),
        pytest.param("set_flags", "joblib", marks=pytest.mark.large),
        pytest.param("set_flags", "forkserver", marks=pytest.mark.large),
        pytest.param("fp16=convert", "torch", marks=pytest.mark.large),
    ],
)
def test_a_worker_compiles_with_its_parents_precision(way, method):
    write("third.onnxtxt", THIRD)
    assert float(python(write("tool.py", COMPILING), way, method).stdout) == 1365 / 4096


AT_TOP_LEVEL = """
import glowcfg
from pools import in_worker

N = glowcfg.define("n", 0, "A number.")
M = glowcfg.define("m", 0, "Another.")
EARLY, (METHOD,) = glowcfg.parse()
glowcfg.set_flags({"m": 1})

def seen():
    return EARLY["n"], N.value, M.value

def changed_here():
    glowcfg.set_flags({"m": 9})
    return M.value

if __name__ == "__main__":
    glowcfg.set_flags({"m": 2})
    print(*in_worker(METHOD, seen), in_worker(METHOD, changed_here), M.value)
"""


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_worker_does_not_repeat_what_the_main_modules_top_level_did(method):
    assert python(write("top.py", AT_TOP_LEVEL), method, "n=5").stdout == "5 5 2 9 2\n"


def test_the_workers_of_a_sweeps_point_have_that_points_values(tmp_path):
    python(write("top.py", AT_TOP_LEVEL), "spawn", "--multirun", "n=5,6", "--out", "out")
    logs = "".join(path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert "5 5 2 9 2\n" in logs
    assert "6 6 2 9 2\n" in logs


APPLICATIONS = """
import enum, sys
import glowcfg
from pools import in_worker

FIRST, SECOND = (glowcfg.Application() for _ in range(2))
PORTS = [it.define("port", 0, "A port.", validate=lambda port: port >= 0) for it in (FIRST, SECOND)]

def seen(config):
    try:
        lost = FIRST.get_flags("colour")["colour"].name
    except glowcfg.SettingsError:
        lost = "an error"
    return [port.value for port in PORTS], SECOND.reload(), config["port"], FIRST.current()["inner"], lost

if __name__ == "__main__":
    Colour = enum.Enum("Colour", "RED BLUE")
    FIRST.define("colour", Colour.RED, "Its type is not in a spawned worker.")
    FIRST.define("inner", 0, "Nor is its validator.", validate=lambda it: it < 9)
    FIRST.parse(["port=1", "inner=7"])
    FIRST.set_flags({"colour": Colour.BLUE})
    config, _ = SECOND.parse(["--config", "a.toml"])
    open("a.toml", "w").write("port = 3")
    print(*in_worker(sys.argv[1], seen, config))
"""


@pytest.mark.parametrize(("method", "colour"), [("spawn", "an error"), ("joblib", "BLUE")])
def test_each_application_is_handed_over_and_what_cannot_be_is_no_default(method, colour):
    write("a.toml", "port = 2")
    assert python(write("two.py", APPLICATIONS), method).stdout == f"[1, 2] ['port'] 2 7 {colour}\n"


def status_of_fork(work):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        try:
            os._exit(work())
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def test_a_fork_does_not_hang_while_another_thread_changes_flags():
    application, is_over = glowcfg.Application(), threading.Event()
    number = application.define("n", 0, "A number.", validate=lambda it: not time.sleep(0.001))
    application.parse([])
    seen = []
    application.on_change(lambda config: (time.sleep(0.001), seen.append(config["n"])), "n")

    def change():
        while not is_over.is_set():
            application.set_flags({"n": number.value + 1})

    def in_child():
        application.set_flags({"n": -1})
        return int((number.value, seen[-1]) != (-1, -1))

    threading.Thread(target=change).start()
    try:
        assert [status_of_fork(in_child) for _ in range(10)] == [0] * 10
    finally:
        is_over.set()


def test_nor_while_that_thread_is_stuck_in_a_validator(monkeypatch):
    monkeypatch.setattr("glowcfg.live.lock._FORK_PATIENCE", 0.01)
    application, is_stuck, is_over = glowcfg.Application(), threading.Event(), threading.Event()
    number = application.define("n", 0, "", validate=lambda it: it != 1 or is_stuck.set() or is_over.wait())
    application.parse([])
    threading.Thread(target=application.set_flags, args=[{"n": 1}]).start()
    is_stuck.wait()
    try:
        assert status_of_fork(lambda: application.set_flags({"n": 2}) or number.value) == 2
    finally:
        is_over.set()


def test_nor_while_it_is_importing_glows_flags():
    script = """
        import os, signal, sys, threading, time, warnings, glowcfg
        warnings.simplefilter("ignore")
        threading.Thread(target=glowcfg.current).start()
        while "glowcfg.engine.flags" not in sys.modules:
            time.sleep(0.0001)
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(glowcfg.current().generic.num_devices)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(write("forks.py", script)).stdout == "1\n"
