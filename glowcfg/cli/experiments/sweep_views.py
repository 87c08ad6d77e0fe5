"""How any program shows a sweep: its progress, and its table."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glowcfg.cli.output import console, note, print_json, table, text
from glowcfg.phrases import counted

if TYPE_CHECKING:
    from glowcfg.experiments.sweeping.results import Sweep

FORMATS = ("text", "json", "csv")
_CHECKED_PER_LINE = 500  # a second or two


def note_checked(done: int, total: int) -> None:
    if done % _CHECKED_PER_LINE == 0:
        note(f"Checked {done:,} of {total:,} points.")


@contextmanager
def counting() -> Iterator[Callable[[Path, int, int], None]]:
    """Shows finished points on standard error: as a bar in a terminal, and elsewhere as lines."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    stderr = console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), "points", TimeElapsedColumn()
    bar = Progress(*columns, console=stderr, transient=True, refresh_per_second=2)

    def show(folder: Path, done: int, total: int) -> None:
        if not bar.task_ids:
            earlier = f"; {done} finished earlier" if done else ""
            note(f"Sweeping {counted(total, 'point')} in {folder}{earlier}.")
            bar.add_task("", total=total, completed=done)
        elif stderr.is_terminal:
            bar.update(bar.task_ids[0], completed=done)
        else:
            note(f"{done} of {total} done.")

    try:
        with bar if stderr.is_terminal else nullcontext():
            yield show
    except KeyboardInterrupt:
        if bar.task_ids:
            note("Interrupted. The finished points are kept, and the same command resumes the sweep.")
        raise


def show_sweep(sweep: "Sweep[Any]", form: str) -> None:
    from glowcfg.experiments.sweeping.results import SHARED_CORES

    if form == "text":
        _draw(sweep)
    else:
        if form == "json":
            print_json(sweep.to_json())
        else:
            sys.stdout.write(sweep.to_csv())
        if sweep.has_shared_cores:
            note(SHARED_CORES, "warning")
    sys.stdout.flush()
    if failed := sum(not row.ok for row in sweep.rows):
        note(f"{failed} of {counted(len(sweep.rows), 'point')} failed.", "warning")
    note(f"Wrote results.json, results.csv, results.html and each point's record in {sweep.folder}.")


def _draw(sweep: "Sweep[Any]") -> None:
    from glowcfg.experiments.sweeping.results import SHARED_CORES

    out, columns = console(), sweep.columns()
    numbers = tuple(column.heading for column in columns if column.is_number)
    drawn = table("#", *(column.heading for column in columns), "", right=("#", *numbers))
    for number, row in enumerate(sweep.rows):
        verdict = text("best", "bold green") if row.best else text("" if row.ok else "failed", "bold red")
        drawn.add_row(text(number, "dim"), *(text(column.cells[number]) for column in columns), verdict)
    out.print(drawn)
    failures: dict[str, list[str]] = {}
    for number, row in enumerate(sweep.rows):
        if row.reason:
            failures.setdefault(" ".join(row.reason.split()), []).append(f"#{number}")
    if failures or sweep.has_shared_cores:
        out.print()
    for reason, failed in failures.items():
        out.print(text(f"{' '.join(failed)}:", "bold red"), text(reason), soft_wrap=True)
    if sweep.has_shared_cores:
        out.print(text(SHARED_CORES, "yellow"), soft_wrap=True)
