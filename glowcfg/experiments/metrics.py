"""What a program's `main` returns, as columns, and which of them the user wants low or high."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from glowcfg.errors import did_you_mean
from glowcfg.limits import MAX_DEPTH
from glowcfg.phrases import abridge
from glowcfg.schema.secrecy import masked

#: The name of the metric when `main` returns a bare number.
VALUE = "value"


class Goal(NamedTuple):
    metric: str
    maximizes: bool = False

    def cost(self, columns: Mapping[str, object]) -> float | None:
        """Lower is better. None if the metric is absent, or no finite number."""
        value = columns.get(self.metric)
        if not isinstance(value, int | float):
            return None
        return -value if self.maximizes else value


def why_unmeasured(goal: Goal, runs: Sequence[Mapping[str, object]]) -> str | None:
    """None if any of the runs has a number for the goal."""
    if any(goal.cost(measures) is not None for measures in runs):
        return None
    names = list(dict.fromkeys(name for measures in runs for name in measures))
    if goal.metric in names:
        return f"{goal.metric} was never a finite number."
    hint = did_you_mean(goal.metric, names)
    return f"main returned no metric {goal.metric}.{hint} There is {abridge(', '.join(names), 300)}."


def metrics_of(returned: object, secrets: Sequence[str] = ()) -> dict[str, Any]:
    """As JSON holds them. An integer is an exit status, and so no metric."""
    plain = _plain(returned, secrets) if isinstance(returned, Mapping) or _is_float(returned) else {}
    return plain if isinstance(plain, dict) else {VALUE: plain}


def flattened(metrics: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def best_trade_offs(costs: Mapping[int, Sequence[float]]) -> set[int]:
    """Those for which no other is as low in every cost, and lower in one."""
    front: list[tuple[float, ...]] = []
    # In this order, only an earlier one can beat a later one.
    for own in sorted(set(map(tuple, costs.values()))):
        rivals = reversed(front)  # the nearest is the likeliest
        if not any(all(theirs <= ours for theirs, ours in zip(it, own, strict=True)) for it in rivals):
            front.append(own)
    best = set(front)
    return {number for number, own in costs.items() if tuple(own) in best}


def _is_float(value: object) -> bool:
    return isinstance(_unwrapped(value), float)


def _unwrapped(value: Any) -> object:
    """The Python number in one of NumPy's or torch's."""
    is_single = hasattr(value, "item") and math.prod(getattr(value, "shape", (0,))) == 1
    return value.item() if is_single else value


def _plain(value: object, secrets: Sequence[str], depth: int = 0) -> object:
    value = _unwrapped(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(float(value))  # JSON has no NaN
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        return "inf" if value > 0 else "-inf"
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str):
        return masked(value, secrets)
    if isinstance(value, Mapping) and depth < MAX_DEPTH // 2:
        return {str(key): _plain(member, secrets, depth + 1) for key, member in value.items()}
    if isinstance(value, list | tuple) and depth < MAX_DEPTH // 2:
        return [_plain(item, secrets, depth + 1) for item in value]
    return abridge(masked(str(value), secrets), 300)
