"""How much harm each narrow node does to the outputs by itself."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import NamedTuple

_FEWEST_GROUPS = 4
_MOST_GROUPS = 64
_MOST_SPLITS = 32


class Harm(NamedTuple):
    nodes: Sequence[str]  # one, unless there were too many to try each
    #: The outputs' error with only these nodes narrow, as a multiple of the error that is allowed.
    harm: float


def rank(names: Sequence[str], harm_of: Callable[[Sequence[str]], float], seconds: float) -> list[Harm]:
    """The most harmful first. Of many nodes, neighbours are tried together, and the worst groups split."""
    began = perf_counter()
    first = Harm(names[:1], harm_of(names[:1]))
    affordable = int(seconds / (perf_counter() - began))
    rest = names[1:]
    count = min(len(rest), _MOST_GROUPS, max(_FEWEST_GROUPS, affordable * 2 // 3))
    groups = [rest[len(rest) * index // count : len(rest) * (index + 1) // count] for index in range(count)]
    ranking = [first, *(Harm(group, harm_of(group)) for group in groups)]
    for _ in range(_MOST_SPLITS):
        divisible = [each for each in ranking if len(each.nodes) > 1]
        if not divisible or perf_counter() - began > seconds:
            break
        worst = max(divisible, key=lambda each: each.harm)
        middle, place = len(worst.nodes) // 2, ranking.index(worst)
        halves = worst.nodes[:middle], worst.nodes[middle:]
        ranking[place : place + 1] = [Harm(half, harm_of(half)) for half in halves]
    return sorted(ranking, key=lambda each: -each.harm)
