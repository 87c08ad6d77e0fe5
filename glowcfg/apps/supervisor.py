"""Goes along with a running Hydra program, and with each job of its sweeps."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig

from glowcfg.apps.hydra_hooks import Halt, MainObserver
from glowcfg.apps.job import HydraJob, apply_edits
from glowcfg.apps.run_record import RunResult, write_record
from glowcfg.apps.script import Script
from glowcfg.apps.tracing import as_written, trace_of_job
from glowcfg.apps.tracking import track, untracked
from glowcfg.errors import SettingsError
from glowcfg.experiments.trials.jobs import TrialJob, own_job
from glowcfg.problems import Mistakes
from glowcfg.reads.ledger import ReadLedger
from glowcfg.reads.verdict import Verdict, is_under, judge, work_goes_on


class JobEnding(NamedTuple):
    overrides: list[str]
    given: list[str]
    #: None if the job failed, or its reads could not be seen.
    verdict: Verdict | None


#: The endings of each supervisor's sweep, by its token.
_ENDINGS: dict[bytes, list[JobEnding]] = {}


class _Courier(NamedTuple):
    """Rides on a job's result, and delivers itself as the launcher unpickles that in the sweep's process."""

    token: bytes
    ending: JobEnding

    def __reduce__(self) -> tuple[Any, ...]:
        return _deliver, (self.token, self.ending)


def _deliver(token: bytes, ending: JobEnding) -> None:
    _ENDINGS.get(token, []).append(ending)


class Supervisor(MainObserver):
    def __init__(self, script: Script, out: Path | None) -> None:
        self.script, self.out = script._replace(entry=None), out
        self.has_entered = self.has_failed = self.is_sweep = False
        #: What a replay, a bisection or a sweep of ours wants of this process.
        self.trial: TrialJob | None = None
        #: Those of single runs, which are judged once the whole program has ended.
        self.jobs: list[HydraJob] = []
        self._token, self._process = os.urandom(8), os.getpid()
        self._latest: tuple[DictConfig, HydraJob] | None = None
        self._sweep: tuple[DictConfig, ReadLedger] | None = None
        self._composed_by_program: set[str] = set()
        _ENDINGS[self._token] = []

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "jobs": [], "_latest": None, "_sweep": None}

    def entered(self) -> None:
        self.has_entered = True
        self.trial = self.trial or own_job()

    def composed_sweep(self, config: DictConfig) -> None:
        self.is_sweep, self._sweep = True, (config, ReadLedger())
        track(config, self._sweep[1])
        if self.out:
            # Late, since most runs leave no record.
            from glowcfg.experiments.records.recording import set_records_aside

            set_records_aside(self.out, with_jobs=True)

    def composed_job(self, config: DictConfig) -> None:
        try:
            apply_edits(config, self.trial.edits if self.trial else ())
        except SettingsError as error:
            raise Halt(error) from None
        job = HydraJob(config)
        if not self.trial and (slips := job.slips(config)):
            raise Halt(Mistakes(slips))
        job.watch(config, self.trial.answers if self.trial else {}, is_sweep=self.is_sweep)
        job.note_composed(self._composed_by_program)
        self._latest = config, job
        if not self.is_sweep:
            self.jobs.append(job)

    def composed_by_program(self, overrides: Sequence[str]) -> None:
        self._composed_by_program.update(overrides)
        for job in [self._latest[1]] if self._latest else self.jobs:
            job.note_composed(overrides)

    def on_job_start(self, config: DictConfig, **details: Any) -> None:
        with untracked():
            if self._latest is None or self._latest[0] is not config:  # the launcher sent a copy of it
                self._latest = config, HydraJob(config)
            self._latest[1].start(config)

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **details: Any) -> None:
        if self._latest is None:
            return
        (_, job), self._latest = self._latest, None
        has_completed = job_return.status is JobStatus.COMPLETED
        job.returned = job_return.return_value if has_completed else None
        if not self.is_sweep:
            return
        verdict = job.end()
        verdict = verdict if has_completed and not work_goes_on() else None
        ending = JobEnding(job.overrides, list(job.given), verdict)
        if os.getpid() == self._process and self._token in _ENDINGS:
            _deliver(self._token, ending)
        else:
            vars(job_return)["glowcfg_parcel"] = _Courier(self._token, ending)
        if self.out:
            result = job.result(int(not has_completed), verdict)
            write_record(self.out / str(config.hydra.job.num), self.script, result)

    def failed(self) -> None:
        self.has_failed = True

    def result(self, status: int) -> RunResult | None:
        """How the program went, once it has ended. None if it never came to a job."""
        self._latest = None
        endings = [
            *_ENDINGS[self._token],
            *(JobEnding(it.overrides, list(it.given), it.end()) for it in reversed(self.jobs)),
        ]
        if not endings:
            return None
        # Hydra saves and sends a sweep's config, so that it was copied says nothing.
        read_by_sweep = set(judge({}, self._sweep[1], {}).read) if self._sweep else set()
        verdict = None if status or self.has_failed else _joint_verdict(endings, read_by_sweep)
        if self._sweep is None:
            return self.jobs[-1].result(status, verdict)
        shared = [it for it in endings[0].overrides if all(it in other.overrides for other in endings)]
        config = self._sweep[0]
        with untracked():
            written = as_written(trace_of_job(config, shared))
        return RunResult(
            written, shared, config.hydra.job.config_name, status, None, verdict, command="multirun"
        )


def _joint_verdict(endings: Sequence[JobEnding], read_by_sweep: set[str]) -> Verdict | None:
    """A setting did nothing if it did nothing in every job that had it."""
    verdicts = [it.verdict for it in endings if it.verdict]
    if len(verdicts) < len(endings):
        return None
    acted = {
        key
        for it, own in zip(endings, verdicts, strict=True)
        for key in it.given
        if key not in own.inert and key not in own.undecided
    }
    acted |= {key for it in endings for key in it.given if is_under(key, read_by_sweep)}
    undecided = {key: None for it in verdicts for key in it.undecided if key not in acted}
    inert = {
        key: why
        for it in verdicts
        for key, why in it.inert.items()
        if key not in acted and key not in undecided
    }
    read = read_by_sweep.union(*(it.read for it in verdicts))
    return Verdict(
        inert, list(undecided), sorted(read), sorted({key for it in verdicts for key in it.copied})
    )
