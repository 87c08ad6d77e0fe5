"""What a network costs, and whether one really costs less than another."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from math import comb
from statistics import median
from time import perf_counter
from typing import NamedTuple

from glowcfg.engine.runtime import Network
from glowcfg.engine.tools.experiments.model_records import memory_bytes
from glowcfg.engine.tools.tuning.space import Objective
from glowcfg.engine.tools.workload import Tensors
from glowcfg.host import usable_cores

SLICE_SECONDS = 0.02
_MIN_ROUNDS, _MAX_ROUNDS = 9, 41
#: The least that counts as a gain. Two compilations of the same settings can differ by this much in time.
MARGINS: dict[Objective, float] = {"latency": 0.03, "throughput": 0.03, "memory": 0.01}
#: The chance of claiming a gain that is noise.
_RISK = 0.01


def cost(network: Network, batches: Sequence[Tensors], objective: Objective, seconds: float) -> float:
    """Lower is better: bytes, or else seconds for each run. Every batch counts alike."""
    if objective == "memory":
        return memory_bytes(network.report)
    if objective == "latency":
        return median(_rounds(network, batches, perf_counter() + seconds))
    clients, start = max(2, usable_cores()), perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        served = sum(pool.map(lambda _: len(_rounds(network, batches, start + seconds)), range(clients)))
    return (perf_counter() - start) / (served * len(batches))


def _rounds(network: Network, batches: Sequence[Tensors], deadline: float) -> list[float]:
    times: list[float] = []
    while not times or perf_counter() < deadline:
        start = perf_counter()
        for batch in batches:
            network.run(batch)
        times.append((perf_counter() - start) / len(batches))
    return times


class Duel(NamedTuple):
    """Two costs, the first over the second, and the range that the noise leaves for that ratio."""

    first: float
    second: float
    ratio: float
    low: float
    high: float


def duel(first: Callable[[], float], second: Callable[[], float], seconds: float) -> Duel:
    """Measures both in turn, swapping their order, so that whatever else the machine does hits both alike."""
    pairs: list[tuple[float, float]] = []
    deadline = perf_counter() + seconds
    while len(pairs) < _MIN_ROUNDS or (len(pairs) < _MAX_ROUNDS and perf_counter() < deadline):
        if len(pairs) % 2:
            late = second()
            pairs.append((first(), late))
        else:
            pairs.append((first(), second()))
    first_cost, second_cost = map(median, zip(*pairs, strict=True))
    ratios = [before / after for before, after in pairs]
    return Duel(first_cost, second_cost, median(ratios), *median_range(ratios))


def median_range(samples: Sequence[float]) -> tuple[float, float]:
    """A confidence interval for the median, from the sign test. It assumes nothing of the noise's shape."""
    ordered, count = sorted(samples), len(samples)
    tails = accumulate(comb(count, below) / 2**count for below in range(count))
    spare = max(0, sum(tail <= _RISK for tail in tails) - 1)
    return ordered[spare], ordered[-1 - spare]
