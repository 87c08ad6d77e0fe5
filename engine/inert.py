"""Which of the user's flags did nothing, why, and what to do about it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeAlias

from glowcfg.composition.config import declaration_of
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.flags.scopes import Backends, Need, Scope
from glowcfg.errors import SettingsError
from glowcfg.problems import warn

#: A report's `inert`: for each key, its `reason` and `fix`.
Reasons: TypeAlias = Mapping[str, Mapping[str, str]]

_NOT_THE_USERS = ("default", "application", "option", "preset")
_UNSTATED = Scope("what its doc says")
_LEAVE_OUT = "Leave it out."


class Facts(NamedTuple):
    backends: Backends  # the kind of each device
    has_run: bool


class Inert(NamedTuple):
    reason: str
    fix: str
    awaits_run: bool = False  # it may yet act


def inert_flags(config: GlowConfig, acted: Collection[str], facts: Facts) -> dict[str, Inert]:
    """`acted` holds the keys that the journal has an effect for."""
    ours = declaration_of(
        GlowConfig
    ).registry.flags  # an application may have added its own, which are for it to read
    return {key: _why(config, key, facts) for key in set_by_user(config) if key in ours and key not in acted}


def reasons(inert: Mapping[str, Inert]) -> Reasons:
    return {key: {"reason": each.reason, "fix": each.fix} for key, each in inert.items()}


def sentences(inert: Reasons) -> list[str]:
    return [f"{key} did nothing: {why['reason']}. {why['fix']}" for key, why in inert.items()]


def refuse_inert(inert: Reasons) -> None:
    if inert:
        heading = "in strict mode, every flag that you set must act:"
        raise SettingsError("\n  - ".join([heading, *sentences(inert)]))


def answer_for(inert: Reasons, strict: bool) -> None:
    """Warns of each flag, or else refuses them all."""
    if strict:
        refuse_inert(inert)
    for sentence in sentences(inert):
        warn(sentence)


def set_by_user(config: GlowConfig) -> list[str]:
    """The changed flags, less those that an option or a preset brought along."""
    return [key for key in config.changed() if config.history(key)[-1].origin.kind not in _NOT_THE_USERS]


def scope_of(config: GlowConfig, key: str) -> Scope:
    group, _, name = key.rpartition(".")
    scope: Scope = getattr(config, group)._scopes.get(name, _UNSTATED)
    return scope


def unmet_needs(config: GlowConfig, key: str, backends: Backends | None = None) -> list[Need]:
    """What keeps a flag from acting on any model. By default the devices are those that flags ask for."""
    if backends is None:
        backends = [config.onnxifi.backend_name or "CPU"] * (config.generic.num_devices or 2)
    return [need for need in scope_of(config, key).needs if not need.is_met(config, backends)]


def _why(config: GlowConfig, key: str, facts: Facts) -> Inert:
    if unmet := unmet_needs(config, key, facts.backends):
        settings = tuple(dict.fromkeys(each for need in unmet for each in need.settings))
        reason = "it " + " and ".join(need.reason for need in unmet)
        return Inert(reason, f"Add {' '.join(settings)}." if settings else _LEAVE_OUT)
    scope = scope_of(config, key)
    if scope.at_run and not facts.has_run:
        return Inert("it acts only when the network runs", "Run it, or leave the flag out.", awaits_run=True)
    return Inert(f"it acts on {scope.acts_on}, and nothing in {scope.where} matched", _LEAVE_OUT)
