"""Searches, keeps only the changes that matter, and measures the winner again beside the starting point."""

import os
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import product
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias, get_args

from glowcfg.composition.config import snapshot_of
from glowcfg.engine import ir
from glowcfg.engine.api import or_current
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal
from glowcfg.engine.runtime.hosting.devices import describe_devices
from glowcfg.engine.tools.accuracy import Criterion
from glowcfg.engine.tools.calibration import calibrate
from glowcfg.engine.tools.documents import plain
from glowcfg.engine.tools.experiments.model_records import Recorder, memory_bytes, write_record
from glowcfg.engine.tools.fixes.ranking import Harm
from glowcfg.engine.tools.fixes.search import Fix, keep_precision
from glowcfg.engine.tools.fixes.trials import Trials
from glowcfg.engine.tools.tuning.measurements import MARGINS, SLICE_SECONDS, Duel, cost, duel
from glowcfg.engine.tools.tuning.search import Choice, search
from glowcfg.engine.tools.tuning.space import (
    LOSSY_FLAGS,
    PROFILE_FLAG,
    Changes,
    Objective,
    combined,
    knobs_for,
)
from glowcfg.engine.tools.typed_settings import settings
from glowcfg.engine.tools.workload import Workload
from glowcfg.errors import Error, SettingsError
from glowcfg.experiments.folders import default_folder
from glowcfg.experiments.records.recording import will_record
from glowcfg.experiments.tuning.preset import preset_path, write_preset
from glowcfg.experiments.tuning.study import require_optuna
from glowcfg.files import guarding, user_path
from glowcfg.output.export import export
from glowcfg.output.table import rows_of

#: The rest of the budget goes to measuring again.
_SEARCH_SHARE = 0.65
_TRIAL_SECONDS = 0.3
_AIMS = {"latency": "lowest latency", "throughput": "highest throughput", "memory": "least memory"}

#: The changes of a candidate that concern precision. Candidates that share them need the same fix.
_Loss: TypeAlias = frozenset[tuple[str, object]]


class Bounds(NamedTuple):
    """As `check` takes them. With neither bound, no precision is given up."""

    atol: float | None = None
    min_cosine: float | None = None
    mask: str | None = None

    @property
    def allow_loss(self) -> bool:
        return self.atol is not None or self.min_cosine is not None

    def __str__(self) -> str:
        bounds = [] if self.atol is None else [f"an absolute error of {self.atol:g}"]
        if self.min_cosine is not None:
            bounds.append(f"a cosine similarity of {self.min_cosine:g}")
        where = "" if self.mask is None else f" where {self.mask} is not 0"
        return f"within {' or '.join(bounds)}{where}" if bounds else "at the same precision"


class TuningTrial(NamedTuple):
    settings: Changes
    #: The objective: milliseconds, runs per second or bytes. None for settings that will not do.
    value: float | None = None
    error: float | None = None  # the largest absolute one
    memory_bytes: int | None = None
    weight_bytes: int | None = None
    reason: str | None = None  # why it will not do


@dataclass(frozen=True)
class Tuning:
    objective: Objective
    bounds: Bounds
    #: What the preset holds. It is empty if nothing beat the starting point by more than the noise.
    settings: Changes
    preset: Path
    #: The settings that load the preset, beside those that were fixed.
    usage: Sequence[str]
    start: TuningTrial
    best: TuningTrial
    #: How many times better `best` is, and the range that the noise leaves for that. None claims no gain.
    gain: float | None
    gain_range: tuple[float, float] | None
    candidates: int
    trials: Sequence[TuningTrial] = field(repr=False)
    #: How much each node harms the outputs, if the best settings keep some nodes' precision for that.
    ranking: Sequence[Harm] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = plain(vars(self) | {"preset": str(self.preset)})
        document |= document.pop("bounds")
        return document


@guarding()
def tune(
    model: str | os.PathLike[str],
    config: GlowConfig | None = None,
    *,
    atol: float | None = None,
    min_cosine: float | None = None,
    mask: str | None = None,
    budget: float = 60,
    objective: Objective = "latency",
    inputs: str | os.PathLike[str] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    name: str = "tuned",
    out: str | os.PathLike[str] | None = None,
) -> Tuning:
    """Searches for about `budget` seconds, and writes the preset `name` in `out`, or else under `multirun/`.

    `atol`, `min_cosine` and `mask` are those of `check`. Without a bound, no precision is given up.
    Whatever `config` was given by any source stays fixed.
    """
    path = None if inputs is None else Path(inputs)
    recorder = Recorder(Workload(model, path, dims, seed), path, "tune")
    return Tuner(recorder, or_current(config), objective, Bounds(atol, min_cosine, mask), budget).run(
        name, out
    )


def _loss_of(changes: Changes) -> _Loss:
    return frozenset(each for each in changes.items() if each[0].startswith(("fp16.", "quantization.")))


class Tuner:
    def __init__(
        self,
        recorder: Recorder,
        config: GlowConfig,
        objective: Objective,
        bounds: Bounds,
        budget: float,
        fixed_groups: Collection[str] = (),
        progress: Callable[[float], None] = lambda seconds: None,
    ) -> None:
        require_optuna()
        if objective not in get_args(Objective):
            raise SettingsError(f"the objective is {objective!r}; expected one of {', '.join(_AIMS)}.")
        if not isinstance(budget, int | float) or not 0 < budget < inf:
            raise SettingsError(f"the budget is {budget!r}; expected a number of seconds above 0.")
        self._began, self._budget, self._progress = perf_counter(), budget, progress
        self._recorder, self._workload, self._config = recorder, recorder.workload, config
        self._objective: Objective = objective
        self._bounds, (atol, min_cosine, mask) = bounds, bounds
        relative = None if atol is None else 0
        self._criterion = Criterion(self._workload, relative, atol or 0, min_cosine=min_cosine, mask=mask)
        self._batches = list(self._workload.batches)
        flags = snapshot_of(config).registry.flags
        self._fixed = {
            *snapshot_of(config).given,
            *(key for key in flags if flags[key].group in fixed_groups),
        }
        self._fixed |= set() if bounds.allow_loss else LOSSY_FLAGS
        self._trials: dict[Choice, TuningTrial] = {}
        self._space: dict[Choice, Changes] = {}
        self._fixes: dict[_Loss, Fix] = {}
        self._least_cost = inf
        self._start: TuningTrial | None = None  # as the user gave it, without a fix
        self._is_calibrated = False

    def run(self, name: str, out: str | os.PathLike[str] | None) -> Tuning:
        source = self._recorder.model.source
        folder = user_path(out) if out else default_folder(source, f"tune-{datetime.now():%Y%m%d-%H%M%S}")
        path = preset_path(folder, name)
        will_record(folder)
        profile = (folder / f"{name}.profile.yaml").absolute()
        sizes = self._lay_out(None if self._workload.is_seeded else str(profile))
        origin = (0,) * len(sizes)
        costs = search(sizes, self._space, self._cost, self._has_time, self._workload.seed)
        winner = min(costs, key=costs.__getitem__)
        if costs[winner] == inf:
            raise Error(
                f"none of the {len(costs)} settings tried will do. At the start, "
                f"{self._trials[origin].reason}. Raise the tolerance or the budget, or fix fewer flags."
            )
        winner = self._without_idle_changes(winner)
        start, best, gain, gain_range = self._start or self._trials[origin], self._trials[winner], None, None
        ranking = self._fix_for(self._space[winner]).ranking
        if winner != origin and start.reason is None:
            if self._is_gain(found := self._duel(origin, winner)):
                start = start._replace(value=self._value(found.first))
                best = best._replace(value=self._value(found.second))
                gain, gain_range = found.ratio, (found.low, found.high)
            else:
                best, ranking = start, ()
        fixed = settings(self._config.changed())
        usage = ["--config-dir", str(folder), f"preset={name}", *fixed]
        tuning = Tuning(
            self._objective,
            self._bounds,
            best.settings,
            path,
            usage,
            start,
            best,
            gain,
            gain_range,
            candidates=len(self._space),
            trials=list(self._trials.values()),
            ranking=ranking,
        )
        if self._is_calibrated and PROFILE_FLAG not in best.settings:
            profile.unlink()
        self._keep(tuning, folder, source, fixed)
        return tuning

    def _lay_out(self, profile: str | None) -> list[int]:
        """Lists every choice whose changes can all act, and gives the number of alternatives of each knob."""
        first = self._batches[0]
        types = {name: ir.Type.of(array) for name, array in first.items()}
        function = self._workload.model.import_function(types, first).function
        knobs = knobs_for(function, self._config, self._objective, self._fixed, profile)
        backends = [each.backend for each in describe_devices(self._config, Journal()) if each.present]
        # Reversed, so that the earlier knobs vary first.
        for backwards in product(*(range(len(knob)) for knob in reversed(knobs))):
            choice = backwards[::-1]
            parts = [knob[picked] for knob, picked in zip(knobs, choice, strict=True)]
            if (changes := combined(self._config, parts, backends)) is not None:
                self._space[choice] = changes
        return list(map(len, knobs))

    def _has_time(self) -> bool:
        self._progress(perf_counter() - self._began)
        return self._seconds_left() > 0

    def _seconds_left(self) -> float:
        """For the search. Memory is exact, so it needs no measuring again."""
        share = 0.9 if self._objective == "memory" else _SEARCH_SHARE
        return self._began + self._budget * share - perf_counter()

    def _cost(self, choice: Choice) -> float:
        """Tries a choice. An error at the starting point goes to the user."""
        changes = self._space[choice]
        try:
            self._trials[choice], found = self._try_mended(changes)
        except Error as error:
            if not changes:
                raise
            self._trials[choice], found = TuningTrial(changes, reason=str(error)), inf
        self._least_cost = min(self._least_cost, found)
        return found

    def _try_mended(self, changes: Changes) -> tuple[TuningTrial, float]:
        """Settings that would be the best yet, but for their error, are given a fix."""
        trial, found, failing = self._try({**changes, **self._fix_for(changes).changes})
        if self._start is None:
            self._start = trial
        is_promising = found * (1 + MARGINS[self._objective]) < self._least_cost
        if failing and is_promising and _loss_of(changes) not in self._fixes and self._has_time():
            trials = Trials(self._criterion, self._config.replace(changes), failing, self._seconds_left() / 2)
            fix = keep_precision(trials, fixed=self._fixed | changes.keys())
            self._fixes[_loss_of(changes)] = fix if fix.changes else Fix({})
            if fix.changes:
                trial, found, failing = self._try({**changes, **fix.changes})
        return trial, inf if trial.reason else found

    def _fix_for(self, changes: Changes) -> Fix:
        return self._fixes.get(_loss_of(changes), Fix({}))

    def _try(self, changes: Changes) -> tuple[TuningTrial, float, Sequence[str]]:
        """With its cost, even if it will not do, and the batches in which its error is too large."""
        if PROFILE_FLAG in changes and not self._is_calibrated:
            calibrate(self._workload.source, self._batches, str(changes[PROFILE_FLAG]), self._config)
            self._is_calibrated = True
        config = self._config.replace(changes)
        with self._workload.trial(config) as network:
            accuracy, report = self._criterion.judge(network, config), network.report
            weights = sum(each["weight_bytes"] * len(each["devices"]) for each in report["partitions"])
            trial = TuningTrial(changes, None, accuracy.absolute, memory_bytes(report), weights)
            if idle := [key for key in changes if key in report["inert_flags"]]:
                return trial._replace(reason=f"{idle[0]} did nothing"), inf, ()
            seconds = min(_TRIAL_SECONDS, self._budget / 100)
            found = cost(network, self._batches, self._objective, seconds)
        if not accuracy.ok:
            reason = f"it is beyond the tolerance, since {accuracy.complaint}"
            return trial._replace(reason=reason), found, accuracy.worst_first
        return trial._replace(value=self._value(found)), found, ()

    def _without_idle_changes(self, winner: Choice) -> Choice:
        """Undoes each change in turn, last first, and keeps it only if that is measurably worse."""
        for knob in reversed(range(len(winner))):
            simpler = (*winner[:knob], 0, *winner[knob + 1 :])
            if simpler == winner or simpler not in self._space or not any(simpler):
                continue
            if simpler not in self._trials:
                self._cost(simpler)
            if self._trials[simpler].reason is None and not self._is_gain(self._duel(simpler, winner)):
                winner = simpler
        return winner

    def _duel(self, first: Choice, second: Choice) -> Duel:
        self._progress(perf_counter() - self._began)
        if self._objective == "memory":
            before, after = (self._trials[choice].value or 1 for choice in (first, second))
            ratio = before / after
            return Duel(before, after, ratio, ratio, ratio)
        configs = [self._config.replace(self._trials[choice].settings) for choice in (first, second)]
        with self._workload.trial(configs[0]) as one, self._workload.trial(configs[1]) as other:
            measures = [
                partial(cost, network, self._batches, self._objective, SLICE_SECONDS)
                for network in (one, other)
            ]
            for measure in measures:
                measure()  # compiles for the other batches, and warms the caches
            return duel(measures[0], measures[1], self._budget * (1 - _SEARCH_SHARE) / 4)

    def _is_gain(self, found: Duel) -> bool:
        return found.low > 1 + MARGINS[self._objective]

    def _value(self, found: float) -> float:
        if self._objective == "memory":
            return found
        return found * 1000 if self._objective == "latency" else 1 / found

    def _keep(self, tuning: Tuning, folder: Path, source: str, fixed: Sequence[str]) -> None:
        config = self._config.replace(tuning.settings)
        comments = [f"The {_AIMS[self._objective]} found for {Path(source).name}, {self._bounds}."]
        if fixed:
            comments.append(f"It was tuned beside: {shlex.join(fixed)}")
        rows = [row for row in rows_of(config) if row.definition.key in tuning.settings]
        write_preset(tuning.preset, export(rows, "yaml"), comments)
        self._recorder.outputs.clear()
        with self._workload.trial(config) as network:
            record = self._recorder.completed(config, network)
        record.origins.update(dict.fromkeys(tuning.settings, f"preset={tuning.preset.stem}"))
        write_record(folder, record, tuning.to_dict())
