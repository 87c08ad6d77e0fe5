"""Finds a setting under which a failed check passes. Nothing is suggested that has not been tried."""

from collections.abc import Iterator, Mapping, Sequence

from glowcfg.engine.diagnosis.baseline import Baseline
from glowcfg.engine.diagnosis.causes import Fault
from glowcfg.engine.diagnosis.spreading import neighbourhoods, out_of_range
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.onnx.identity import operator_types
from glowcfg.engine.tools.accuracy import Criterion
from glowcfg.engine.tools.bisecting import find_culprits
from glowcfg.errors import Error

Changes = Mapping[str, object]

_FEW_NAMES = 8  # beyond which kinds are easier to type


def mend(criterion: Criterion, config: GlowConfig, baseline: Baseline, fault: Fault | None) -> Changes:
    """The least drastic changes that were found to pass; empty if none was."""
    tried: list[Changes] = []
    for candidates in _narrow(criterion, config, baseline, fault), _broad(criterion, config):
        for changes in candidates:
            if changes not in tried:
                tried.append(changes)
                if _passes(criterion, config, changes):
                    return changes
    return {}


def _passes(criterion: Criterion, config: GlowConfig, changes: Changes) -> bool:
    try:
        mended = config.replace(changes)
        if mended == config:
            return False
        with criterion.workload.trial(mended) as network:
            return criterion.judge(network, mended).ok
    except Error:  # such as a device that cannot run the node in float32
        return False


def _narrow(
    criterion: Criterion, config: GlowConfig, baseline: Baseline, fault: Fault | None
) -> Iterator[Changes]:
    """Changes that keep the precision for most of the model."""
    fp16, quantization = config.fp16, config.quantization
    lists = {
        "fp16.keep_fp32": fp16.keep_fp32 if fp16.convert_to_fp16 else None,
        "quantization.keep_float": quantization.keep_float
        if quantization.load_profile or quantization.tables != "float"
        else None,
    }
    lists_in_use = {key: words for key, words in lists.items() if words is not None}
    if fault is None or fault.cause == "wrong result" or not lists_in_use:
        return
    kinds = operator_types(criterion.workload.model)

    def keeping(names: Sequence[str]) -> Iterator[Changes]:
        by_kind = [[kinds.get(name, name) for name in names]] if len(names) > _FEW_NAMES else []
        for words in *by_kind, names:
            yield {key: tuple(dict.fromkeys([*old, *words])) for key, old in lists_in_use.items()}

    yield from keeping([fault.node])
    if fp16.convert_to_fp16:
        joined, everywhere = out_of_range(baseline, fault.node)
        yield from keeping(joined)
        yield {"fp16.clip_to_fp16": True}
        yield from keeping(everywhere)
    if quantization.load_profile:
        yield {"quantization.channelwise": True, "quantization.rowwise": True}
    if quantization.tables == "int4":
        yield {"quantization.tables": "int8"}
    for names in neighbourhoods(baseline, fault.tensor):
        if len(names) <= max(_FEW_NAMES, len(kinds) // 2):  # or else the precision is as good as given up
            yield from keeping(names)


def _broad(criterion: Criterion, config: GlowConfig) -> Iterator[Changes]:
    """Going without a pass or a flag that the fault needs. Each further fault adds to the changes."""
    changes: dict[str, object] = {}
    defaults = GlowConfig()
    while True:
        found = find_culprits(criterion, config)
        disabled = config.pipeline.disable
        options: list[Changes] = [{"pipeline.disable": (*disabled, name)} for name in reversed(found.passes)]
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
