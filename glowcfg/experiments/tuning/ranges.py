"""The ranges that a command line gives to a tuning, in Hydra's sweep syntax."""

import math
import random
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from glowcfg.composition.composer import Composer
from glowcfg.errors import SettingsError
from glowcfg.experiments.sweeping.points import MAX_POINTS, SweptSetting, axes_of
from glowcfg.experiments.sweeping.syntax import Values, parsed_override
from glowcfg.phrases import abridge
from glowcfg.schema.scalars import Integer
from glowcfg.sources.command_line import Request, Word

if TYPE_CHECKING:
    from optuna import Trial

_INTERVAL = re.compile(r"\s*(?:(?:tag|int|float)\s*\(.*)?interval\s*\(.*\)\s*")
#: More would only make a preset hard to read.
_DIGITS = 6


class Interval(NamedTuple):
    axis: SweptSetting
    low: Any
    high: Any
    is_log: bool

    def suggested(self, trial: "Trial") -> str:
        name = self.axis.name
        if isinstance(self.low, int):
            return str(trial.suggest_int(name, self.low, self.high, log=self.is_log))
        value = trial.suggest_float(name, self.low, self.high, log=self.is_log)
        rounded = float(f"{value:.{_DIGITS}g}")
        return repr(rounded if self.low <= rounded <= self.high else value)

    def at_random(self, chance: random.Random) -> float:
        return (chance.randint if isinstance(self.low, int) else chance.uniform)(self.low, self.high)


class Candidates(NamedTuple):
    axis: SweptSetting
    texts: Sequence[str]
    #: Whether neighbours are alike, as in a `range`.
    is_ordered: bool

    def suggested(self, trial: "Trial") -> str:
        name, count = self.axis.name, len(self.texts)
        if self.is_ordered:
            return self.texts[trial.suggest_int(name, 0, count - 1)]
        return self.texts[trial.suggest_categorical(name, range(count))]

    def at_random(self, chance: random.Random) -> float:
        return chance.randrange(len(self.texts))


def ranges_in(composer: Composer[Any], request: Request) -> list[Interval | Candidates]:
    """In the order of the line."""
    intervals = {at: word for at, word in enumerate(request.words) if _INTERVAL.fullmatch(word.value or "")}
    others = (word._replace(value=None) if at in intervals else word for at, word in enumerate(request.words))
    ranges: list[Interval | Candidates] = [_interval(composer, at, word) for at, word in intervals.items()]
    ranges += [_options(axis, request) for axis in axes_of(composer, request.with_words(others))]
    names = [it.axis.name for it in ranges]
    for axis in (it.axis for it in ranges):
        if names.count(axis.name) > 1:
            raise SettingsError(f"{axis.name} is given two ranges. Give it one.")
        if axis.definition and axis.definition.holds_secrets:
            raise SettingsError(f"{axis.name} cannot be tuned, since a preset must not hold a secret.")
        if axis.name.startswith(("hydra.", "hydra/")):
            raise SettingsError(f"{axis.name} cannot be tuned: it is Hydra's setting, and not the program's.")
    if not ranges:
        raise SettingsError(
            "tune needs something to search, such as 'lr=interval(0.001,0.1)', 'layers=range(1,9)' or "
            "optimizer=adam,sgd."
        )
    return sorted(ranges, key=lambda it: it.axis.position)


def _options(axis: SweptSetting, request: Request) -> Candidates:
    if axis.values.size > MAX_POINTS:
        raise SettingsError(f"{axis.name} has over {MAX_POINTS:,} values. Write interval(LOW,HIGH) instead.")
    is_ordered = (request.words[axis.position].value or "").lstrip().startswith("range")
    return Candidates(axis, list(axis.values.texts), is_ordered)


def _interval(composer: Composer[Any], position: int, word: Word) -> Interval:
    definition = composer.registry.definition_at(word.name)
    if definition is None:
        raise SettingsError(composer.registry.unknown(word.name))
    try:
        sweep: Any = parsed_override(word.value or "").value()
        low, high, is_log = sweep.start, sweep.end, "log" in sweep.tags
        if not -math.inf < low < high < math.inf:
            raise SettingsError("expected two finite numbers, the lower one first.")
        if is_log and low <= 0:
            raise SettingsError("a logarithmic interval must lie above 0.")
    except SettingsError as error:
        raise SettingsError(
            f"cannot tune {definition.key} over {abridge(repr(word.value))}: {error}"
        ) from None
    if isinstance(definition.type, Integer):
        low, high = math.ceil(low), max(math.ceil(low), math.floor(high))
    return Interval(SweptSetting(position, definition.key, definition, Values(0, ())), low, high, is_log)
