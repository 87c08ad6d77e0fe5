"""A sweep's table as cells of text, and the page that shows it with a chart."""

from pathlib import Path
from typing import NamedTuple

from glowcfg.experiments.sweeping.results import SHARED_CORES, Row, Sweep, as_typed
from glowcfg.phrases import size

_BARS = 40


class Column(NamedTuple):
    heading: str
    cells: list[str]
    is_number: bool = False


def columns_of(sweep: Sweep) -> list[Column]:
    """The settings, and then each measurement that some point has."""
    rows = sweep.rows
    settings = [Column(key, [as_typed(row.settings[key]) for row in rows]) for key in sweep.swept]
    measured = [
        Column("Latency ms", [_latency(row) for row in rows], True),
        Column("Error", ["" if row.error is None else f"{row.error:.2g}" for row in rows], True),
        Column("Memory", ["" if row.memory_bytes is None else size(row.memory_bytes) for row in rows], True),
        Column("Inert flags", [", ".join(row.inert_flags) for row in rows]),
        Column("Output", [row.output or "" for row in rows]),
    ]
    return [*settings, *(column for column in measured if any(column.cells))]


def write_sweep_page(sweep: Sweep, path: Path) -> None:
    from glowcfg.output.pages import charts, render, write_page

    timed = [(f"#{number}", row) for number, row in enumerate(sweep.rows) if row.ok]
    errors = [
        charts.Point(row.latency_ms or 0, row.error, name, row.best)
        for name, row in timed
        if row.error is not None
    ]
    bars = [
        charts.Bar(f"{name} {label_of(row)}", row.latency_ms or 0, f"{_latency(row)} ms", row.best)
        for name, row in timed
    ]
    page = render(
        "sweep.html",
        f"Sweep of {sweep.title}",
        rows=sweep.rows,
        columns=columns_of(sweep),
        caveat=SHARED_CORES if sweep.has_shared_cores else None,
        trade_offs=errors and charts.scatter(errors, "latency (ms)", "largest absolute error"),
        latencies=charts.bars(sorted(bars, key=lambda bar: bar.value)[:_BARS]),
    )
    write_page(path, page)


def label_of(row: Row) -> str:
    return " ".join(f"{key}={as_typed(value)}" for key, value in row.settings.items())


def _latency(row: Row) -> str:
    if row.latency_ms is None:
        return ""
    return f"{row.latency_ms:,.0f}" if row.latency_ms >= 100 else f"{row.latency_ms:#.3g}"
