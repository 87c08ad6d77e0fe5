"""Timing for a noisy machine: the contenders take turns, and each figure is a median of medians."""

import time
from collections.abc import Callable, Mapping
from statistics import median

ROUNDS = 7
ROUND_SECONDS = 0.2
_MIN_CALLS = 3
_PAUSE_SECONDS = 0.1  # for the last contender's threads to stop spinning


def interleaved(calls: Mapping[str, Callable[[], object]], rounds: int = ROUNDS) -> dict[str, float]:
    """The seconds that one call of each takes."""
    medians: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(_PAUSE_SECONDS)
            medians[name].append(_one_round(call))
    return {name: median(each) for name, each in medians.items()}


def _one_round(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + ROUND_SECONDS
    while (start := time.perf_counter()) < end or len(times) < _MIN_CALLS:
        call()
        times.append(time.perf_counter() - start)
    return median(times)
