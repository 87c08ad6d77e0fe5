"""Handing a configuration of declared flags to a trial's process, and hearing how that went."""

import atexit
import os
from collections.abc import Mapping, Sequence
from typing import Any

from glowcfg.composition.composer import Composer
from glowcfg.composition.config import C, Config, config_of, snapshot_of
from glowcfg.composition.expansion import Reading
from glowcfg.composition.tree import node_at
from glowcfg.experiments.changes import origins_in
from glowcfg.experiments.masking import secret_texts
from glowcfg.experiments.metrics import metrics_of
from glowcfg.experiments.trials.hosting import RUNS, Hosted
from glowcfg.experiments.trials.jobs import TrialJob, TrialReport, own_job
from glowcfg.origin import Origin
from glowcfg.problems import Problems
from glowcfg.schema.node import key_text, node_of
from glowcfg.sources.given import Action, Given


def values_of(config: Config) -> dict[str, Any]:
    """Each flag that was given, as JSON holds it, with all that tells whether its setting did anything."""
    snapshot, values = snapshot_of(config), {}
    for key in (key for key in snapshot.given if key in snapshot.values):
        flag = snapshot.registry.flags[key]
        node = node_at(snapshot.root, flag.path)
        values[key] = {
            "value": flag.plain(snapshot.values[key], masks=False),
            "origin": snapshot.origin(flag),
            "parts": [[[*map(key_text, at)], it] for at, it in (origins_in(node) if node else {}).items()],
            "readings": {
                inner: reading
                for inner, reading in snapshot.readings.items()
                if f"{inner}.".startswith(f"{key}.") or key.startswith(f"{inner}.")
            },
        }
    return values


def secret_keys(config: Config) -> list[str]:
    snapshot = snapshot_of(config)
    return [key for key in snapshot.given if snapshot.registry.flags[key].holds_secrets]


def config_in(values: Mapping[str, Any], composer: Composer[C]) -> C:
    """Exactly what was checked, whatever has happened to the files and variables since."""
    givens = [
        Given(key, node_of(it["value"], Origin(*it["origin"])), Action.ASSIGN) for key, it in values.items()
    ]
    problems = Problems()
    snapshot = snapshot_of(composer.defaults()).updated(givens, problems, runs_checks=False)
    problems.refuse()
    readings: dict[str, Reading] = {}
    for key, handed in values.items():
        readings |= {inner: Reading(*reading) for inner, reading in handed["readings"].items()}
        for steps, origin in handed["parts"]:
            if part := node_at(snapshot.root, [*snapshot.registry.flags[key].path, *steps]):
                part.source = Origin(*origin)
    return config_of(composer.kind, snapshot._replace(readings=readings))


class _Trial(Hosted):
    """Watches a program that was started as a trial, for as long as its process lasts."""

    is_trial = True

    def __init__(self, job: TrialJob, kind: type, line: Sequence[str]) -> None:
        super().__init__()
        self.job, self.parse, self._process = job, (kind, list(line)), os.getpid()
        atexit.register(self._report)

    def end_main(self, returned: object, verdict: Any) -> None:
        super().end_main(returned, verdict)
        self._report()  # the program may leave by os._exit

    def _report(self) -> None:
        if os.getpid() == self._process:
            metrics = metrics_of(self.returned, secret_texts(self.config) if self.config else ())
            self.job.report(TrialReport(metrics, self.verdict and self.verdict.to_report()))


def parsed_in_trial(composer: Composer[C], line: Sequence[str]) -> tuple[C, list[str]] | None:
    """What a trial's first parse is to give, and any later parse of the same flags and line."""
    job = own_job()
    if job is None or job.values is None:
        return None
    trial = next((run for run in RUNS if isinstance(run, _Trial)), None)
    if trial is None:
        RUNS.append(_Trial(job, composer.kind, line))
    elif trial.parse != (composer.kind, list(line)):
        return None
    return config_in(job.values, composer), list(job.arguments)
