"""A sweep of a program's settings, whose columns are what its `main` returns."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from glowcfg.composition.config import Config
from glowcfg.experiments.metrics import Goal
from glowcfg.experiments.records.record_file import RunRecord
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.experiments.sweeping.points import Checked, SweepPoint, points_of
from glowcfg.experiments.sweeping.results import PointResult, Sweep, SweepRow, rows_of_results
from glowcfg.experiments.sweeping.running import Progress, SweepPlan, run_sweep
from glowcfg.experiments.trials.programs import App, TrialOrder
from glowcfg.sources.command_line import Request


class Terms(NamedTuple):
    """How a program's points are run and judged."""

    goals: Sequence[Goal] = ()
    seconds: float | None = None
    strict: bool = False


def sweep_program(
    app: App, request: Request, terms: Terms, out: Path | None, progress: Progress, checked: Checked
) -> Sweep[SweepRow]:
    launcher, request = Launcher.taken_from(app.checked(request), for_hydra=app.is_hydra)
    points = points_of(app.composer, request, known_only=app.known_only, options=app.options, checked=checked)
    settings = [point.settings for point in points]
    plan = SweepPlan(
        app.name,
        settings,
        partial(order_of, app, points),
        partial(planned_record, app, "sweep", points),
        partial(table_of, app.name, settings, terms.goals),
        code=code_of(app, points),
        seconds=terms.seconds,
        strict=terms.strict,
    )
    return run_sweep(plan, launcher, out, progress)


def order_of(app: App, points: Sequence[SweepPoint[Config]], number: int) -> TrialOrder:
    request, composition = points[number].request, points[number].composition
    return app.order(composition.config, app.numbered(app.arguments(request, composition), number))


def planned_record(app: App, command: str, points: Sequence[SweepPoint[Config]], number: int) -> RunRecord:
    request, composition = points[number].request, points[number].composition
    return app.record(command, composition.config, app.arguments(request, composition), request)


def code_of(app: App, points: Iterable[SweepPoint[Config]]) -> list[str]:
    """A Hydra program reads its config files again for each point, so they count as its code."""
    layers = (layer for point in points for layer in point.composition.layers if app.is_hydra)
    paths = {app.file, *(layer.file.path for layer in layers)}
    return [*app.code, *(str(path.resolve()) for path in paths if path.is_file())]


def table_of(
    title: str,
    settings: Sequence[dict[str, Any]],
    goals: Sequence[Goal],
    folder: Path,
    results: Sequence[PointResult],
) -> Sweep[SweepRow]:
    return Sweep(title, folder, rows_of_results(SweepRow, folder, settings, results, goals), goals)
