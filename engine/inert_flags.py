"""Which of the user's flags did nothing, why, and what to do about it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from glowcfg.engine.flags import FLAGS, GlowConfig, scope_of
from glowcfg.engine.flags.needs import Backends
from glowcfg.reads.prerequisites import unmet_needs, why_unmet
from glowcfg.reads.verdict import LEAVE_OUT, Reasons

_NOT_THE_USERS = ("default", "application", "option", "preset")


class Facts(NamedTuple):
    backends: Backends  # the kind of each device
    has_run: bool


class Inert(NamedTuple):
    reason: str
    fix: str
    awaits_run: bool = False  # it may yet act


def inert_flags(config: GlowConfig, acted: Collection[str], facts: Facts) -> dict[str, Inert]:
    """`acted` holds the keys that the journal has an effect for."""
    ours = [key for key in set_by_user(config) if key in FLAGS]  # an application may have added its own
    return {key: _why(config, key, facts) for key in ours if key not in acted}


def reasons(inert: Mapping[str, Inert]) -> Reasons:
    return {key: {"reason": each.reason, "fix": each.fix} for key, each in inert.items()}


def set_by_user(config: GlowConfig) -> list[str]:
    """The changed flags, less those that an option or a preset brought along."""
    return [key for key in config.changed() if config.history(key)[-1].origin.kind not in _NOT_THE_USERS]


def _why(config: GlowConfig, key: str, facts: Facts) -> Inert:
    if unmet := unmet_needs(config, FLAGS[key], facts.backends):
        why = why_unmet(unmet)
        return Inert(why["reason"], why["fix"])
    scope = scope_of(key)
    if scope.at_run and not facts.has_run:
        return Inert("it acts only when the network runs", "Run it, or leave the flag out.", awaits_run=True)
    where = "these runs" if scope.at_run else scope.where
    return Inert(f"it acts on {scope.acts_on}, and nothing in {where} matched", LEAVE_OUT)
