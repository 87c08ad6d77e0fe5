"""`bisect`, `replay`, `sweep` and `tune` on the program that `--app` names."""

import itertools
import shlex
import sys
from argparse import ArgumentTypeError
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from glowcfg.apps.loading import open_app, search_options
from glowcfg.apps.script import Script, run_script
from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.dispatch import run
from glowcfg.cli.experiments import bisect_command
from glowcfg.cli.experiments.arguments import ARGUMENTS, FOLDER, GOALS, TIMEOUT, duration
from glowcfg.cli.experiments.sweep_command import sweep_command
from glowcfg.cli.output import note, print_json
from glowcfg.cli.own.signature import CommandChoice
from glowcfg.cli.program import Program, options_of
from glowcfg.errors import SettingsError
from glowcfg.experiments.bisecting.apps import bisect_app
from glowcfg.experiments.records.record_file import RECORD, names_record, record_path
from glowcfg.experiments.replay import replay_program
from glowcfg.experiments.sweeping.program_sweep import Terms
from glowcfg.experiments.sweeping.results import SweepRow, as_figure
from glowcfg.experiments.trials.hosting import hosting
from glowcfg.experiments.trials.programs import App
from glowcfg.experiments.tuning.program_tuner import Budget, ProgramTuner
from glowcfg.files import user_path
from glowcfg.phrases import printable

_TRIALS = 20


def run_line(script: Script, arguments: list[str]) -> int:
    app = _opened(script, arguments)
    if word := _subcommand_in(app, arguments):  # it decides which flags and arguments there are
        app = _opened(script._replace(entry=partial(run_script, script, [word])), arguments)
        app = replace(app, subcommand=word)
    if app.is_hydra:
        search, arguments = search_options(arguments)  # the program's Hydra has taken them
        command = [sys.executable, "-m", "glowcfg", "run", "--app", script.name, *search]
        app = replace(app, command=command, search=search)
    program = Program(app.composer, [*(_bound(it, app) for it in _COMMANDS), sweep_command(app)])
    return run(program, program.read(arguments))


def _opened(script: Script, arguments: list[str]) -> App:
    with hosting(stops=False) as hosted:
        composer = open_app(script, arguments)
    return App(script.name, script.path, composer, script.command, hosted.known_only, hosted.wanted)


def _subcommand_in(app: App, arguments: list[str]) -> str | None:
    """The program's own, which a record on the line may name too."""
    if not isinstance(app.wanted, CommandChoice):
        return None
    typed = list(arguments)
    typed.remove(next(it for it in arguments if it in ("sweep", *(command.name for command in _COMMANDS))))
    records = (RECORD.read(record_path(it)) for it in typed if "replay" in arguments and names_record(it))
    words = itertools.chain(typed, (record.arguments[0] for record in records if record.arguments))
    return next((word for word in words if word in app.wanted.summaries), None)


def _bound(command: Command, app: App) -> Command:
    work: Any = command.run
    return command._replace(run=partial(work, replace(app, options=list(options_of(command.all_arguments)))))


def _bisect(app: App, call: Invocation[Any]) -> None:
    text = call.options.good or ""
    good = record_path(text) if text and names_record(text) else bisect_command.shell_words(text, "--good")
    bisect_command.investigate(call, app.name, partial(bisect_app, app, good), for_hydra=app.is_hydra)


def _replay(app: App, call: Invocation[Any]) -> int:
    named = next(word for word in call.request.words if word.typed == (call.options.record,))
    words = list(call.request.words)
    words.remove(named)
    output = 2 if call.wants_json else None
    request, path = call.request.with_words(words), record_path(call.options.record)
    rerun = replay_program(app, request, path, call.options.out, output)
    if call.wants_json:
        print_json(rerun.to_json())
    for difference in rerun.differences:
        note(f"unlike the record: {difference}.", "warning")
    for change in rerun.changes:
        note(f"Since the record: {change}.")
    return rerun.status


def _tune(app: App, call: Invocation[Any]) -> None:
    options = call.options
    if len(options.goals or ()) != 1:
        raise SettingsError(
            "tune needs one goal: --minimize METRIC or --maximize METRIC. If main returns a bare number, the "
            "metric is called value."
        )
    [goal] = options.goals

    def note_trial(number: int, row: SweepRow) -> None:
        result = row.reason or f"{goal.metric} {as_figure(row.measures.get(goal.metric))}"
        note(f"Trial {number}, {row.label}: {result}")

    trials = options.trials or (sys.maxsize if options.budget else _TRIALS)
    budget = Budget(trials, options.budget or inf, options.seed)
    tuner = ProgramTuner(app, call.request, Terms([goal], options.timeout), budget)
    tuning = tuner.run(options.name, options.out, note_trial)
    if call.wants_json:
        print_json(tuning.to_json())
    else:
        best = f"{goal.metric} {as_figure(tuning.best.measures[goal.metric])}"
        print(printable(f"The best of {len(tuning.trials.rows)} trials has {best}: {tuning.best.label}"))
        print(printable(f"To run with it, give the program: {shlex.join(tuning.usage)}"))
    note(f"Wrote {tuning.preset}, and the table of all trials in {tuning.trials.folder}.")


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and int(text)):
        raise ArgumentTypeError(f"expected an integer from 1, but got {text!r}")
    return int(text)


def _command(name: str, summary: str, work: Any, *arguments: Argument, sweeps: bool = False) -> Command:
    return Command(name, summary, work, arguments, composes=False, sweeps=lambda request: sweeps)


_COMMANDS = (
    _command(
        "bisect",
        bisect_command.SUMMARY,
        _bisect,
        ARGUMENTS,
        Argument("--good", metavar="SETTINGS", help="settings with which it works, in quotes, or a record"),
        TIMEOUT,
        FOLDER,
    ),
    _command(
        "replay",
        "Run the program with the values of a record.",
        _replay,
        Argument("record", metavar="RECORD", help="a record.json, or the folder that holds it"),
        ARGUMENTS,
        Argument("--out", type=user_path, metavar="DIR", help="where the replay's own record goes"),
    ),
    _command(
        "tune",
        "Search ranges such as 'lr=interval(0.001,0.1)' for the best metric, and save a preset.",
        _tune,
        ARGUMENTS,
        *GOALS,
        Argument("--trials", type=_count, metavar="N", help=f"how many runs to make; by default, {_TRIALS}"),
        Argument("--budget", type=duration, metavar="TIME", help="such as 2h; no run starts after it"),
        TIMEOUT,
        Argument("--seed", type=int, default=0, metavar="N", help="of the search"),
        Argument("--name", default="tuned", help="the preset's; by default, tuned"),
        FOLDER,
        sweeps=True,
    ),
)
