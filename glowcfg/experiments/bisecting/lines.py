"""A command line that fails beside one that works, and the lines that lie between them."""

import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from glowcfg.experiments.bisecting.inquiry import Culprit
from glowcfg.schema.secrecy import masked_setting, secrets_in

COMMAND_LINE = "command line"


class Term(NamedTuple):
    """One argument, an option with its value, or a line of a flagfile."""

    #: What it sets. Empty for a positional argument.
    name: str
    words: tuple[str, ...]
    origin: str = COMMAND_LINE

    @property
    def secrets(self) -> list[str]:
        setting = _means(self)
        return list(secrets_in(self.name, setting.partition("=")[2] if self.name else setting))

    @property
    def shown(self) -> list[str]:
        """Its words, but for what looks like a secret."""
        return masked_setting(_means(self)).split("=", len(self.words) - 1)


class Swap(NamedTuple):
    """One place in which the two lines differ. Either may have nothing there."""

    #: The term's name, and how many of that name come before it.
    place: tuple[str, int]
    good: Term | None
    bad: Term | None

    @property
    def term(self) -> Term:
        term = self.bad or self.good
        assert term
        return term

    @property
    def culprit(self) -> Culprit:
        typed = shlex.join(self.term.shown)
        if self.bad:
            return Culprit(self.term.shown, typed, self.term.origin)
        return Culprit(self.term.shown, f"no {typed}", "only in --good")


class LinePair:
    def __init__(self, good: Iterable[Term], bad: Iterable[Term]) -> None:
        self._good, self._bad = _by_place(good), _by_place(bad)
        swaps = (Swap(it, self._good.get(it), self._bad.get(it)) for it in self._bad | self._good)
        self.swaps = [it for it in swaps if not (it.good and it.bad and _means(it.good) == _means(it.bad))]

    def terms(self, chosen: Collection[Swap]) -> tuple[list[Term | None], list[Term]]:
        """What stands in the place of each term of the bad line, and what only the good line has."""
        undone = {swap.place for swap in self.swaps} - {swap.place for swap in chosen}
        own = [self._good.get(place) if place in undone else term for place, term in self._bad.items()]
        return own, [term for place, term in self._good.items() if place in undone and place not in self._bad]


def settings_of(swaps: Iterable[Swap]) -> list[str]:
    return [swap.culprit.setting for swap in swaps]


def _by_place(terms: Iterable[Term]) -> dict[tuple[str, int], Term]:
    placed, counts = {}, Counter[str]()
    for term in terms:
        placed[term.name, counts[term.name]] = term
        counts[term.name] += 1
    return placed


def _means(term: Term) -> str:
    return "=".join(term.words)


def words_of(terms: Sequence[Term | None]) -> list[str]:
    return [word for term in terms if term for word in term.words]
