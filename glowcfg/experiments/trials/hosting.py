"""Running someone's glowcfg program within this process, to learn its flags or to see how it went."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glowcfg.composition.composer import Composer
from glowcfg.composition.config import Config

if TYPE_CHECKING:
    from glowcfg.reads.verdict import Verdict

#: Tells a process that it is a trial. It names a pipe that holds the job.
JOB_VARIABLE = "GLOWCFG_JOB"


class Hosted:
    """What the program has come to so far."""

    #: Whether the whole process is a trial, which reports to another.
    is_trial = False

    def __init__(self, stops: bool = False, strict: bool = False, out: Path | None = None) -> None:
        self.stops, self.strict = stops, strict
        #: Where a sweep is to go, if the program runs one.
        self.out = out
        self.composer: Composer[Any] | None = None
        #: Whether it shares its command line with another parser.
        self.known_only = False
        #: What judges its positional arguments, if it has a main function.
        self.wanted: Any = None
        self.config: Config | None = None
        #: What parsing gave it beside the configuration.
        self.arguments: Sequence[str] = ()
        self.returned: object = None
        self.verdict: Verdict | None = None

    def end_main(self, returned: object, verdict: "Verdict | None") -> None:
        self.returned, self.verdict = returned, verdict


class Stopped(BaseException):
    """Ends a program that is about to parse. It is no Exception, so that the program does not catch it."""


#: The runs that are being watched, innermost last.
RUNS: list[Hosted] = []


@contextmanager
def hosting(*, stops: bool, strict: bool = False, out: Path | None = None) -> Iterator[Hosted]:
    """Watches a program that the block runs. With `stops`, the block ends just before the program parses."""
    RUNS.append(run := Hosted(stops, strict, out))
    try:
        yield run
    except Stopped:
        pass
    finally:
        RUNS.remove(run)
