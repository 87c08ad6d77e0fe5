"""Latency and throughput of a network."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from time import perf_counter

import numpy as np

from glowcfg.engine.ir import Array
from glowcfg.engine.runtime import Network

_MIN_RUNS = 5


@dataclass(frozen=True)
class Timing:
    runs: int
    latency_ms: float  # the median
    fastest_ms: float
    p90_ms: float
    p99_ms: float
    runs_per_second: float


def bench(
    network: Network,
    batches: Sequence[Mapping[str, Array]],
    seconds: float = 2,
    progress: Callable[[float], None] = lambda share: None,
) -> Timing:
    """Runs the batches in turn for about `seconds`, after one untimed run of each. `progress` gets 0 to 1."""
    for batch in batches:
        network.run(batch)
    times: list[float] = []
    spent, reported = 0.0, 0.0
    for batch in cycle(batches):
        start = perf_counter()
        network.run(batch)
        times.append(perf_counter() - start)
        spent += times[-1]
        if spent >= seconds and len(times) >= max(_MIN_RUNS, len(batches)):
            break
        if spent > reported + seconds / 20:
            reported = spent
            progress(min(spent / seconds, 1))
    fastest, median, p90, p99 = map(float, np.percentile(times, [0, 50, 90, 99]) * 1000)
    return Timing(len(times), median, fastest, p90, p99, len(times) / spent)
