"""Running someone's glowcfg program within this process, to learn its flags or to see how it went."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from glowcfg.composition.composer import Composer
from glowcfg.composition.config import Config

if TYPE_CHECKING:
    from glowcfg.reads.verdict import Verdict


class Hosted:
    """What the program has come to so far."""

    def __init__(self, stops: bool = False, strict: bool = False) -> None:
        self.stops, self.strict = stops, strict
        self.composer: Composer[Any] | None = None
        #: Whether it shares its command line with another parser.
        self.known_only = False
        self.config: Config | None = None
        #: What parsing gave it beside the configuration.
        self.arguments: Sequence[str] = ()
        self.returned: object = None
        self.has_returned = False
        self.verdict: Verdict | None = None


class Stopped(BaseException):
    """Ends a program that is about to parse. It is no Exception, so that the program does not catch it."""


#: The runs that are being watched, innermost last.
RUNS: list[Hosted] = []


@contextmanager
def hosting(*, stops: bool, strict: bool = False) -> Iterator[Hosted]:
    """Watches a program that the block runs. With `stops`, the block ends just before the program parses."""
    RUNS.append(run := Hosted(stops, strict))
    try:
        yield run
    except Stopped:
        pass
    finally:
        RUNS.remove(run)
