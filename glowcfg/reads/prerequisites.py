"""The flags that cannot act, whatever the program does, since something that they need is missing."""

from collections.abc import Iterable

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.errors import SettingsError
from glowcfg.origin import DEFAULT
from glowcfg.problems import Problems
from glowcfg.reads.verdict import LEAVE_OUT, Reasons
from glowcfg.schema.binder import Binder
from glowcfg.schema.definition import Definition
from glowcfg.schema.needs import Need
from glowcfg.schema.node import Style, TreeNode
from glowcfg.schema.scalars import Boolean


def unmet_needs(config: Config, flag: Definition, facts: object = None) -> list[Need]:
    stated = flag.options.get("needs", ())
    listed = [stated] if isinstance(stated, str | Need) else stated
    try:
        needs = [_need_for(it, config) if isinstance(it, str) else it for it in listed]
    except SettingsError as error:
        raise SettingsError(f"{flag.place}: {flag.key} has a bad prerequisite: {error}") from None
    return [need for need in needs if not need.is_met(config, facts)]


def _need_for(text: str, config: Config) -> Need:
    key, equals, wanted = text.partition("=")
    other, value = snapshot_of(config).lookup(key)
    if not equals:
        setting = f"{key}={'true' if isinstance(other.type, Boolean) else 'VALUE'}"
        return Need(f"needs {key}", [setting], lambda config, facts: value)
    problems = Problems()
    meant = Binder(problems, runs_checks=False).bind(other, TreeNode(wanted, Style.TEXT, DEFAULT))
    problems.refuse()
    return Need(f"needs {text}", [text], lambda config, facts: value == meant)


def why_unmet(unmet: Iterable[Need]) -> dict[str, str]:
    """The `reason` and the `fix`."""
    needs = list(unmet)
    settings = dict.fromkeys(setting for need in needs for setting in need.settings)
    fix = f"Add {' '.join(settings)}." if settings else LEAVE_OUT
    return {"reason": "it " + " and ".join(need.reason for need in needs), "fix": fix}


def without_prerequisites(config: Config, keys: Iterable[str]) -> Reasons:
    """Why each of these flags, or parts of flags, can do nothing."""
    registry = snapshot_of(config).registry
    unmet = {key: unmet_needs(config, registry.holder_of(key)) for key in keys}
    return {key: why_unmet(needs) for key, needs in unmet.items() if needs}
