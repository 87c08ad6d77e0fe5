"""One point's job. It runs in a process of its own, so that a crash costs the sweep no more than a row."""

import fcntl
import json
import os
import platform
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from glowcfg.composition.composer import Composer
from glowcfg.composition.config import C, Config, config_of, snapshot_of
from glowcfg.errors import Error
from glowcfg.experiments import records
from glowcfg.experiments.record_file import RECORD, RECORD_FILE, Record
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.definition import MASK
from glowcfg.schema.node import node_of
from glowcfg.sources.given import Action, Given

#: Tells a process that it is a point. It holds the descriptor of the job's file.
JOB_VARIABLE = "GLOWCFG_JOB"
#: The folder in which a point may write.
FOLDER_VARIABLE = "GLOWCFG_OUT"
#: When the point's process was started. It takes a core from then on, long before it can read a clock.
STARTED_VARIABLE = "GLOWCFG_STARTED"
STDOUT, STDERR = "stdout.log", "stderr.log"
#: Signals that come from outside, and say nothing about the point.
_STOPS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Result(TypedDict):
    """How a point went. It stands in the point's record."""

    ok: bool
    reason: str | None
    latency_ms: float | None
    error: float | None
    memory_bytes: int | None
    inert_flags: list[str]
    output: str | None  # the last line that an application printed
    was_stopped: bool
    #: Where and when it ran, to tell whether another point ran beside it.
    host: str
    cores: list[int]
    started: float
    ended: float


class Job(TypedDict):
    values: dict[str, Any]  # by key: the origin's fields, and the value as JSON holds it
    secrets: list[str]
    record: Record  # so far
    command: list[str]
    work: dict[str, Any]


def job_for(config: Config, record: Record, command: Sequence[str], work: dict[str, Any]) -> Job:
    snapshot, values = snapshot_of(config), {}
    for key in snapshot.given:
        flag = snapshot.registry.flags[key]
        values[key] = [snapshot.origin(flag), flag.plain(snapshot.values[key], masks=False)]
    secrets = [str(secret) for secret in snapshot.secrets()]
    return Job(values=values, secrets=secrets, record=record, command=list(command), work=work)


def own_job() -> Job | None:
    """The job of this process, if it is a point."""
    if (descriptor := os.environ.pop(JOB_VARIABLE, None)) is None:
        return None
    with os.fdopen(int(descriptor), "rb") as stream:
        job: Job = json.load(stream)
    return job


def config_in(job: Job, composer: Composer[C]) -> C:
    """Exactly what was checked, whatever has happened to the files and variables since."""
    givens = (
        Given(key, node_of(value, Origin(*origin)), Action.ASSIGN)
        for key, (origin, value) in job["values"].items()
    )
    snapshot = snapshot_of(composer.defaults()).updated(givens, Problems(), runs_checks=False)
    return config_of(composer.kind, snapshot)


def new_result(started: float, reason: str | None = None) -> Result:
    return Result(
        ok=reason is None,
        reason=reason,
        latency_ms=None,
        error=None,
        memory_bytes=None,
        inert_flags=[],
        output=None,
        was_stopped=False,
        host=platform.node(),
        cores=records.usable_cores(),
        started=started,
        ended=time.time(),
    )


def finish(folder: Path, record: Record, result: Result) -> None:
    """A point has finished if, and only if, it has a record."""
    record["created"], record["result"] = records.now(), dict(result)
    record["processor"] |= records.processor()
    RECORD.write(folder / RECORD_FILE, record)


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[int]:
    """Gives a descriptor that holds the lock. Without `wait`, it may raise BlockingIOError."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise Error(f"cannot open {path}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:
            pass  # some cluster file systems have no locks
        yield descriptor
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Supervisor:
    """The task that Hydra's launcher calls. It may be pickled and sent to another machine."""

    directory: Path
    folder: Path
    jobs: Path

    def __call__(self, hydra_config: Any) -> None:
        folder = self.folder / str(hydra_config.point)
        # The process inherits the lock, so one that outlives a killed sweep is waited for, and not repeated.
        with locked(folder) as lock:
            job_file = self.jobs / folder.name  # gone if a later attempt has taken the sweep over
            if job_file.exists() and not (folder / RECORD_FILE).exists():
                self._run(job_file, folder, lock)

    def _run(self, job_file: Path, folder: Path, lock: int) -> None:
        job: Job = json.loads(job_file.read_bytes())
        started = time.time()
        with (
            job_file.open("rb") as given,
            (folder / STDOUT).open("wb") as out,
            (folder / STDERR).open("wb") as err,
        ):
            variables = {JOB_VARIABLE: given.fileno(), FOLDER_VARIABLE: folder, STARTED_VARIABLE: started}
            status = subprocess.run(
                job["command"],
                cwd=self.directory,
                env=os.environ | {name: str(value) for name, value in variables.items()},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                pass_fds=(lock, given.fileno()),
                check=False,
            ).returncode
        if (folder / RECORD_FILE).exists():
            return
        result = new_result(started, _reason(status, _last_line(folder / STDERR, job["secrets"])))
        result["was_stopped"] = -status in _STOPS or status - 128 in _STOPS
        result["output"] = _last_line(folder / STDOUT, job["secrets"])
        if not status:
            result["latency_ms"] = (result["ended"] - started) * 1000
        finish(folder, job["record"], result)


def _reason(status: int, complaint: str | None) -> str | None:
    if status < 0:
        name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
        return f"crashed with {name}" + (", perhaps for lack of memory" if -status == signal.SIGKILL else "")
    return f"exit status {status}" + (f": {complaint}" if complaint else "") if status else None


def _last_line(log: Path, secrets: Sequence[str]) -> str | None:
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - 2**16))
        lines = stream.read().decode(errors="replace").strip().splitlines()
    if not lines:
        return None
    line = lines[-1].strip()
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        line = line.replace(repr(secret)[1:-1], MASK).replace(secret, MASK)
    return abridge(line, 300)
