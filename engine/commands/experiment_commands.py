"""`sweep`, `-m`, `replay` and `tune`. They import their workflows only when they are called."""

from argparse import SUPPRESS, ArgumentTypeError
from functools import partial
from typing import NoReturn

from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.experiments.arguments import FOLDER, duration
from glowcfg.cli.experiments.sweep_views import FORMATS, counting, note_checked, show_sweep
from glowcfg.cli.output import note, show
from glowcfg.cli.program import GENERAL, options_of
from glowcfg.engine.commands.diagnosis_commands import MASK, MIN_COSINE
from glowcfg.engine.commands.model_arguments import (
    HTML,
    INPUT_ARGUMENTS,
    MODEL,
    STRICT,
    note_seeding,
    number,
    positive_number,
    recorder_of,
    workload_of,
    workload_words,
)
from glowcfg.engine.commands.model_views import progress, warn_about
from glowcfg.engine.flags import GlowConfig
from glowcfg.errors import SettingsError
from glowcfg.files import guarding, user_path, will_write

_SWEEPABLE = ("run", "bench", "check")
_MULTIRUN = Argument("--multirun", "-m", action="store_true", help="sweep, as `glowcfg sweep` does")
_OF_WORK = ("seconds", "tolerance", "atol", "min_cosine", "mask", "strict")


def with_multirun(command: Command) -> Command:
    """Gives a command its -m, if it is one that can sweep."""
    if command.name not in _SWEEPABLE:
        return command
    run = partial(_once_or_sweep, command)
    return command._replace(
        run=run,
        arguments=[*command.arguments, _MULTIRUN],
        composes=False,
        sweeps=lambda request: any(name in request.options for name in _MULTIRUN.names),
    )


def _once_or_sweep(command: Command, call: Invocation[GlowConfig]) -> int | None:
    if call.options.multirun:
        return _sweep(call)
    try:
        config = call.composer.compose(call.request, complete=False, options=_known_options(call)).config
    except SettingsError as error:
        from glowcfg.experiments.sweeping.points import would_sweep

        if would_sweep(call.composer, call.request):
            raise SettingsError(f"{error}\nTo sweep over several values, add -m.") from None
        raise
    return command.run(call._replace(config=config))


def _known_options(call: Invocation[GlowConfig]) -> list[str]:
    command = next(each for each in call.commands if each.name == call.request.command)
    return [*options_of(command.all_arguments), *options_of(GENERAL)]


@guarding()
def _sweep(call: Invocation[GlowConfig]) -> int:
    from glowcfg.engine.tools.experiments.model_sweep import Work, sweep_line
    from glowcfg.experiments.sweeping.page import write_sweep_page

    given, recorder = vars(call.options), recorder_of(call, workload_of(call))
    if given.get("html"):
        will_write(given["html"], "--html")
    work = Work(
        checks=call.request.command == "check" or given.get("min_cosine") is not None,
        expect=given.get("expect") and str(given["expect"].absolute()),
        outputs=given.get("outputs") and (given["outputs"].name or "outputs"),
        **{name: given[name] for name in _OF_WORK if name in given},
    )
    with counting() as count:
        sweep = sweep_line(
            call.composer,
            call.request,
            recorder,
            work,
            given["out"],
            count,
            note_checked,
            _known_options(call),
        )
    note_seeding(recorder.workload)
    show_sweep(sweep, given["format"])
    if page := given.get("html"):
        write_sweep_page(sweep, page)
        note(f"Wrote {page}.")
    return int(work.checks and not all(row.ok for row in sweep.rows))


def _replay(call: Invocation[GlowConfig]) -> int:
    from glowcfg.engine.commands.experiment_views import draw_replay
    from glowcfg.engine.tools.experiments.replay import replay_line

    options = call.options
    with progress(f"Replaying {options.record}"):
        found = replay_line(
            options.record, call.composer, call.request, options.model, options.inputs, options.out
        )
    show(call.wants_json, found.to_dict(), partial(draw_replay, replay=found))
    warn_about(found.report, ())
    return int(not found.identical)


@guarding()
def _tune(call: Invocation[GlowConfig]) -> None:
    from glowcfg.engine.commands.experiment_views import draw_tuning
    from glowcfg.engine.tools.tuning.tuner import Bounds, Tuner

    options, recorder = call.options, recorder_of(call, workload_of(call))
    bounds = Bounds(options.atol, options.min_cosine, options.mask)
    # Choosing a group's option, even `default`, says what that whole group is to be.
    groups = [word.name for word in call.request.words if word.style == "hydra"]
    with progress(f"Tuning {options.model}", options.budget) as advance_to:
        tuner = Tuner(recorder, call.config, options.objective, bounds, options.budget, groups, advance_to)
        tuning = tuner.run(options.name, options.out)
    show(
        call.wants_json,
        tuning.to_dict(),
        partial(draw_tuning, tuning=tuning, workload=workload_words(options)),
    )
    if not bounds.allow_loss:
        note("Lower precisions were not tried. To allow them, give --atol or --min-cosine.")
    elif recorder.workload.is_seeded:
        note("The error on seeded inputs says little about real ones. Use --inputs.", "warning")
    note(f"Wrote {tuning.preset}.")


def _no_relative_bound(text: str) -> NoReturn:
    raise ArgumentTypeError(
        "it is a relative bound, which tune does not take. For an absolute one, give --atol"
    )


COMMANDS = [
    Command(
        "sweep",
        "Try each combination of settings such as fp16=default,clip, in one table.",
        _sweep,
        [
            MODEL,
            *INPUT_ARGUMENTS,
            FOLDER,
            Argument(
                "--seconds", type=positive_number, default=1, metavar="S", help="to time each point for"
            ),
            MIN_COSINE,
            MASK,
            HTML,
            STRICT,
            Argument(*_MULTIRUN.names, action="store_true", help="changes nothing here"),
        ],
        formats=FORMATS,
        composes=False,
        sweeps=lambda request: True,
    ),
    Command(
        "replay",
        "Repeat a run from its record, and compare the outputs' bits.",
        _replay,
        [
            Argument("record", metavar="RECORD", help="a record.json, or the folder that holds it"),
            Argument("--model", metavar="MODEL", help="where the model is, if it has moved"),
            Argument(
                "--inputs", type=user_path, metavar="FILE", help="where the inputs are, if they have moved"
            ),
            Argument(
                "--out", type=user_path, metavar="DIR", help="where the replay's own record and files go"
            ),
        ],
        composes=False,
    ),
    Command(
        "tune",
        "Search for the best settings within a tolerance, and save a preset.",
        _tune,
        [
            MODEL,
            *INPUT_ARGUMENTS,
            Argument(
                "--atol",
                type=number,
                metavar="A",
                help="the largest absolute error allowed; with no bound, no precision is given up",
            ),
            MIN_COSINE,
            MASK,
            Argument("--tolerance", type=_no_relative_bound, help=SUPPRESS),
            Argument(
                "--budget", type=duration, default=60.0, metavar="TIME", help="such as 60s, the default"
            ),
            Argument(
                "--objective",
                choices=("latency", "throughput", "memory"),
                default="latency",
                help="what to improve; by default, latency",
            ),
            Argument("--name", default="tuned", help="the preset's; by default, tuned"),
            FOLDER,
        ],
    ),
]
