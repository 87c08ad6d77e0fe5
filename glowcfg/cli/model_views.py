"""How the results of compiling and running a model are drawn."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from glowcfg.cli.output import console, note, table, text

if TYPE_CHECKING:
    from rich.console import Console

    from glowcfg.engine.ir import Array
    from glowcfg.workflows.timing import Timing

Report = Mapping[str, Any]

_LONG_WORK_SECONDS = 2
_NAMED_NUMPY_STEPS = 3


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Shows work on standard error: as a bar in a terminal, and elsewhere as a line if it takes long."""
    stderr = console(stderr=True)
    if not stderr.is_terminal:
        timer = threading.Timer(_LONG_WORK_SECONDS, note, [f"{description} ..."])
        timer.start()
        try:
            yield lambda done: None
        finally:
            timer.cancel()
        return

    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=stderr, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(text(description).plain, total=total)
        yield lambda done: bar.update(task, completed=done)


def draw_compilation(out: "Console", report: Report) -> None:
    from rich.filesize import decimal

    tensors = table("", "Tensor", "Type", "Shape")
    for role in ("input", "output"):
        for name, tensor in report[f"{role}s"].items():
            tensors.add_row(text(role, "dim"), text(name, "bold"), tensor["type"], str(tensor["shape"]))
    out.print(tensors, "")

    passes = table("Pass", "Rewrites", "Nodes", "ms", right=("Rewrites", "Nodes", "ms"))
    for each in report["passes"]:
        if each["rewrites"]:
            passes.add_row(
                text(each["name"]), f"{each['rewrites']:,}", f"{each['nodes_added']:+,}", f"{each['ms']:.1f}"
            )
    if idle := [each["ms"] for each in report["passes"] if not each["rewrites"]]:
        passes.add_row(f"{len(idle)} with nothing to do", "0", "+0", f"{sum(idle):.1f}", style="dim")
    out.print(passes, "")

    kinds = sorted(report["nodes"].items(), key=lambda item: -item[1])
    counts = ", ".join(f"{kind} {count:,}" for kind, count in kinds)
    out.print(text(f"{sum(report['nodes'].values()):,} nodes:", "bold"), text(counts), end="\n\n")

    partitions = table("Partition", "Backend", "Devices", "Memory", right=("Memory",))
    for each in report["partitions"]:
        devices = ", ".join(map(str, each["devices"]))
        partitions.add_row(text(each["name"]), each["backend"], devices, decimal(each["bytes"]))
    out.print(partitions)

    if report["effects"]:
        effects = table("Changed flag", "What it did")
        for key, effect in report["effects"].items():
            effects.add_row(text(key, "bold"), text(effect))
        out.print("", effects)


def draw_outputs(out: "Console", outputs: Mapping[str, "Array"]) -> None:
    import numpy as np

    drawn = table("Output", "Type", "Shape", "Min", "Mean", "Max", right=("Min", "Mean", "Max"))
    for name, array in outputs.items():
        with np.errstate(all="ignore"):
            figures = (array.min(), array.mean(dtype=float), array.max()) if array.size else ()
        cells = [f"{float(figure):.4g}" for figure in figures]
        drawn.add_row(text(name, "bold"), array.dtype.name, str(list(array.shape)), *cells)
    out.print(drawn)
    for name, array in outputs.items():
        if broken := array.size - np.count_nonzero(np.isfinite(array)):
            note(f"{broken:,} of the {array.size:,} values of '{name}' are NaN or infinite.", "warning")


def draw_timing(out: "Console", timing: "Timing") -> None:
    headings = "Median ms", "Fastest", "90%", "99%", "Runs/s", "Runs"
    figures = timing.latency_ms, timing.fastest_ms, timing.p90_ms, timing.p99_ms
    drawn = table(*headings, right=headings)
    drawn.add_row(
        *(f"{figure:.4g}" for figure in figures), f"{timing.runs_per_second:,.1f}", f"{timing.runs:,}"
    )
    out.print(drawn)


def warn_about(report: Report) -> None:
    for path in report["files"]:
        note(f"Wrote {path}.")
    if slow := report["numpy_steps"]:
        named = ", ".join(slow[:_NAMED_NUMPY_STEPS]) + (", ..." if len(slow) > _NAMED_NUMPY_STEPS else "")
        note(f"{len(slow)} node(s) have no C kernel, and run in NumPy: {named}", "warning")
    for key in report["inert_flags"]:
        note(f"{key} had no effect on this model.", "warning")
