"""The page that shows a sweep's table, with its charts."""

from pathlib import Path
from typing import Any

from glowcfg.experiments.sweeping.results import SHARED_CORES, Sweep

_BARS = 40


def write_sweep_page(sweep: Sweep[Any], path: Path) -> None:
    from glowcfg.output.pages import charts, render, write_page

    ranking, bars = sweep.ranking()
    page = render(
        "sweep.html",
        f"Sweep of {sweep.title}",
        rows=sweep.rows,
        columns=sweep.columns(),
        caveat=SHARED_CORES if sweep.has_shared_cores else None,
        trade_offs=sweep.trade_offs(),
        ranking=ranking,
        bars=charts.bars(bars[:_BARS]),
    )
    write_page(path, page)
