"""How each point of a sweep went, and the one table of them all."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from glowcfg.errors import Error
from glowcfg.experiments.metrics import Goal, best_trade_offs, flattened
from glowcfg.experiments.records.record_file import RECORD, RECORD_FILE
from glowcfg.origin import Origin
from glowcfg.phrases import abridge, printable
from glowcfg.sources.data_file import bind_stored

if TYPE_CHECKING:
    from glowcfg.output.pages.charts import Bar, Scatter

SHARED_CORES = (
    "These timings were taken side by side on shared cores, so they are slower and noisier than alone."
)
#: The column with the time that a point's process took.
SECONDS = "seconds"


@dataclass(frozen=True)
class PointResult:
    """It stands in the point's record."""

    ok: bool
    reason: str | None
    inert_flags: list[str]
    #: The last line that it printed.
    output: str | None
    was_stopped: bool
    #: Where and when it ran, to tell whether another point ran beside it.
    host: str
    cores: list[int]
    started: float
    ended: float
    metrics: dict[str, Any] = field(default_factory=dict)


def lost_result(reason: str) -> PointResult:
    return PointResult(False, reason, [], None, was_stopped=True, host="", cores=[], started=0, ended=0)


def result_in(path: Path) -> PointResult:
    try:
        return bind_stored(RECORD.read(path).result, PointResult, Origin("file", str(path)), "result")
    except Error as error:
        raise Error(f"{error} Delete the file to run that point again.") from None


@dataclass(frozen=True)
class SweepRow:
    settings: dict[str, Any]
    ok: bool
    metrics: dict[str, Any]
    seconds: float | None
    inert_flags: list[str]
    #: Whether no other point is as good in every goal, and better in one.
    best: bool
    #: Whether another point ran at the same time on any of its cores.
    shared_cores: bool
    reason: str | None
    output: str | None
    record: str

    @property
    def measures(self) -> dict[str, object]:
        """What a goal may name."""
        return _measures(self.metrics, self.seconds)

    @property
    def label(self) -> str:
        return " ".join(f"{key}={as_typed(value)}" for key, value in self.settings.items())

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    def to_cells(self) -> dict[str, object]:
        """Its columns in CSV, after the settings."""
        own = {name: value for name, value in vars(self).items() if name not in ("settings", "metrics")}
        metrics = {f"metrics.{name}" if name in own else name: it for name, it in flattened(self.metrics)}
        return own | metrics


R = TypeVar("R", bound=SweepRow)


class Column(NamedTuple):
    heading: str
    cells: list[str]
    is_number: bool = False


@dataclass(frozen=True)
class Sweep(Generic[R]):
    title: str
    folder: Path
    rows: Sequence[R]
    goals: Sequence[Goal] = ()

    @property
    def swept(self) -> list[str]:
        return list(self.rows[0].settings)

    @property
    def has_shared_cores(self) -> bool:
        return any(row.shared_cores for row in self.rows)

    @property
    def metric_names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name, _ in flattened(row.metrics)))

    def to_json(self) -> list[dict[str, Any]]:
        return [row.to_json() for row in self.rows]

    def to_csv(self) -> str:
        cells, text = [row.to_cells() for row in self.rows], io.StringIO()
        names = list(dict.fromkeys(name for row in cells for name in row))
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_cell, [*(f"settings.{it}" if it in names else it for it in self.swept), *names]))
        for row, own in zip(self.rows, cells, strict=True):
            writer.writerow(map(_cell, [*row.settings.values(), *map(own.get, names)]))
        return text.getvalue()

    def columns(self) -> list[Column]:
        """For people: the settings, and then each finding that some point has."""
        findings = [
            *self.measured(),
            Column("Inert flags", [", ".join(row.inert_flags) for row in self.rows]),
            Column("Output", [row.output or "" for row in self.rows]),
        ]
        settings = [Column(key, [as_typed(row.settings[key]) for row in self.rows]) for key in self.swept]
        return [*settings, *(column for column in findings if any(column.cells))]

    def measured(self) -> list[Column]:
        measures = [row.measures for row in self.rows]
        names = dict.fromkeys([*(goal.metric for goal in self.goals), *self.metric_names, SECONDS])
        return [Column(name, [as_figure(it.get(name)) for it in measures], True) for name in names]

    def ranking(self) -> "tuple[str, list[Bar]]":
        """The title and the bars of a chart of the points, the best first."""
        from glowcfg.output.pages.charts import Bar

        goal = self.goals[0] if self.goals else Goal(SECONDS)
        costs = [(goal.cost(row.measures), at, row) for at, row in enumerate(self.rows) if row.ok]
        bars = [
            Bar(f"#{at} {row.label}", abs(cost or 0), as_figure(row.measures[goal.metric]), row.best)
            for cost, at, row in sorted(it for it in costs if it[0] is not None)
        ]
        return f"The points with the {'highest' if goal.maximizes else 'lowest'} {goal.metric}", bars

    def trade_offs(self) -> "tuple[str, Scatter] | None":
        """The title and the chart of one measure against another, if two are worth it."""
        return None


S = TypeVar("S", bound=Sweep[Any])


def rows_of_results(
    kind: type[R],
    folder: Path,
    settings: Sequence[dict[str, Any]],
    results: Sequence[PointResult],
    goals: Sequence[Goal],
) -> list[R]:
    seconds = [round(it.ended - it.started, 3) if it.started else None for it in results]
    costs = {}
    for number, result in enumerate(results):
        own = [goal.cost(_measures(result.metrics, seconds[number])) for goal in goals]
        if result.ok and goals and None not in own:
            costs[number] = [cost or 0 for cost in own]
    best, crowded = best_trade_offs(costs), _side_by_side(results)
    return [
        kind(
            settings[number],
            result.ok,
            dict(result.metrics),
            seconds[number],
            list(result.inert_flags),
            number in best,
            number in crowded,
            result.reason,
            result.output,
            str(folder / str(number) / RECORD_FILE),
        )
        for number, result in enumerate(results)
    ]


def as_typed(value: object) -> str:
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return ",".join(map(as_typed, value))
    return value if isinstance(value, str) else json.dumps(value)


def as_figure(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.5g}" if isinstance(value, float) else abridge(as_typed(value), 40)


def _measures(metrics: dict[str, Any], seconds: float | None) -> dict[str, object]:
    return {SECONDS: seconds, **dict(flattened(metrics))}


def _cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula. After an apostrophe, it stays text."""
    text = "" if value is None else as_typed(value)
    is_formula = isinstance(value, str | list) and text.lstrip().startswith(("=", "+", "-", "@"))
    return printable(f"'{text}" if is_formula else text)


def _side_by_side(results: Sequence[PointResult]) -> set[int]:
    crowded: set[int] = set()
    latest: dict[tuple[str, int], int] = {}  # for each core, the point that has held it longest
    for number in sorted(range(len(results)), key=lambda number: results[number].started):
        result = results[number]
        for core in result.cores:
            holder = latest.setdefault((result.host, core), number)
            if holder != number and results[holder].ended > result.started:
                crowded |= {holder, number}
            if result.ended > results[holder].ended:
                latest[result.host, core] = number
    return {number for number in crowded if results[number].ok or results[number].metrics}
