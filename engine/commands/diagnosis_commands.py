"""The commands that look for what is wrong or slow. They import the engine only when they are called."""

from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.output import show
from glowcfg.engine.commands.model_arguments import (
    HTML,
    INPUT_ARGUMENTS,
    MODEL,
    note_seeding,
    number,
    positive_number,
    whole_number,
    workload_of,
    workload_words,
)
from glowcfg.engine.commands.model_job import JobOutcome, ModelJob, model_command
from glowcfg.engine.commands.model_views import progress
from glowcfg.engine.flags import GlowConfig
from glowcfg.files import user_path

if TYPE_CHECKING:
    from glowcfg.engine.tools.accuracy import Criterion
    from glowcfg.engine.tools.workload import Workload


def _criterion(workload: "Workload", options: Namespace) -> "Criterion":
    from glowcfg.engine.tools.accuracy import Criterion

    return Criterion(
        workload,
        options.tolerance,
        options.atol,
        options.expect,
        min_cosine=options.min_cosine,
        mask=options.mask,
    )


def _check(job: ModelJob) -> JobOutcome:
    from glowcfg.engine.commands.diagnosis_views import draw_check
    from glowcfg.engine.tools.checker import doubts, examine

    def make_page() -> str:
        from glowcfg.engine.tools.page import page_after_run

        return page_after_run(job.workload, config, result.report, check=result)

    options, config = job.call.options, job.call.config
    criterion = _criterion(job.workload, options)
    with progress("Checking"):
        accuracy = criterion.judge(job.network, config)
    job.workload.observers.clear()
    with progress("Looking inside"):
        result = examine(criterion, config, accuracy, job.report(), by_node=bool(options.html))
    note_seeding(job.workload)
    remarks = doubts(accuracy, job.workload)
    return JobOutcome(
        result.to_dict(), partial(draw_check, check=result), make_page, int(not result.ok), remarks
    )


def _bisect(call: Invocation[GlowConfig]) -> None:
    from glowcfg.engine.commands.diagnosis_views import draw_bisection
    from glowcfg.engine.tools.bisection import find_culprits

    workload = workload_of(call)
    with progress("Bisecting"):
        found = find_culprits(_criterion(workload, call.options), call.config)
    note_seeding(workload)
    command = _command_showing(found.settings, found.refused, call.options) if found.fault else None
    draw = partial(draw_bisection, found=found, command=command)
    show(call.wants_json, found.to_dict() | {"command": command}, draw)


def _command_showing(settings: list[str], ends_in_error: bool, options: Namespace) -> str:
    from glowcfg.engine.tools.typed_settings import shell_line

    words = ["glowcfg", "run" if ends_in_error else "check", *workload_words(options)]
    if not ends_in_error:
        given = {"--expect": options.expect, "--tolerance": options.tolerance, "--atol": options.atol or None}
        given |= {"--min-cosine": options.min_cosine, "--mask": options.mask}
        words += [str(word) for pair in given.items() if pair[1] is not None for word in pair]
    return shell_line([*words, *settings])


def _profile(job: ModelJob) -> JobOutcome:
    from glowcfg.engine.commands.diagnosis_views import draw_profile
    from glowcfg.engine.tools.step_profile import profile_of

    def make_page() -> str:
        from glowcfg.engine.tools.page import page_after_run

        return page_after_run(job.workload, job.call.config, report, profile=profile)

    options = job.call.options
    note_seeding(job.workload)
    with progress("Timing", 1) as advance_to:
        profile = profile_of(job.workload, job.network, options.seconds, advance_to)
    report = job.report()
    return JobOutcome(profile.to_dict(), partial(draw_profile, profile=profile, top=options.top), make_page)


def _similarity(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise ArgumentTypeError(
        f"expected a cosine similarity above 0 and up to 1, such as 0.99, but got {text!r}"
    )


MIN_COSINE = Argument(
    "--min-cosine", type=_similarity, metavar="C", help="the least cosine similarity allowed in any row"
)
MASK = Argument("--mask", metavar="INPUT", help="judge only the positions where this input is not 0")
_CRITERION = [
    Argument(
        "--tolerance",
        type=number,
        metavar="T",
        help="the relative error allowed; the default suits the precision",
    ),
    Argument("--atol", type=number, default=0, metavar="A", help="the absolute error allowed"),
    MIN_COSINE,
    MASK,
    Argument(
        "--expect",
        type=user_path,
        metavar="FILE",
        help="compare with stored outputs: a .npz file, or a folder",
    ),
]

COMMANDS = [
    model_command(
        "check", "Compare with the float32 graph, and find the node at fault.", _check, *_CRITERION, HTML
    ),
    Command(
        "bisect",
        "Find the settings or passes that make check fail.",
        _bisect,
        [MODEL, *INPUT_ARGUMENTS, *_CRITERION],
    ),
    model_command(
        "profile",
        "Measure the time of each step of the plan.",
        _profile,
        Argument("--seconds", type=positive_number, default=1, metavar="S", help="how long to run for"),
        Argument("--top", type=whole_number, default=20, metavar="N", help="steps to show; 0 shows all"),
        HTML,
    ),
]
