"""Which kind of change to try, and in what order."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from glowcfg.engine.diagnosis.causes import Cause
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.flags.quantization import quantizes
from glowcfg.engine.tools.bisection import find_culprits
from glowcfg.engine.tools.fixes.kept_nodes import AIM, Keeper
from glowcfg.engine.tools.fixes.ranking import Harm
from glowcfg.engine.tools.fixes.trials import KEEP_FLOAT, KEEP_FP32, Changes, Trials
from glowcfg.engine.tools.narrow_nodes import choices_of, narrows
from glowcfg.errors import Error

_CLIP_TO_FP16 = flag_key("fp16.clip_to_fp16")
_PIPELINE_DISABLE = flag_key("pipeline.disable")
_QUANTIZATION_CHANNELWISE = flag_key("quantization.channelwise")
_QUANTIZATION_DYNAMIC = flag_key("quantization.dynamic")
_QUANTIZATION_ROWWISE = flag_key("quantization.rowwise")
_QUANTIZATION_TABLES = flag_key("quantization.tables")
_QUANTIZATION_WEIGHTS = flag_key("quantization.weights")


class Fix(NamedTuple):
    changes: Changes  # empty if nothing was found
    ranking: Sequence[Harm] = ()
    #: Whether it passes only once no node at all is narrow.
    needs_float: bool = False


def find_fix(trials: Trials, cause: Cause | None) -> Fix:
    fix = Fix({}) if cause in (None, "wrong result") else keep_precision(trials, cause)
    if fix.changes or fix.needs_float:
        return fix
    return fix._replace(
        changes=next((each for each in _without_culprits(trials) if trials.excess(each) <= 1), {})
    )


def keep_precision(trials: Trials, cause: Cause | None = None, fixed: Collection[str] = ()) -> Fix:
    """A fix that leaves as much of the model narrow as was found possible. It changes no `fixed` flag."""
    config = trials.config
    lists = {KEEP_FP32: config.fp16.convert_to_fp16, KEEP_FLOAT: quantizes(config.quantization)}
    if not narrows(config) or any(key in fixed for key, is_used in lists.items() if is_used):
        return Fix({})
    finer = {key: value for key, value in _finer_scales(trials).items() if key not in fixed}
    if finer and trials.excess(finer) <= 1:
        return Fix(_needed_of(trials, finer, finer))
    keeper = Keeper(trials, finer)
    kept = keeper.for_range()
    if kept is None and config.fp16.convert_to_fp16 and not config.fp16.clip_to_fp16:
        clipping: Changes = {_CLIP_TO_FP16: True}
        if clipping.keys().isdisjoint(fixed) and trials.excess(clipping) <= 1:
            return Fix(clipping)
    if kept is None:
        kept = keeper.by_harm()
    is_all = kept is not None and keeper.is_all(kept)
    # Where a few nodes' values are out of range, naming them is a fix even if the model has no others.
    is_range = cause not in (None, "rounding") and not quantizes(config.quantization)
    found = [
        each for each in _more_bits(config) if each.keys().isdisjoint(fixed) and trials.excess(each) <= 1
    ]
    if kept is not None and (is_range or not is_all):
        found.append(_needed_of(trials, keeper.changes(kept), finer))
    elif found:
        is_all = False
    if len(found) > 1:
        workload = trials.criterion.workload
        found.sort(key=lambda changes: choices_of(workload, config.replace(changes))[0].shares.weight_bytes)
    return Fix(found[0] if found else {}, keeper.ranking, is_all)


def _finer_scales(trials: Trials) -> Changes:
    """Those that act on the model. They cost next to nothing."""
    config, keys = trials.config, (_QUANTIZATION_CHANNELWISE, _QUANTIZATION_ROWWISE)
    unset: Changes = {key: True for key in keys if config.quantization.load_profile and not config[key]}
    effects = choices_of(trials.criterion.workload, config.replace(unset))[1] if unset else {}
    return {key: True for key in unset if key in effects}


def _needed_of(trials: Trials, changes: Changes, optional: Changes) -> Changes:
    for key in optional:
        fewer = {other: value for other, value in changes.items() if other != key}
        if fewer and trials.excess(fewer) <= max(trials.excess(changes), AIM):
            changes = fewer
    return changes


def _more_bits(config: GlowConfig) -> Iterator[Changes]:
    for key in _QUANTIZATION_TABLES, _QUANTIZATION_WEIGHTS:
        if config[key] == "int4":
            yield {key: "int8"}
    if config.quantization.dynamic:
        yield {_QUANTIZATION_DYNAMIC: False}


def _without_culprits(trials: Trials) -> Iterator[Changes]:
    """Going without a pass or a flag that the fault needs. Each further fault adds to the changes."""
    changes: dict[str, object] = {}
    config, defaults = trials.config, GlowConfig()
    while True:
        found = find_culprits(trials.criterion, config)
        disabled = config.pipeline.disable
        options: list[Changes] = [{_PIPELINE_DISABLE: (*disabled, name)} for name in reversed(found.passes)]
        options += [{key: defaults[key]} for key in reversed(list(found.flags))]
        if found.refused or not options:
            return
        yield from ({**changes, **option} for option in options)
        changes |= options[0]
        try:
            config, last = config.replace(changes), config
        except Error:
            return
        if config == last:
            return
