"""`bisect --command`, on a small C program."""

import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

from glowcfg.experiments.trials import logs
from tests.conftest import call
from tests.experiments.support import alive
from tests.workflows.experiments import GLOWCFG, read, wait_until

HARMLESS = [f"--flag{number}=1" for number in range(63)]


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "tool"
    call("cc", Path(__file__).with_name("tool.c"), "-o", path)
    return str(path)


@pytest.fixture
def bisect(run, tool):
    def bisect(*words, options=(), program=tool):
        return run("bisect", "--command", program, "--format", "json", *options, "--", *words).json

    return bisect


@pytest.mark.parametrize("position", [0, 37, 63])
def test_one_culprit_among_64_takes_at_most_16_runs_and_each_keeps_its_output(bisect, position):
    found = bisect(*HARMLESS[:position], "--bad", *HARMLESS[position:])
    assert (found["culprits"], found["fault"]) == (["--bad"], "exit status 3: it broke")
    assert found["runs"] == len(found["trials"]) <= 16
    for trial in found["trials"]:
        assert Path(trial["folder"], "stdout.log").read_text() == f"{len(trial['settings'])} flags\n"
    assert read(Path(found["folder"], "bisect.json")) == found


def test_a_pair(run, tool):
    found = run("bisect", "--command", tool, "--", "--a", "--fast", "--b=1", "--threads=8", "--c")
    assert found.status == 0 and "these 2 settings together" in found.out
    assert [line.split()[0] for line in found.out.splitlines()[1:3]] == ["--fast", "--threads=8"]


@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_the_line_of_a_flagfile_within_a_flagfile(bisect, start, ending):
    Path("a.flags").write_text(ending.join([f"{start}--fast", "# why", "", "--flagfile=b.flags"]), newline="")
    Path("b.flags").write_text(ending.join(["--x=1", "  --threads=8", "--y=two words", ""]), newline="")
    found = bisect("--z", "--flagfile", "a.flags")
    assert found["culprits"] == ["--fast", "--threads=8"]
    assert [each["origin"] for each in found["settings"]] == ["a.flags:1", "b.flags:2"]
    assert Path(found["folder"], "0/1-b.flags").read_bytes() == Path("b.flags").read_bytes()


def test_a_secret_among_the_words_reaches_the_program_and_no_report(run):
    Path("login").write_text(
        '#!/bin/sh\ncase "$*" in *"--password hunter2"*--bad*) echo "$*" >&2; exit 1; esac\n'
    )
    Path("login").chmod(0o755)
    found = run("bisect", "--command", "./login", "--format=json", "--", "--password", "hunter2", "--bad")
    assert found.json["culprits"] == ["--password", "********", "--bad"]
    assert "hunter2" not in found.out + found.err


def test_the_copies_of_a_flagfile_keep_no_secret(run):
    Path("login").write_text('#!/bin/sh\n! { grep -q hunter2 "${1#*=}" && grep -q bad "${1#*=}"; }\n')
    Path("login").chmod(0o755)
    Path("a.flags").write_text("--auth_pass=hunter2\n--fine\n--bad\n")
    found = run("bisect", "--command", "./login", "--format=json", "--", "--flagfile=a.flags").json
    assert found["culprits"] == ["--auth_pass=********", "--bad"]
    kept = [path.read_text() for path in Path(found["folder"]).rglob("*") if path.is_file()]
    assert "--auth_pass=********\n--fine\n--bad\n" in kept and "hunter2" not in "".join(kept)


@pytest.mark.parametrize("name", ["joblib", pytest.param("submitit_local", marks=pytest.mark.large)])
def test_the_runs_go_to_the_launcher(bisect, name):
    """The fault shows only in a launcher's job, as one on a cluster's node would."""
    Path("node").write_text('#!/bin/sh\n[ "$1" != --bad ] || [ ! -e "$GLOWCFG_OUT/../multirun.yaml" ]\n')
    Path("node").chmod(0o755)
    assert bisect("--bad", program="./node")["finding"] == "passes"
    settings = [f"hydra/launcher={name}", *(["hydra.launcher.n_jobs=1"] if name == "joblib" else [])]
    assert bisect("--bad", program="./node", options=settings)["culprits"] == ["--bad"]


def test_a_section_that_loses_its_flags_loses_its_heading(bisect):
    Path("a.flags").write_text("tool\n--x\nother\n--bad\n")
    last = bisect("--flagfile=a.flags")["trials"][-1]
    assert Path(last["folder"], "1-a.flags").read_text() == "\n\nother\n--bad\n"


def test_a_missing_flagfile_is_a_word_like_any_other(bisect):
    assert bisect("--a", "--flagfile=none", "--b")["culprits"] == ["--flagfile=none"]


def test_an_option_keeps_its_value_but_a_switch_does_not_take_the_next_word(bisect):
    assert bisect("--a", "--level", "9", "--b")["culprits"] == ["--level", "9"]
    assert bisect("--a", "--bad", "input.txt")["culprits"] == ["--bad"]


def test_only_what_differs_from_good_is_searched(bisect):
    found = bisect("--fast", "--threads=8", "--a=2", options=["--good", "--threads=4 --fast --a=1"])
    assert found["culprits"] == ["--threads=8"]
    assert found["trials"][0]["settings"] == ["--threads=8", "--a=2"]
    [lost] = bisect("--unsafe", "--a", options=["--good", "--unsafe --guard"])["settings"]
    assert lost == {"setting": "no --guard", "origin": "only in --good"}


def test_a_needed_argument_does_not_hide_the_fault(bisect, tool):
    found = bisect("--input=a", "--a", "--bad", "--b", program=f"{tool} --needs_input")
    assert found["culprits"] == ["--input=a", "--bad"] and "exit status 64: usage" in found["remarks"][0]


def test_no_fault_and_a_fault_that_needs_no_settings(bisect, tool):
    passing, always = bisect("--a"), bisect("--a", "--b", program=f"{tool} --bad")
    assert (passing["finding"], passing["culprits"], passing["fault"]) == ("passes", [], None)
    assert (always["finding"], always["culprits"]) == ("always_fails", [])


def test_a_program_that_fails_by_chance_gets_nothing_blamed(bisect):
    Path("dice").write_text('#!/bin/sh\necho >> runs\nexit $(sed -n "$(wc -l < runs)p" statuses)\n')
    Path("dice").chmod(0o755)
    chance = random.Random(0)
    for statuses in "1" + "0" * 99, "01" * 50, "11" + "0" * 98, "110" + "".join(chance.choices("01", k=97)):
        Path("statuses").write_text("\n".join(statuses))
        Path("runs").write_text("")
        found = bisect(*HARMLESS[:4], program="./dice")
        assert (found["finding"], found["culprits"]) == ("does_not_repeat", []), statuses


@pytest.mark.parametrize(
    ("word", "fault"),
    [("--crash", "crashed with SIGSEGV"), ("--killed", "crashed with SIGKILL, perhaps for lack of memory")],
)
def test_a_crash_is_a_failure_with_its_reason(bisect, word, fault):
    found = bisect("--a", word)
    assert (found["culprits"], found["fault"]) == ([word], fault)


def test_a_flood_of_output_keeps_its_start_and_its_end(bisect, monkeypatch):
    monkeypatch.setattr(logs, "HEAD_BYTES", 2**16)
    monkeypatch.setattr(logs, "TAIL_BYTES", 2**16)
    found = bisect("--flood")
    assert found["fault"] == "exit status 4: the end"
    log = Path(found["folder"], "0/stderr.log").read_bytes()
    assert len(log) < 2**18 and b"[glowcfg left out 63." in log


def test_a_hang_fails_at_the_time_limit_and_leaves_no_process(bisect, tool):
    found = bisect("--hang", options=["--timeout", "1s"], program=f"{tool} --daemon")
    assert (found["culprits"], found["fault"]) == (["--hang"], "ran past the time limit of 1 s")
    assert len(Path("pids").read_text().split()) == 2 * found["runs"] and not alive("pids")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_a_command_that_is_stopped(run, tool, stop):
    command = [*GLOWCFG, "bisect", "--command", tool, "--", "--daemon", "--stubborn", "--hang"]
    with subprocess.Popen(command, start_new_session=True) as bisection:
        wait_until(lambda: Path("pids").exists() and len(alive("pids")) == 2)
        os.killpg(bisection.pid, stop)
    if stop == signal.SIGINT:
        assert not alive("pids")
    wait_until(lambda: not alive("pids"), seconds=20)


def test_an_earlier_bisection_is_not_overwritten(bisect):
    assert [bisect("--a", options=["--out", "o"])["folder"] for _ in range(2)] == ["o", "o/bisect"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bisect", "--command", "./none", "--", "-a"], "'./none', which is no executable file"),
        (["bisect", "--command", "sh 'a", "--", "-a"], "No closing quotation"),
        (["bisect", "--command", "true | cat", "--", "-a"], "not run by a shell, so |"),
        (["bisect", "--command", "true 'a | b' 2>log", "--", "-a"], "not run by a shell, so 2>"),
        (["bisect", "--command", "A=1 true", "--", "-a"], "put env before it"),
        (["bisect", "--command", "true", "--bad"], "go after --"),
        (["bisect", "--command", "true", "--timeout", "0", "--", "-a"], "expected a time above 0"),
        (["config", "--command", "true"], "an option of bisect"),
    ],
)
def test_mistakes(run, arguments, message):
    found = run(*arguments)
    assert found.status == 2 and message in found.err and not list(Path().iterdir())
