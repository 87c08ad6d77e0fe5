"""How a replay and a tuning are drawn."""

from collections.abc import Sequence

from rich.console import Console

from glowcfg.cli.output import table, text
from glowcfg.engine.tools.experiments.replay import Replay
from glowcfg.engine.tools.tuning.tuner import Tuning, TuningTrial
from glowcfg.engine.tools.typed_settings import settings, shell_line
from glowcfg.phrases import size

_LISTED = 10
_GAINS = {"latency": "as fast", "throughput": "the throughput", "memory": "smaller"}


def draw_replay(out: Console, replay: Replay) -> None:
    is_plan = replay.compared == "plan"
    if replay.identical:
        out.print(
            text("The plan is identical." if is_plan else "The outputs are bit-identical.", "bold green")
        )
    else:
        more = len(replay.differences) - _LISTED
        listed = ", ".join(replay.differences[:_LISTED]) + (f" and {more} more" if more > 0 else "")
        verdict = text("The plan differs:" if is_plan else "The outputs differ:", "bold red")
        out.print(verdict, text(f"{listed}."), soft_wrap=True)
    for change in replay.changes:
        out.print(text(f"  {change}"), soft_wrap=True)


def draw_tuning(out: Console, tuning: Tuning, workload: Sequence[str]) -> None:
    heading = {"latency": ["Latency ms"], "throughput": ["Runs/s"], "memory": []}[tuning.objective]
    numbers = (*heading, "Error", "Memory", "Weights")
    drawn = table("", *numbers, right=numbers)
    drawn.add_row("start", *_cells(tuning.start, bool(heading)))
    if tuning.settings:
        drawn.add_row("tuned", *_cells(tuning.best, bool(heading)), style="bold")
    out.print(drawn, "")
    out.print(f"Tried {len(tuning.trials)} of {tuning.candidates} candidates.", end=" ")
    if not tuning.settings:
        out.print(
            text("None is better by more than the noise, so the preset is empty.", "bold"), soft_wrap=True
        )
        return
    out.print(text(_verdict(tuning), "bold green"), soft_wrap=True)
    for setting in settings(tuning.settings):
        out.print(text(f"  {setting}", "cyan"), soft_wrap=True)
    out.print("", "To use it:", sep="\n")
    out.print(text("  " + shell_line(["glowcfg", "run", *workload, *tuning.usage])), soft_wrap=True)


def _verdict(tuning: Tuning) -> str:
    if tuning.gain is None or tuning.gain_range is None:
        return "The start is beyond the tolerance, and this is within it:"
    low, high = tuning.gain_range
    noise = "" if low == high else f" ({low:.2f} to {high:.2f}, measured in turn with the start)"
    return f"The best is {tuning.gain:.2f} times {_GAINS[tuning.objective]}{noise}:"


def _cells(trial: TuningTrial, is_timed: bool) -> list[str]:
    cells = [f"{trial.error:.2g}", size(trial.memory_bytes or 0), size(trial.weight_bytes or 0)]
    return [_rounded(trial.value), *cells] if is_timed else cells


def _rounded(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
