"""`sweep` on a program."""

from dataclasses import replace
from functools import partial
from typing import Any

from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.experiments.arguments import ARGUMENTS, FOLDER, GOALS, TIMEOUT
from glowcfg.cli.experiments.sweep_views import FORMATS, counting, note_checked, show_sweep
from glowcfg.cli.output import note
from glowcfg.cli.program import options_of
from glowcfg.experiments.metrics import why_unmeasured
from glowcfg.experiments.sweeping.program_sweep import Terms, sweep_program
from glowcfg.experiments.trials.programs import App

_ARGUMENTS = (
    ARGUMENTS,
    *GOALS,
    TIMEOUT,
    FOLDER,
    Argument("--strict", action="store_true", help="fail each point in which a setting did nothing"),
    Argument("--multirun", "-m", action="store_true", help="changes nothing here"),
)


def sweep_command(app: App) -> Command:
    return Command(
        "sweep",
        "Run each combination of settings such as lr=0.1,0.01, and put what main returns in one table.",
        partial(_sweep, replace(app, options=list(options_of(_ARGUMENTS)))),
        _ARGUMENTS,
        formats=FORMATS,
        composes=False,
        sweeps=lambda request: True,
    )


def _sweep(app: App, call: Invocation[Any]) -> None:
    options = call.options
    terms = Terms(options.goals or (), options.timeout, options.strict)
    with counting() as progress:
        sweep = sweep_program(app, call.request, terms, options.out, progress, note_checked)
    show_sweep(sweep, options.format)
    measures = [row.measures for row in sweep.rows if row.ok]
    for goal in terms.goals:
        if measures and (reason := why_unmeasured(goal, measures)):
            note(f"no point is best, since {reason}", "warning")
    if sweep.metric_names and not terms.goals:
        note(f"To mark the best points, add --minimize {sweep.metric_names[0]}, or --maximize.")
