"""The table of a model's sweep, whose points have three measures."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glowcfg.experiments.metrics import Goal
from glowcfg.experiments.sweeping.results import Column, PointResult, Sweep, SweepRow, rows_of_results
from glowcfg.phrases import size

if TYPE_CHECKING:
    from glowcfg.output.pages.charts import Bar, Scatter

_GOALS = (Goal("latency_ms"), Goal("error"), Goal("memory_bytes"))
_COLUMNS = (
    "ok",
    *(goal.metric for goal in _GOALS),
    "inert_flags",
    "best",
    "shared_cores",
    "reason",
    "output",
    "record",
)


class ModelRow(SweepRow):
    @property
    def latency_ms(self) -> float | None:
        return self.metrics.get("latency_ms")

    @property
    def error(self) -> float | None:
        """The largest absolute difference from the float32 outputs."""
        return self.metrics.get("error")

    @property
    def memory_bytes(self) -> int | None:
        return self.metrics.get("memory_bytes")

    def to_cells(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in _COLUMNS}

    def to_json(self) -> dict[str, Any]:
        """A point that failed before its error could be measured has the reason in that place too."""
        error = self.reason if self.error is None else self.error
        return {"settings": self.settings, **self.to_cells(), "error": error}


class ModelSweep(Sweep[ModelRow]):
    def measured(self) -> list[Column]:
        rows = self.rows
        return [
            Column("Latency ms", [_latency(row) for row in rows], True),
            Column("Error", ["" if row.error is None else f"{row.error:.2g}" for row in rows], True),
            Column("Memory", ["" if it.memory_bytes is None else size(it.memory_bytes) for it in rows], True),
        ]

    def ranking(self) -> "tuple[str, list[Bar]]":
        return "The fastest points", [bar._replace(text=f"{bar.text} ms") for bar in super().ranking()[1]]

    def trade_offs(self) -> "tuple[str, Scatter] | None":
        from glowcfg.output.pages.charts import Point, scatter

        points = [
            Point(row.latency_ms or 0, row.error, f"#{number}", row.best)
            for number, row in enumerate(self.rows)
            if row.ok and row.error is not None
        ]
        if not points:
            return None
        return "Error against latency", scatter(points, "latency (ms)", "largest absolute error")


def model_table(
    title: str, settings: Sequence[dict[str, Any]], folder: Path, results: Sequence[PointResult]
) -> ModelSweep:
    return ModelSweep(title, folder, rows_of_results(ModelRow, folder, settings, results, _GOALS), _GOALS)


def _latency(row: ModelRow) -> str:
    if row.latency_ms is None:
        return ""
    return f"{row.latency_ms:,.0f}" if row.latency_ms >= 100 else f"{row.latency_ms:#.3g}"
