"""The search for a smallest set of suspects that still fails."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def smallest(suspects: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> list[T]:
    """A failing subset of the suspects, which fail together, from which no one can be taken.

    Each culprit is the end of the shortest prefix that fails along with those already found, so that k among
    n take about k log n trials.
    """

    @cache
    def fails_set(chosen: frozenset[T]) -> bool:
        return len(chosen) == len(suspects) or fails([each for each in suspects if each in chosen])

    found, end = frozenset[T](), len(suspects)
    while not fails_set(found):
        passing = 0  # with `found`, this many do not fail, and `end` do
        while end - passing > 1:
            middle = (passing + end) // 2
            passing, end = (passing, middle) if fails_set(found.union(suspects[:middle])) else (middle, end)
        end -= 1
        found |= {suspects[end]}
    # One setting can hide another's fault, so an early find may have become needless.
    while spare := next(({it} for it in suspects if it in found and fails_set(found - {it})), None):
        found -= spare
    return [each for each in suspects if each in found]
