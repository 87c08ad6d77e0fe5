"""What two configurations make of one model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from glowcfg.composition.config import snapshot_of
from glowcfg.engine.api import Source, or_current
from glowcfg.engine.diagnosis.differences import Difference, difference, worst_of
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.tools.accuracy import Criterion, OutputError
from glowcfg.engine.tools.documents import plain
from glowcfg.engine.tools.typed_settings import setting
from glowcfg.engine.tools.workload import Inputs, Tensors, Workload
from glowcfg.errors import Error


class Side(NamedTuple):
    """The model under one configuration. If that is refused, only `refusal` says anything."""

    nodes: Mapping[str, int] = {}
    partitions: Sequence[Mapping[str, Any]] = ()
    bytes: int = 0  # on all the devices
    errors: Mapping[str, OutputError] = {}  # against the unoptimised float32 graph
    effects: Mapping[str, str] = {}
    refusal: str | None = None


@dataclass(frozen=True)
class ConfigComparison:
    a: Side
    b: Side
    outputs: Mapping[str, Difference]  # of b's from a's
    identical: bool  # whether those are the same, bit for bit

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class Explanation(ConfigComparison):
    """`a` has the flag at its default."""

    settings: tuple[str, str]
    effect: str  # what the flag did in `b`, or why it did nothing


def compare(
    model: Source,
    a: GlowConfig,
    b: GlowConfig,
    *,
    inputs: Inputs | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
) -> ConfigComparison:
    """Compiles and runs the model under both configurations."""
    return compare_on(Workload(model, inputs, dims, seed), or_current(a), or_current(b))


def explain(
    model: Source,
    flag: str,
    config: GlowConfig | None = None,
    *,
    inputs: Inputs | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
) -> Explanation | None:
    """Compares the flag's default with its value in `config` or, if that is the default, with the opposite.

    None if there is nothing to compare: the flag is at its default, and is no boolean.
    """
    return explain_on(Workload(model, inputs, dims, seed), flag, or_current(config))


def explain_on(workload: Workload, flag: str, config: GlowConfig) -> Explanation | None:
    definition = snapshot_of(config).registry.require(flag)
    key, default, value = definition.key, definition.default, config[definition.key]
    if value == default and not isinstance(value, bool):
        return None
    values = default, (not default if value == default else value)
    sides = [_SideAttempt(workload, config, {key: each}) for each in values]
    second = sides[1]
    effect = second.side.effects.get(key, "")
    if second.side.refusal:
        effect = "is refused"
    elif not effect:
        why = second.report["inert"][key]
        effect = f"did nothing: {why['reason']}. {why['fix']}".removesuffix(".")
    spelt = setting(key, values[0]), setting(key, values[1])
    return Explanation(**vars(_compared(*sides)), settings=spelt, effect=effect)


def compare_on(workload: Workload, a: GlowConfig, b: GlowConfig) -> ConfigComparison:
    return _compared(_SideAttempt(workload, a, {}), _SideAttempt(workload, b, {}))


class _SideAttempt:
    def __init__(self, workload: Workload, config: GlowConfig, changes: Mapping[str, object]) -> None:
        self.outputs: dict[str, Tensors] = {}
        self.error: Error | None = None
        workload.observers.append(self.outputs.__setitem__)
        try:
            config = config.replace(changes)
            with workload.trial(config) as network:
                errors = Criterion(workload).judge(network, config).outputs
                self.report = report = network.report
            held = sum(each["bytes"] * len(each["devices"]) for each in report["partitions"])
            self.side = Side(report["nodes"], report["partitions"], held, errors, report["effects"])
        except Error as error:
            self.error, self.side = error, Side(refusal=str(error))
        finally:
            workload.observers.pop()


def _compared(a: _SideAttempt, b: _SideAttempt) -> ConfigComparison:
    if a.error and a.side.refusal == b.side.refusal:
        raise a.error  # it has nothing to do with what differs
    if a.error or b.error:
        return ConfigComparison(a.side, b.side, {}, False)
    pairs = {
        name: [(b.outputs[batch][name], outputs[name]) for batch, outputs in a.outputs.items()]
        for name in a.side.errors
    }
    worst = {name: worst_of([difference(*pair) for pair in each]) for name, each in pairs.items()}
    identical = all(x.tobytes() == y.tobytes() for each in pairs.values() for x, y in each)
    return ConfigComparison(a.side, b.side, worst, identical)
