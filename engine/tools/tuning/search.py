"""Optuna's search over the knobs. It knows a candidate only by its cost."""

from collections.abc import Callable, Collection, Sequence
from math import inf
from typing import TypeAlias

from glowcfg.experiments.tuning.study import give_up, studying

#: Which alternative each knob has. All zeros is the starting point.
Choice: TypeAlias = tuple[int, ...]


def search(
    sizes: Sequence[int],
    valid: Collection[Choice],
    cost_of: Callable[[Choice], float],
    has_time: Callable[[], bool],
    seed: int,
) -> dict[Choice, float]:
    """The cost of each choice that was tried, and none is tried twice. One that will not do costs inf."""

    def enqueue(choice: Choice) -> None:
        study.enqueue_trial({str(knob): picked for knob, picked in enumerate(choice)})

    def distance_from_best(choice: Choice) -> int:
        return sum(ours != theirs for ours, theirs in zip(choice, best, strict=True))

    costs: dict[Choice, float] = {}
    best, untried = (0,) * len(sizes), dict.fromkeys(valid)
    # Each change is first tried alone, which tells the sampler most and suits a short budget.
    opening = [best, *(choice for choice in untried if distance_from_best(choice) == 1)]
    with studying(len(opening), seed) as study:
        for choice in opening:
            enqueue(choice)
        while untried and (not costs or has_time()):
            trial = study.ask()
            choice = tuple(trial.suggest_categorical(str(knob), range(n)) for knob, n in enumerate(sizes))
            if choice not in untried:
                give_up(study, trial)
                enqueue(min(untried, key=distance_from_best))
                continue
            del untried[choice]
            costs[choice] = cost_of(choice)
            study.tell(trial, costs[choice])
            best = choice if costs[choice] < costs.get(best, inf) else best
    return costs
