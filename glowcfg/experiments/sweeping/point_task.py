"""One point's job. It runs in a process of its own, so that a crash costs the sweep no more than a row."""

import json
import os
import platform
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from glowcfg.errors import Error
from glowcfg.experiments.code import CodeLedger
from glowcfg.experiments.formats import write_json
from glowcfg.experiments.locks import is_locked, locked
from glowcfg.experiments.records import recording as records
from glowcfg.experiments.records.record_file import RECORD, RECORD_FILE, RunRecord
from glowcfg.experiments.sweeping.results import PointResult, result_in
from glowcfg.experiments.trials.jobs import TrialJob, TrialReport, job_from, take_outcome
from glowcfg.experiments.trials.process import Ending
from glowcfg.experiments.trials.programs import TrialOrder
from glowcfg.reads.verdict import sentences
from glowcfg.schema.secrecy import masked, masked_setting

#: Secrets reach a launcher's jobs in this variable, since some launchers write their tasks to files.
SECRETS_VARIABLE = "GLOWCFG_SECRETS"
#: A file among the jobs that names the program's file that has changed. No point starts after that.
CHANGED_FILE = "changed"
#: What a point that has no record leaves in its place, as a trial of a bisection does.
_RESULT_FILE = ".result.json"


class _Withheld(NamedTuple):
    """The parts of an order that are in no file."""

    #: By their places in the command.
    words: dict[Any, str]
    values: dict[str, Any]
    edits: Sequence[Any]
    texts: list[str]


def write_job(path: Path, order: TrialOrder, record: RunRecord | None, secrets: list[Any]) -> None:
    """What holds a secret goes in `secrets`, and the file gets only its place there."""
    job = order.job or TrialJob()
    values = job.values or {}
    words = {at: word for at, word in enumerate(order.command) if _shows_secret(word, order.secrets)}
    own = _Withheld(words, {key: values[key] for key in order.secret_keys}, [], list(order.secrets))
    if order.secrets:
        own, job = own._replace(edits=job.edits), replace(job, edits=[])
    if any(own) and own not in secrets:
        secrets.append(own)
    public = job.values and {key: it for key, it in values.items() if key not in order.secret_keys}
    fields = {
        "command": [None if at in words else word for at, word in enumerate(order.command)],
        "job": order.job and replace(job, values=public),
        "record": record,
        "secrets": secrets.index(own) if any(own) else None,
    }
    path.write_text(json.dumps(fields, default=vars))


def _shows_secret(word: str, secrets: Sequence[str]) -> bool:
    return masked(word, secrets) != word or (bool(secrets) and masked_setting(word) != word)


def finish(folder: Path, record: dict[str, Any] | None, result: PointResult) -> None:
    if record is None:
        write_json(folder / _RESULT_FILE, result)
        return
    processor = record["processor"] | records.processor()
    ending = {"created": records.now(), "processor": processor, "result": result}
    RECORD.write_fields(folder / RECORD_FILE, record | ending)


def has_finished(folder: Path) -> bool:
    return (folder / RECORD_FILE).exists() or (folder / _RESULT_FILE).exists()


def result_of_point(folder: Path) -> PointResult:
    path = folder / _RESULT_FILE
    return PointResult(**json.loads(path.read_bytes())) if path.exists() else result_in(folder / RECORD_FILE)


@dataclass(frozen=True)
class PointTask:
    """The task that Hydra's launcher calls. It may be pickled and sent to another machine."""

    directory: Path
    folder: Path
    jobs: Path
    #: The machine on which the sweep holds a lock on `jobs`, if it could get one.
    host: str | None
    code: CodeLedger | None
    seconds: float | None
    #: Whether a setting that did nothing fails its point.
    strict: bool
    sweep_process: int = field(default_factory=os.getpid)

    def __call__(self, hydra_config: Any) -> None:
        if self.host == platform.node() and os.getppid() == self.sweep_process:
            _end_with_parent(self.sweep_process)
        self.run(hydra_config.point)

    def run(self, number: int) -> None:
        folder = self.folder / str(number)
        # The point's keeper inherits the lock, so a sweep that resumes waits until the point is gone.
        with locked(folder) as lock:
            job_file = self.jobs / folder.name
            if self._is_wanted(job_file) and not has_finished(folder) and self._has_same_code():
                self._run(job_file, folder, lock)

    def _is_wanted(self, job_file: Path) -> bool:
        """A sweep removes its jobs as it ends. One that was killed has lost its lock on them."""
        return job_file.exists() and (self.host != platform.node() or is_locked(self.jobs))

    def _has_same_code(self, imported: dict[str, str | None] | None = None) -> bool:
        marker = self.jobs / CHANGED_FILE
        if imported is None and marker.exists():
            return False
        if changed := self.code and self.code.first_change(imported or {}):
            marker.write_text(changed, errors="backslashreplace")
        return not changed

    def _run(self, job_file: Path, folder: Path, lock: int) -> None:
        fields = json.loads(job_file.read_bytes())
        process = (
            _order_in(fields)
            .process(folder)
            ._replace(
                seconds=self.seconds,
                directory=self.directory,
                environ={name: value for name, value in os.environ.items() if name != SECRETS_VARIABLE},
                held=[lock],
                is_wanted=partial(self._is_wanted, job_file),
            )
        )
        take_outcome(folder)  # an earlier attempt's
        ending, outcome = process.run(), take_outcome(folder)
        if self._is_wanted(job_file) and self._has_same_code(outcome.code):
            record = fields["record"] and fields["record"] | outcome.fields
            finish(folder, record, self._result(ending, outcome))

    def _result(self, ending: Ending, outcome: TrialReport) -> PointResult:
        report = {} if ending.reason else outcome.report or {}
        reason = ending.reason or outcome.reason
        if self.strict and report.get("inert_flags"):
            reason = reason or " ".join(sentences(report["inert"]))
        return PointResult(
            ok=reason is None,
            reason=reason,
            metrics={} if ending.reason else outcome.metrics or {},
            inert_flags=report.get("inert_flags", []),
            output=ending.output,
            was_stopped=ending.was_stopped,
            host=platform.node(),
            cores=records.allowed_cores(),
            started=ending.started,
            ended=ending.ended,
        )


@cache
def _end_with_parent(parent: int) -> None:
    """A worker of joblib would wait for the next job of a sweep that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _order_in(fields: dict[str, Any]) -> TrialOrder:
    own = _Withheld({}, {}, [], [])
    if fields["secrets"] is not None:
        if SECRETS_VARIABLE not in os.environ:
            raise Error("secrets reach a job through its environment, which this launcher does not pass on")
        own = _Withheld(*json.loads(os.environ[SECRETS_VARIABLE])[fields["secrets"]])
    command = [own.words.get(str(at), word) for at, word in enumerate(fields["command"])]
    if job := fields["job"]:
        values = job["values"] | own.values if own.values else job["values"]
        job = job_from(job | {"values": values, "edits": own.edits or job["edits"]})
    return TrialOrder(command, job, secrets=own.texts)
