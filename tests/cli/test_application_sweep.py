"""`-m` on an application. Its points start quickly, so crashes and interruptions are tested here."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import glowcfg
from glowcfg.experiments.sweeping.running import MANIFEST
from tests.workflows.experiments import edit, quick_processes, read, started, wait_until

__all__ = ["quick_processes"]

PROGRAM = """
import atexit, os, signal, sys, time
from pathlib import Path
import glowcfg

@atexit.register
def refuse_the_engine():
    heavy = {"onnx", "glowcfg.engine"} | ({"numpy"} if "joblib" not in sys.modules else set())
    if heavy & set(sys.modules):
        os._exit(99)

class Settings(glowcfg.Config):
    n: int = glowcfg.flag(0, "A number.")
    act: str = glowcfg.flag("", "What else to do.")
    token: str = glowcfg.flag("", "A secret.", secret=True)

@glowcfg.main(Settings)
def main(settings, *words):
    with open("begun", "a") as begun:
        print(settings.n, file=begun)
    while settings.n == 2 and Path("hold").exists():
        time.sleep(0.02)
    if settings.act == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if settings.act == "raise":
        raise RuntimeError(f"cannot use {settings.token}")
    if settings.act == "end_job":
        keeper = Path(f"/proc/{os.getppid()}/stat").read_text()
        os.kill(int(keeper.split()[3]), signal.SIGKILL)  # the launcher's worker, which started this point
    Path(os.environ["GLOWCFG_OUT"], "length").write_text(str(len(settings.token)))
    print(settings.n ** 2, *words)

main()
"""
APP = sys.executable, "app.py"


@pytest.fixture(autouse=True)
def application(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app.py").write_text(PROGRAM)


def rows_of(*arguments, command=(*APP, "-m")):
    done = started(*command, *arguments, "--format", "json")
    assert done.returncode == 0, done.stderr  # 99 if it imported NumPy or the engine
    return json.loads(done.stdout)


def begun():
    return Path("begun").read_text().split() if Path("begun").exists() else []


def test_an_application_sweeps_its_own_flags_without_the_engine():
    rows = rows_of("n=range(2,5)", "word")
    assert [(row["settings"], row["output"]) for row in rows] == [
        ({"n": n}, f"{n * n} word") for n in (2, 3, 4)
    ]
    assert all(row["ok"] and row["seconds"] > 0 and "latency_ms" not in row for row in rows)
    record = read(rows[1]["record"])
    assert (record["config"]["n"], record["origins"]["n"]) == (
        3,
        "command line n=3",
    ) and "model" not in record
    compared = started(*APP, "diff", rows[0]["record"], rows[1]["record"], "--format", "json")
    assert [(each["key"], each["a"], each["b"]) for each in json.loads(compared.stdout)] == [("n", 2, 3)]
    with pytest.raises(glowcfg.Error, match=r"app\.py left it"):
        glowcfg.replay(rows[0]["record"])


def test_failures_are_rows_and_secrets_stay_masked():
    rows = rows_of("act=crash,raise,none", "token=choice(hunter2,swordfish)", "--out", "out")
    assert [row["reason"] for row in rows[::2]] == [
        "crashed with SIGSEGV",
        "exit status 1: RuntimeError: cannot use ********",
        None,
    ]
    assert {row["settings"]["token"] for row in rows} == {"********"}
    assert [Path(f"out/{point}/length").read_text() for point in (4, 5)] == ["7", "9"]
    telling = [path for path in Path("out").rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert telling == [Path("out/2/stderr.log")]  # what the application itself printed


def test_a_launcher_that_pickles_its_jobs_survives_a_crash_and_stores_no_secret():
    rows = rows_of("act=crash,none", "token=hunter2", "hydra/launcher=submitit_local", "--out", "out")
    assert [(row["ok"], row["output"]) for row in rows] == [(False, None), (True, "0")]
    assert not any(b"hunter2" in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())


def test_the_other_points_go_on_when_a_launcher_loses_a_job():
    rows = rows_of(
        "act=end_job,a,b",
        "hydra/launcher=joblib",
        "hydra.launcher.n_jobs=2",
        "hydra.sweeper.max_batch_size=1",
    )
    assert [row["ok"] for row in rows] == [False, True, True]
    assert rows[0]["reason"].startswith("its job was lost")


def test_the_table_says_when_points_ran_side_by_side():
    Path("hold").touch()
    arguments = "n=2", "act=a,b", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    with subprocess.Popen([*APP, "-m", *arguments], stdout=subprocess.PIPE, text=True) as sweep:
        try:
            wait_until(lambda: len(begun()) == 2)
            assert "another process is running a sweep" in started(*APP, "-m", *arguments).stderr
        finally:
            Path("hold").unlink()
        assert "side by side on shared cores" in sweep.stdout.read()


@pytest.mark.parametrize(
    ("stop", "launcher"), [(signal.SIGKILL, "basic"), (signal.SIGINT, "basic"), (signal.SIGKILL, "joblib")]
)
def test_a_stopped_sweep_resumes_without_repeating_or_losing_a_point(stop, launcher):
    Path("hold").touch()
    arguments = (
        "n=range(5)",
        f"hydra/launcher={launcher}",
        *["hydra.launcher.n_jobs=2"] * (launcher == "joblib"),
    )
    finished = 2 if launcher == "basic" else 4
    command = [*APP, "-m", *arguments]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            wait_until(
                lambda: "2" in begun() and len(list(Path().glob("multirun/*/*/record.json"))) == finished
            )
            os.killpg(sweep.pid, stop)
            assert ("the same command resumes" in sweep.stderr.read()) == (stop == signal.SIGINT)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(sweep.pid, signal.SIGKILL)
    kept = {path: path.read_bytes() for path in Path().glob("multirun/*/*/record.json")}
    Path("hold").unlink()
    assert [row["output"] for row in rows_of(*arguments)] == ["0", "1", "4", "9", "16"]
    assert sorted(begun()) == ["0", "1", "2", "2", "3", "4"]
    assert len(kept) == finished and all(path.read_bytes() == content for path, content in kept.items())
    assert not list(Path().glob("multirun/*/.jobs*"))


def test_resuming_keeps_a_failure():
    arguments = "act=raise,none", "--out", "out"
    first = rows_of(*arguments)
    Path("out/results.json").unlink()
    assert rows_of(*arguments) == first and len(begun()) == 2

    Path("out/results.json").unlink()
    edit("out/1/record.json", lambda record: record["result"].update(ok="yes"))
    assert "Delete the file to run that point again" in started(*APP, "-m", *arguments).stderr
    assert "holds another sweep" in started(*APP, "-m", "n=1,2", "--out", "out").stderr


def test_a_program_that_parses_single_flags_beside_another_parser():
    Path("app.py").write_text(
        "import glowcfg\nrate = glowcfg.define('rate', 0.5, 'A rate.')\n"
        "_, rest = glowcfg.parse(known_only=True)\nprint(rate.value, *rest)\n"
    )
    done = started(*APP, "--multirun", "--rate=1,2", "--out", "theirs", "hydra.sweep.dir=ours")
    assert done.returncode == 0, done.stderr
    assert [row["output"] for row in read("ours/results.json")] == ["1.0 --out theirs", "2.0 --out theirs"]


def test_a_flag_named_m_is_still_that_flag():
    application = glowcfg.Application()
    application.define("m", 0, "A number.")
    assert application.parse(["-m", "3"])[0]["m"] == 3


def test_m_is_refused_where_the_program_could_not_be_started_again(run):
    application = glowcfg.Application()
    application.define("n", 0, "A number.")
    found = run("-m", "n=1,2", program=application.parse)
    assert found.status == 2 and "must be on the program's own command line" in found.err


def test_every_point_is_checked_before_any_starts():
    done = started(*APP, "-m", "n=1,2,x")
    assert done.returncode == 2 and "n cannot be 'x'" in done.stderr
    assert not begun() and not Path("multirun").exists()


def test_the_stored_sample_of_a_manifest_still_opens():
    manifest = MANIFEST.read(Path(__file__).parent.parent / "workflows/samples/sweep.json")
    assert manifest.points == [{"fp16": "default"}, {"fp16": "clip"}]
