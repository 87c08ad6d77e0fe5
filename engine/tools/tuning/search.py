"""Optuna's search over the knobs. It knows a candidate only by its cost."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from math import inf
from typing import TypeAlias

from glowcfg.errors import Error

#: Which alternative each knob has. All zeros is the starting point.
Choice: TypeAlias = tuple[int, ...]


def require_optuna() -> None:
    if find_spec("optuna") is None:
        raise Error("tune needs optuna, from the tune extra: pip install 'glowcfg[tune]'")


def search(
    sizes: Sequence[int],
    valid: Collection[Choice],
    cost_of: Callable[[Choice], float],
    has_time: Callable[[], bool],
    seed: int,
) -> dict[Choice, float]:
    """The cost of each choice that was tried, and none is tried twice. One that will not do costs inf."""
    import optuna

    def enqueue(choice: Choice) -> None:
        study.enqueue_trial({str(knob): picked for knob, picked in enumerate(choice)})

    def distance_from_best(choice: Choice) -> int:
        return sum(ours != theirs for ours, theirs in zip(choice, best, strict=True))

    costs: dict[Choice, float] = {}
    best, untried = (0,) * len(sizes), dict.fromkeys(valid)
    # Each change is first tried alone, which tells the sampler most and suits a short budget.
    opening = [best, *(choice for choice in untried if distance_from_best(choice) == 1)]
    with _quiet():
        sampler = optuna.samplers.TPESampler(n_startup_trials=len(opening), seed=seed % 2**32)
        study = optuna.create_study(sampler=sampler)
        for choice in opening:
            enqueue(choice)
        while untried and (not costs or has_time()):
            trial = study.ask()
            choice = tuple(trial.suggest_categorical(str(knob), range(n)) for knob, n in enumerate(sizes))
            if choice not in untried:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
                enqueue(min(untried, key=distance_from_best))
                continue
            del untried[choice]
            costs[choice] = cost_of(choice)
            study.tell(trial, costs[choice])
            best = choice if costs[choice] < costs.get(best, inf) else best
    return costs


@contextmanager
def _quiet() -> Iterator[None]:
    from optuna import logging

    level = logging.get_verbosity()
    logging.set_verbosity(logging.ERROR)
    try:
        yield
    finally:
        logging.set_verbosity(level)
