"""Where experiments step into an application: as it parses, and once its `main` has returned."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from glowcfg.cli.program import Program
from glowcfg.composition.config import Config
from glowcfg.experiments.hosting import RUNS, Stopped

if TYPE_CHECKING:
    from glowcfg.cli.signature import Positionals
    from glowcfg.reads.verdict import Verdict


def before_parsing(
    program: Program, arguments: Sequence[str], known_only: bool, wanted: "Positionals | None"
) -> tuple[Any, list[str]] | None:
    """In a trial, it gives what parsing would. It may also run a sweep and exit."""
    for run in RUNS:
        run.composer, run.known_only = program.composer, known_only
        if run.stops:
            raise Stopped
    if "-m" in arguments or "--multirun" in arguments:
        from glowcfg.cli.application_sweep import sweep_or_point

        return sweep_or_point(program, arguments, known_only, wanted)
    return None


def after_parsing(config: Config, arguments: Sequence[str]) -> None:
    for run in RUNS:
        run.config, run.arguments = config, arguments


def after_main(returned: object, verdict: "Verdict | None" = None) -> None:
    for run in RUNS:
        run.returned, run.has_returned, run.verdict = returned, True, verdict


def is_strict() -> bool:
    """Whether what hosts the program wants a setting that did nothing to be an error."""
    return any(run.strict for run in RUNS)
