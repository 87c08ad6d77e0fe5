"""Searches a program's settings for the best value of one metric."""

import random
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.search_path import PRESET
from glowcfg.errors import Error, SettingsError
from glowcfg.experiments.code import CodeLedger
from glowcfg.experiments.folders import default_folder, unused_folder
from glowcfg.experiments.metrics import why_unmeasured
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.experiments.sweeping.launching import Launch
from glowcfg.experiments.sweeping.points import SweepPoint, point_at
from glowcfg.experiments.sweeping.program_sweep import Terms, code_of, order_of, planned_record, table_of
from glowcfg.experiments.sweeping.results import PointResult, Sweep, SweepRow
from glowcfg.experiments.sweeping.running import write_results
from glowcfg.experiments.trials.programs import App
from glowcfg.experiments.tuning.preset import check_name, is_secret, preset_path, preset_text, write_preset
from glowcfg.experiments.tuning.ranges import ranges_in
from glowcfg.experiments.tuning.study import give_up, require_optuna, studying
from glowcfg.output.table import is_same
from glowcfg.phrases import counted
from glowcfg.problems import warn
from glowcfg.sources.command_line import Request, Word, hydra_word
from glowcfg.sources.overrides import shown_words

if TYPE_CHECKING:
    from optuna import Study, Trial

#: After so many draws in a row that were tried before, or are not allowed, nothing is taken to be left.
_MAX_IDLE_DRAWS = 200
#: So many draws that are not allowed, before any that is, mean a mistake on the line.
_MAX_MISTAKES = 20


class Budget(NamedTuple):
    trials: int
    seconds: float = inf
    seed: int = 0


@dataclass(frozen=True)
class ProgramTuning:
    best: SweepRow
    preset: Path
    #: The arguments that run the program with the preset, beside the settings that were fixed.
    usage: Sequence[str]
    trials: Sweep[SweepRow]

    def to_json(self) -> dict[str, Any]:
        [goal] = self.trials.goals
        return {
            "metric": goal.metric,
            "value": self.best.measures[goal.metric],
            "settings": self.best.settings,
            "preset": str(self.preset),
            "usage": self.usage,
            "best": self.best.to_json(),
            "trials": self.trials.to_json(),
        }


class ProgramTuner:
    def __init__(self, app: App, request: Request, terms: Terms, budget: Budget) -> None:
        require_optuna()
        self._launcher, self._request = Launcher.taken_from(app.checked(request), for_hydra=app.is_hydra)
        self._app, self._terms, self._budget, [self._goal] = app, terms, budget, terms.goals
        self._ranges = ranges_in(app.composer, self._request)
        self._chance = random.Random(budget.seed)
        self._points: list[SweepPoint[Config]] = []
        self._results: list[PointResult] = []
        self._mistakes: list[str] = []
        self._drawn: set[tuple[str, ...]] = set()

    def run(self, name: str, out: Path | None, on_trial: Callable[[int, SweepRow], None]) -> ProgramTuning:
        check_name(name)
        if out := out or self._launcher.folder:
            preset_path(out, name)
        deadline = time.monotonic() + self._budget.seconds
        with studying(min(10, max(3, self._budget.trials // 3)), self._budget.seed) as study:
            batch = self._next_batch(study)  # a mistake on the line shows here, before any folder is made
            out = out or unused_folder(default_folder(self._app.name, "tune"))
            launch = self._launch(out / f"{name}-trials")
            while batch:
                self._results += launch.run(list(batch)).values()
                table = self._table(launch.folder)
                for number, trial in batch.items():
                    row = table.rows[number]
                    cost = self._goal.cost(row.measures) if row.ok else None
                    study.tell(trial, inf if cost is None else cost)
                    on_trial(number, row)
                tuning = self._keep(table, name)
                batch = self._next_batch(study) if time.monotonic() < deadline else {}
        if self._mistakes:
            warn(f"{counted(len(self._mistakes), 'combination')} could not be tried: {self._mistakes[0]}")
        if tuning is None:
            raise Error(f"no trial gave a result: {self._why_no_result(table)} See {table.folder}.")
        self._warn_of_idle_settings(table)
        return replace(tuning, usage=[*tuning.usage, *self._words_that_load(tuning, name)])

    def _next_batch(self, study: "Study") -> "dict[int, Trial]":
        """By the numbers of their points."""
        batch: dict[int, Trial] = {}
        wanted, idle = min(self._launcher.width, self._budget.trials - len(self._points)), 0
        while len(batch) < wanted and idle < _MAX_IDLE_DRAWS:
            trial = study.ask()
            if point := self._new_point(tuple(it.suggested(trial) for it in self._ranges), idle):
                batch[len(self._points)], idle = trial, 0
                self._points.append(point)
            else:
                idle += 1
                give_up(study, trial)
                study.enqueue_trial({it.axis.name: it.at_random(self._chance) for it in self._ranges})
        return batch

    def _new_point(self, texts: tuple[str, ...], idle: int) -> SweepPoint[Config] | None:
        is_new = texts not in self._drawn
        self._drawn.add(texts)
        if not is_new and self._points:
            return None
        try:
            return point_at(self._request, [it.axis for it in self._ranges], texts, self._app.compose)
        except SettingsError as error:
            if not self._points and idle >= _MAX_MISTAKES:
                raise
            self._mistakes += [str(error)] if is_new else []
            return None

    def _launch(self, wanted: Path) -> Launch:
        self._launcher.check_folder(wanted)
        app, points, folder = self._app, self._points, unused_folder(wanted)
        order, record = partial(order_of, app, points), partial(planned_record, app, "tune", points)
        code = CodeLedger.begun(folder, code_of(app, points))
        return Launch(self._launcher, folder, order, record, code, self._terms.seconds, self._terms.strict)

    def _table(self, folder: Path) -> Sweep[SweepRow]:
        settings = [point.settings for point in self._points]
        return table_of(self._app.name, settings, self._terms.goals, folder, self._results)

    def _keep(self, table: Sweep[SweepRow], name: str) -> ProgramTuning | None:
        """After each batch, so that an interruption loses nothing."""
        write_results(table)
        number = next((at for at, row in enumerate(table.rows) if row.best), None)
        if number is None:
            worked = [row.measures for row in table.rows if row.ok]
            if worked and not any(self._goal.metric in measures for measures in worked):
                raise SettingsError(f"cannot tune, since {self._why_no_result(table)}")
            return None
        best, point, out = table.rows[number], self._points[number], table.folder.parent
        aim = "highest" if self._goal.maximizes else "lowest"
        withheld = [it.axis for it in self._ranges if is_secret(point, it.axis)]
        fixed = self._fixed([point.request.words[axis.position] for axis in withheld])
        comments = [
            f"The {aim} {self._goal.metric} found for {self._app.name}: {best.measures[self._goal.metric]}."
        ]
        comments += [f"It was tuned beside: {shlex.join(fixed)}"] if fixed else []
        path = preset_path(out, name)
        write_preset(
            path,
            preset_text(point, [it.axis for it in self._ranges if it.axis not in withheld]),
            comments,
            is_for_hydra=self._app.is_hydra,
        )
        return ProgramTuning(best, path, ["--config-dir", str(out), *fixed], table)

    def _warn_of_idle_settings(self, table: Sweep[SweepRow]) -> None:
        first, *others = [row.inert_flags for row in table.rows if row.ok]
        for key in first:
            if all(key in inert for inert in others):
                warn(f"{key} did nothing in any trial, so the result does not depend on it.")

    def _words_that_load(self, tuning: ProgramTuning, name: str) -> list[str]:
        """The choice of the preset, or the best settings themselves if no choice would give them."""
        point, folder = self._points[tuning.trials.rows.index(tuning.best)], tuning.preset.parent.parent
        choice = self._hydras_choice(name) if self._app.is_hydra else self._own_choice(name, folder, point)
        if choice:
            return [*choice.typed]
        registry = snapshot_of(point.config).registry
        searched = [it.axis for it in self._ranges if not is_secret(point, it.axis)]
        return [it for axis in searched for it in shown_words(point.request.words[axis.position], registry)]

    def _hydras_choice(self, name: str) -> Word | None:
        """It is appended, so that it comes after `_self_` and after any preset of the program's."""
        if any(option.startswith(("--config-dir=", "-cd=")) for option in self._app.search):
            warn("Hydra takes only one --config-dir, so give the best settings as they are.")
            return None
        has_presets = self._app.composer.search_path(self._request).has_group(PRESET)
        return hydra_word(f"{PRESET}@_global_" if has_presets else PRESET, name, "+")

    def _own_choice(self, name: str, folder: Path, point: SweepPoint[Config]) -> Word | None:
        """With a `+` if another preset has to stay. A variable or a config file is stronger than any."""
        request = self._request._replace(folders=(folder, *self._request.folders))
        for choice in (hydra_word(PRESET, name), hydra_word(PRESET, name, "+")):
            with suppress(SettingsError):
                loaded = self._app.compose(request.with_words([*self._fixed_words(), choice])).config
                if is_same(dict(snapshot_of(loaded).values), dict(snapshot_of(point.config).values)):
                    return choice
        warn("a variable or a config file overrules the preset, so give the best settings as they are.")
        return None

    def _fixed_words(self) -> list[Word]:
        searched = {it.axis.position for it in self._ranges}
        return [word for at, word in enumerate(self._request.words) if at not in searched]

    def _fixed(self, withheld: Sequence[Word]) -> list[str]:
        """The rest of the line and what the preset cannot hold, with secrets masked."""
        request, registry = self._request, snapshot_of(self._points[0].config).registry
        fixed = [*self._app.search, *(f"--config={file}" for file in request.files)]
        fixed += [f"--config-dir={folder}" for folder in reversed(request.folders)]
        fixed += [f"--config-name={request.config_name}"] if request.config_name else []
        for word in [*self._fixed_words(), *withheld]:
            fixed += shown_words(word, registry)
        return fixed

    def _why_no_result(self, table: Sweep[SweepRow]) -> str:
        worked = [row.measures for row in table.rows if row.ok]
        return str(why_unmeasured(self._goal, worked)) if worked else f"{table.rows[0].reason}."
