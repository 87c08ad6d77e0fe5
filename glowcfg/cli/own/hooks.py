"""Where experiments step into an application: as it parses, and once its `main` has returned."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from glowcfg.cli.program import Program
from glowcfg.composition.config import Config
from glowcfg.experiments.trials.hosting import JOB_VARIABLE, RUNS, Stopped

if TYPE_CHECKING:
    from glowcfg.cli.own.signature import Positionals
    from glowcfg.reads.verdict import Verdict


def before_parsing(
    program: Program, arguments: Sequence[str], known_only: bool, wanted: "Positionals | None"
) -> tuple[Any, list[str]] | None:
    """In a trial, it gives what parsing would. It may also run a sweep and exit."""
    for run in RUNS:
        run.composer, run.known_only, run.wanted = program.composer, known_only, wanted
        if run.stops:
            raise Stopped
    if JOB_VARIABLE in os.environ or any(run.is_trial for run in RUNS):
        from glowcfg.experiments.trials.handover import parsed_in_trial

        if parsed := parsed_in_trial(program.composer, arguments):
            return parsed
    if "-m" in arguments or "--multirun" in arguments:
        from glowcfg.cli.own.multirun import sweep_if_asked

        sweep_if_asked(program, arguments, known_only, wanted)
    return None


def after_parsing(config: Config, arguments: Sequence[str]) -> None:
    for run in RUNS:
        run.config, run.arguments = config, arguments


def after_main(returned: object, verdict: "Verdict | None" = None) -> None:
    for run in RUNS:
        run.end_main(returned, verdict)


def is_strict() -> bool:
    """Whether what hosts the program wants a setting that did nothing to be an error."""
    return any(run.strict for run in RUNS)
