"""Bisecting the arguments and flagfiles of any executable."""

from collections.abc import Sequence
from pathlib import Path

from glowcfg.experiments.bisecting.arguments import Arguments, halves
from glowcfg.experiments.bisecting.inquiry import Attempt, Culprit, Findings, Inquiry
from glowcfg.experiments.bisecting.lines import LinePair, Swap, Term, settings_of
from glowcfg.experiments.trials.programs import TrialOrder


def bisect_executable(
    inquiry: Inquiry, program: Sequence[str], words: Sequence[str], good: Sequence[str]
) -> Findings:
    """Every trial starts with the words of `program`."""
    arguments = Arguments(words)
    pair = LinePair(Arguments(good).terms, arguments.terms)
    terms = [term for swap in pair.swaps for term in (swap.good, swap.bad) if term] + arguments.terms
    secrets = [secret for term in terms for secret in term.secrets]
    #: What is left of a term whose two words turned out to be separate arguments.
    shortened: dict[Term | None, Term] = {}

    def as_shortened(swaps: Sequence[Swap]) -> list[Swap]:
        return [swap._replace(bad=shortened.get(swap.bad, swap.bad)) for swap in swaps]

    def attempt(chosen: Sequence[Swap]) -> Attempt:
        own, more = pair.terms(chosen)
        standing = [shortened.get(term, term) for term in own]

        def order(folder: Path) -> TrialOrder:
            return TrialOrder([*program, *arguments.written(standing, more, folder)], None, secrets=secrets)

        return Attempt(settings_of(as_shortened(chosen)), order)

    def search() -> list[Culprit]:
        inquiry.begin(attempt(pair.swaps), attempt([]))
        found = inquiry.narrow(pair.swaps, attempt)
        for term in (swap.bad for swap in found if swap.bad and not swap.good):
            for half in halves(term):
                shortened[term] = half
                if inquiry.shows_fault(attempt(found), exactly=True):
                    break
                del shortened[term]
        return [swap.culprit for swap in as_shortened(found)]

    try:
        return inquiry.conduct(search)
    finally:
        arguments.mask_copies(secrets)
