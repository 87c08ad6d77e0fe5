"""The fewest settings, and then the fewest passes, with which a model still fails."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from glowcfg.engine.api import Source, or_current
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.passes.driver import PASSES
from glowcfg.engine.passes.names import LOWER
from glowcfg.engine.tools.accuracy import Criterion
from glowcfg.engine.tools.typed_settings import settings
from glowcfg.engine.tools.workload import Inputs, Workload
from glowcfg.errors import Error, SettingsError
from glowcfg.experiments.bisecting.search import smallest

_PIPELINE_DISABLE = flag_key("pipeline.disable")

_SHARED_CHARACTERS = 24  # two errors with this much in a row in common are taken for the same one


@dataclass(frozen=True)
class Bisection:
    fault: str | None  # the error, or how far the outputs are off; None if nothing fails
    flags: Mapping[str, object]  # the fewest that show the fault, with their values
    passes: Sequence[str]  # the fewest that must run too
    refused: bool  # whether the fault is an error, and not a wrong output
    compiles: int

    @property
    def culprits(self) -> list[str]:
        return [*self.flags, *self.passes]

    @property
    def settings(self) -> list[str]:
        """The flags, as they are typed."""
        return settings(self.flags)

    def to_dict(self) -> dict[str, Any]:
        names = "culprits", "fault", "settings", "passes", "refused", "compiles"
        return {name: getattr(self, name) for name in names}


def bisect(
    model: Source,
    config: GlowConfig | None = None,
    *,
    inputs: Inputs | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    atol: float = 0,
    min_cosine: float | None = None,
    mask: str | None = None,
    expect: Inputs | None = None,
) -> Bisection:
    """Finds the changed flags and the passes that make `check` fail, or the model be refused."""
    workload = Workload(model, inputs, dims, seed)
    criterion = Criterion(workload, tolerance, atol, expect, min_cosine=min_cosine, mask=mask)
    return find_culprits(criterion, or_current(config))


def find_culprits(criterion: Criterion, config: GlowConfig) -> Bisection:
    criterion.workload.model  # noqa: B018  (a model that cannot be read is refused once)
    trials, changed = _TriedSettings(criterion), config.changed()
    whole = trials.of(changed)
    if whole.fault is None:
        return Bisection(None, {}, [], False, trials.count)

    keys = smallest(list(changed), lambda keys: trials.of({key: changed[key] for key in keys}).is_like(whole))
    flags = {key: changed[key] for key in keys}
    reduced = trials.of(flags)
    optional = [name for name in PASSES if name != LOWER]
    disabled = config.pipeline.disable if _PIPELINE_DISABLE in flags else ()

    def fails_with(kept: Sequence[str]) -> bool:
        others = (*disabled, *(name for name in optional if name not in kept))
        return trials.of(flags | {_PIPELINE_DISABLE: others}).is_like(reduced)

    suspects = [name for name in reduced.fired or optional if name != LOWER]
    passes = smallest(suspects, fails_with)
    if reduced.error and not flags and not passes:
        raise reduced.error
    return Bisection(reduced.fault, flags, passes, reduced.error is not None, trials.count)


class _TrialResult(NamedTuple):
    fault: str | None = None
    error: Error | None = None
    fired: Sequence[str] = ()

    def is_like(self, other: "_TrialResult") -> bool:
        """Leaving a setting out may cause a new error, which is not the fault that is being sought."""
        if self.fault is None or other.fault is None or type(self.error) is not type(other.error):
            return False
        if self.error is None:
            return True
        first, second = (re.sub(r"\d[\d,]*", "0", each)[:2000] for each in (self.fault, other.fault))
        shared = SequenceMatcher(None, first, second, autojunk=False).find_longest_match().size
        return shared >= min(_SHARED_CHARACTERS, len(second))


class _TriedSettings:
    def __init__(self, criterion: Criterion) -> None:
        self._criterion = criterion
        self._results: dict[GlowConfig, _TrialResult] = {}

    @property
    def count(self) -> int:
        return len(self._results)

    def of(self, values: Mapping[str, object]) -> _TrialResult:
        try:
            config = GlowConfig(values)
        except SettingsError:  # these flags make no sense without one that was left out
            return _TrialResult()
        if config not in self._results:
            self._results[config] = self._try(config)
        return self._results[config]

    def _try(self, config: GlowConfig) -> _TrialResult:
        try:
            with self._criterion.workload.trial(config) as network:
                accuracy = self._criterion.judge(network, config)
                fired = [each["name"] for each in network.report["passes"] if each["rewrites"]]
        except Error as error:
            return _TrialResult(str(error), error.with_traceback(None))
        return _TrialResult(None if accuracy.ok else accuracy.complaint, None, fired)
