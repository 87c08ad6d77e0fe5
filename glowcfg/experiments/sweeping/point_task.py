"""One point's job. It runs in a process of its own, so that a crash costs the sweep no more than a row."""

import json
import os
import platform
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from glowcfg.errors import Error
from glowcfg.experiments.code import CodeLedger
from glowcfg.experiments.locks import is_locked, locked
from glowcfg.experiments.records import recording as records
from glowcfg.experiments.records.record_file import RECORD, RECORD_FILE, RunRecord
from glowcfg.experiments.sweeping.results import PointResult
from glowcfg.experiments.trials.jobs import TrialReport, job_from, take_outcome
from glowcfg.experiments.trials.process import Ending
from glowcfg.experiments.trials.programs import TrialOrder
from glowcfg.reads.verdict import sentences

#: Secrets reach a launcher's jobs in this variable, since some launchers write their tasks to files.
SECRETS_VARIABLE = "GLOWCFG_SECRETS"
#: A file among the jobs that names the program's file that has changed. No point starts after that.
CHANGED_FILE = "changed"


def write_job(path: Path, order: TrialOrder, record: RunRecord, secrets: list[Any]) -> None:
    """The file gets only the place of the order's secrets in `secrets`."""
    values = order.job.values or {}
    own = [{key: values[key] for key in order.secret_keys}, list(order.secrets)]
    if any(own) and own not in secrets:
        secrets.append(own)
    public = order.job.values and {key: it for key, it in values.items() if key not in order.secret_keys}
    fields = {
        "command": order.command,
        "job": replace(order.job, values=public),
        "record": record,
        "secrets": secrets.index(own) if any(own) else None,
    }
    path.write_text(json.dumps(fields, default=vars))


def finish(folder: Path, record: dict[str, Any], result: PointResult) -> None:
    """A point has finished if, and only if, it has a record."""
    processor = record["processor"] | records.processor()
    ending = {"created": records.now(), "processor": processor, "result": result}
    RECORD.write_fields(folder / RECORD_FILE, record | ending)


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

    def __call__(self, hydra_config: Any) -> None:
        folder = self.folder / str(hydra_config.point)
        # The point's keeper inherits the lock, so a sweep that resumes waits until the point is gone.
        with locked(folder) as lock:
            job_file = self.jobs / folder.name
            if self._is_wanted(job_file) and not (folder / RECORD_FILE).exists() and self._has_same_code():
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
            record = fields["record"] | outcome.fields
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


def _order_in(fields: dict[str, Any]) -> TrialOrder:
    job = job_from(fields["job"])
    if fields["secrets"] is None:
        return TrialOrder(fields["command"], job)
    if SECRETS_VARIABLE not in os.environ:
        raise Error("secrets reach a job through its environment, which this launcher does not pass on")
    values, texts = json.loads(os.environ[SECRETS_VARIABLE])[fields["secrets"]]
    return TrialOrder(fields["command"], replace(job, values={**(job.values or {}), **values}), secrets=texts)
