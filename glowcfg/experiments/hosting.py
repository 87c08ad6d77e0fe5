"""Running someone's glowcfg program within this process, to learn its flags or to see how it went."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from glowcfg.composition.composer import Composer
from glowcfg.composition.config import Config


class Run:
    """What the program has come to so far."""

    def __init__(self, stops: bool) -> None:
        self.stops = stops
        self.composer: Composer[Any] | None = None
        #: Whether it shares its command line with another parser.
        self.known_only = False
        self.config: Config | None = None
        #: What parsing gave it beside the configuration.
        self.arguments: Sequence[str] = ()
        self.returned: object = None
        self.has_returned = False


class Stopped(BaseException):
    """Ends a program that is about to parse. It is no Exception, so that the program does not catch it."""


#: The runs that are being watched, innermost last.
RUNS: list[Run] = []


@contextmanager
def hosting(*, stops: bool) -> Iterator[Run]:
    """Watches a program that the block runs. With `stops`, the block ends as the program is about to parse."""
    RUNS.append(run := Run(stops))
    try:
        yield run
    except Stopped:
        pass
    finally:
        RUNS.remove(run)
