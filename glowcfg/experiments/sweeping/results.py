"""The one table that a sweep gives."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from glowcfg.experiments.record_file import RECORD_FILE
from glowcfg.experiments.sweeping.jobs import Result
from glowcfg.phrases import printable

SHARED_CORES = (
    "These timings were taken side by side on shared cores, so they are slower and noisier than alone."
)


@dataclass(frozen=True)
class Row:
    settings: dict[str, Any]
    ok: bool
    latency_ms: float | None
    #: The largest absolute difference from the float32 outputs.
    error: float | None
    memory_bytes: int | None
    inert_flags: list[str]
    #: Whether no other point is as good in latency, error and memory, and better in one of them.
    best: bool
    #: Whether another point ran at the same time on any of its cores.
    shared_cores: bool
    reason: str | None
    output: str | None
    record: str


@dataclass(frozen=True)
class Sweep:
    title: str
    folder: Path
    rows: Sequence[Row]

    @property
    def swept(self) -> list[str]:
        return list(self.rows[0].settings)

    @property
    def has_shared_cores(self) -> bool:
        return any(row.shared_cores for row in self.rows)

    def to_json(self) -> list[dict[str, Any]]:
        """A point that failed before its error could be measured has the reason in that place too."""
        return [asdict(row) | {"error": row.reason if row.error is None else row.error} for row in self.rows]

    def to_csv(self) -> str:
        columns = [name for name in Row.__annotations__ if name != "settings"]
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*(f"settings.{it}" if it in columns else _cell(it) for it in self.swept), *columns])
        for row in self.rows:
            writer.writerow(map(_cell, [*row.settings.values(), *(getattr(row, name) for name in columns)]))
        return text.getvalue()


def sweep_of(
    title: str, folder: Path, settings: Sequence[dict[str, Any]], results: Sequence[Result]
) -> Sweep:
    best, crowded = _best_trade_offs(results), _side_by_side(results)
    rows = [
        Row(
            settings[number],
            result["ok"],
            result["latency_ms"],
            result["error"],
            result["memory_bytes"],
            result["inert_flags"],
            number in best,
            number in crowded,
            result["reason"],
            result["output"],
            str(folder / str(number) / RECORD_FILE),
        )
        for number, result in enumerate(results)
    ]
    return Sweep(title, folder, rows)


def as_typed(value: object) -> str:
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return ",".join(map(as_typed, value))
    return value if isinstance(value, str) else json.dumps(value)


def _cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula. After an apostrophe, it stays text."""
    text = "" if value is None else as_typed(value)
    is_formula = isinstance(value, str | list) and text.lstrip().startswith(("=", "+", "-", "@"))
    return printable(f"'{text}" if is_formula else text)


def _best_trade_offs(results: Sequence[Result]) -> set[int]:
    costs = {
        number: (result["latency_ms"] or 0, result["error"] or 0, result["memory_bytes"] or 0)
        for number, result in enumerate(results)
        if result["ok"]
    }
    # In this order, only an earlier point can beat a later one, and it is no slower.
    front: set[int] = set()
    first_to_reach: dict[tuple[float, int], float] = {}
    for number in sorted(costs, key=costs.__getitem__):
        latency, error, memory = costs[number]
        rivals = (it for it in first_to_reach.items() if it != ((error, memory), latency))
        if not any(
            other_error <= error and other_memory <= memory for (other_error, other_memory), _ in rivals
        ):
            front.add(number)
            first_to_reach[error, memory] = latency
    return front


def _side_by_side(results: Sequence[Result]) -> set[int]:
    crowded: set[int] = set()
    latest: dict[tuple[str, int], int] = {}  # for each core, the point that has held it longest
    for number in sorted(range(len(results)), key=lambda number: results[number]["started"]):
        result = results[number]
        for core in result["cores"] if result["started"] else ():
            holder = latest.setdefault((result["host"], core), number)
            if holder != number and results[holder]["ended"] > result["started"]:
                crowded |= {holder, number}
            if result["ended"] > results[holder]["ended"]:
                latest[result["host"], core] = number
    return {number for number in crowded if results[number]["latency_ms"] is not None}
