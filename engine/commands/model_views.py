"""How the results of compiling and running a model are drawn."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple

from glowcfg.cli.output import console, note, table, text
from glowcfg.engine.commands.device_command import draw_devices
from glowcfg.phrases import counted

if TYPE_CHECKING:
    from rich.console import Console

    from glowcfg.engine.ir import Array
    from glowcfg.engine.tools.timing import Timing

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

    draw_devices(out, report)

    if report["effects"]:
        effects = table("Changed flag", "What it did")
        for key, effect in report["effects"].items():
            effects.add_row(text(key, "bold"), text(effect))
        out.print("", effects)


class OutputSummary:
    """Figures on each output, over all the batches."""

    def __init__(self) -> None:
        self._batches: dict[str, list[_Figures]] = {}

    def add(self, outputs: Mapping[str, "Array"]) -> None:
        import numpy as np

        for name, array in outputs.items():
            with np.errstate(all="ignore"):
                spread = (array.min(), array.sum(dtype=float), array.max()) if array.size else (inf, 0, -inf)
            broken = array.size - int(np.count_nonzero(np.isfinite(array)))
            figures = _Figures(array.dtype.name, array.shape, array.size, broken, *map(float, spread))
            self._batches.setdefault(name, []).append(figures)

    def draw(self, out: "Console") -> None:
        import numpy as np

        drawn = table("Output", "Type", "Shape", "Min", "Mean", "Max", right=("Min", "Mean", "Max"))
        for name, batches in self._batches.items():
            dtypes, shapes, sizes, _, lows, sums, highs = zip(*batches, strict=True)
            axes = (str(sizes[0]) if len(set(sizes)) == 1 else "*" for sizes in zip(*shapes, strict=False))
            figures = (np.min(lows), sum(sums) / sum(sizes), np.max(highs)) if any(sizes) else ()
            cells = [f"{figure:.4g}" for figure in figures]
            drawn.add_row(text(name, "bold"), dtypes[0], f"[{', '.join(axes)}]", *cells)
        out.print(drawn)

    @property
    def remarks(self) -> list[str]:
        return [
            f"{broken:,} of the {sum(each.size for each in batches):,} values of '{name}' are NaN or "
            "infinite. `glowcfg check` looks for the cause."
            for name, batches in self._batches.items()
            if (broken := sum(each.broken for each in batches))
        ]


class _Figures(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    size: int
    broken: int
    low: float
    total: float
    high: float


def draw_timing(out: "Console", timing: "Timing") -> None:
    headings = "Median ms", "Fastest", "90%", "99%", "Runs/s", "Runs"
    figures = timing.latency_ms, timing.fastest_ms, timing.p90_ms, timing.p99_ms
    drawn = table(*headings, right=headings)
    drawn.add_row(
        *(f"{figure:.4g}" for figure in figures), f"{timing.runs_per_second:,.1f}", f"{timing.runs:,}"
    )
    out.print(drawn)


def warn_about(report: Report, remarks: Sequence[str]) -> None:
    from glowcfg.reads.verdict import sentences

    for path in report["files"]:
        note(f"Wrote {path}.")
    if slow := report["numpy_steps"]:
        named = ", ".join(slow[:_NAMED_NUMPY_STEPS]) + (", ..." if len(slow) > _NAMED_NUMPY_STEPS else "")
        note(f"NumPy runs {counted(len(slow), 'node')} with no C kernel: {named}", "warning")
    if shaping := ", ".join(report["shaping_inputs"]):
        note(
            f"A shape depends on the values of {shaping}, so part of the model runs while it compiles, and "
            "other values compile again. Times leave that out.",
            "warning",
        )
    for remark in *sentences(report["inert"]), *remarks:
        note(remark, "warning")
