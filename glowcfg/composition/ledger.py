"""Collects the values that the sources give, weakest first, and converts each by its flag's type."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from glowcfg.errors import SettingsError
from glowcfg.flags.config import History
from glowcfg.flags.definition import MASK, REQUIRED, Definition
from glowcfg.flags.registry import Registry
from glowcfg.flags.types import List, String
from glowcfg.origin import Assignment, Origin
from glowcfg.problems import Problems

#: Config files travel, so only these may name code to load.
_TRUSTED_KINDS = ("application", "argument", "environment", "python")


class Template(NamedTuple):
    """A value with `${...}` in it, which waits until every source has been read."""

    given: str | Sequence[str]


class _Awaited(NamedTuple):
    """A placeholder that a stronger source has to replace."""

    reason: str


class _Repeats(NamedTuple):
    """The uses of a repeated flag so far."""

    items: list[object]
    origins: list[Origin]


class Ledger:
    def __init__(self, registry: Registry, problems: Problems) -> None:
        self.registry, self.problems = registry, problems
        self.entries: dict[str, list[Assignment]] = {}

    def record(self, definition: Definition, value: object, origin: Origin) -> None:
        self.entries.setdefault(definition.key, []).append(Assignment(origin, value))

    def reject(self, definition: Definition, reason: object, origin: Origin) -> None:
        """Leaves the flag without a value, so that no rule judges one that the user did not mean."""
        self.problems.add(origin, reason)
        self.record(definition, REQUIRED, origin)

    def give(self, definition: Definition, given: object, origin: Origin, hint: str = "") -> None:
        """Takes text exactly as it stands, or a Python object."""
        if definition.secret and given == MASK:
            self.record(definition, _Awaited("is a secret that an export masked"), origin)
            return
        try:
            self.record(definition, checked(definition, given, origin), origin)
        except SettingsError as error:
            self.reject(definition, f"{error}{hint}", origin)

    def give_as_hydra(self, definition: Definition, given: str | list[str] | None, origin: Origin) -> None:
        """Takes a value in which null, `???` and `${...}` mean what they do to Hydra."""
        if given is None and not definition.optional:
            self.reject(definition, _null_refusal(definition), origin)
        elif given == "???":
            self.record(definition, _Awaited("is ???, which is no value"), origin)
        elif given and any("${" in text for text in ([given] if isinstance(given, str) else given)):
            self.record(definition, Template(given), origin)
        else:
            listed = isinstance(given, list) and isinstance(definition.type, String)
            self.give(definition, given, origin, " Brackets make a list, unless quoted." if listed else "")

    def add_item(self, definition: Definition, text: str, origin: Origin, hint: str = "") -> None:
        """One use of a repeated flag. The first replaces what weaker sources gave."""
        if (definition.secret and text == MASK) or not isinstance(definition.type, List):
            self.give(definition, text, origin, hint)
            return
        try:
            item = definition.type.item.convert(text)
        except ValueError as error:
            self.reject(definition, f"{definition.refusal(text, str(error))}{hint}", origin)
            return
        last = self.entries.get(definition.key, [Assignment(origin, None)])[-1].value
        if not isinstance(last, _Repeats):
            self.record(definition, last := _Repeats([], []), origin)
        last.items.append(item)
        last.origins.append(origin)

    def reset(self, definition: Definition, origin: Origin) -> None:
        """Goes back to the default, or to the application's replacement for it."""
        replaced = [it for it in self.entries.get(definition.key, ()) if it.origin.kind == "application"]
        value = replaced[-1].value if replaced else definition.default
        self.record(definition, _Awaited("has no default") if value is REQUIRED else value, origin)

    def close(self, environ: Mapping[str, str]) -> History:
        """Settles what had to wait for the last source."""
        has_templates = False
        for key, entries in self.entries.items():
            definition = self.registry.flags[key]
            self.entries[key] = []
            for entry in entries:
                if isinstance(entry.value, _Repeats):
                    self._give_repeats(definition, entry.value)
                elif not isinstance(entry.value, _Awaited):
                    self.entries[key].append(entry)
                    has_templates |= isinstance(entry.value, Template)
                elif entry is entries[-1]:
                    reason = f"{key} {entry.value.reason}. Set it with {definition.ways_to_set}."
                    self.reject(definition, reason, entry.origin)
        if has_templates:
            from glowcfg.composition.interpolation import (
                resolve_all,
            )  # late, since OmegaConf is slow to import

            resolve_all(self, environ)
        return {key: tuple(entries) for key, entries in self.entries.items()}

    def _give_repeats(self, definition: Definition, repeats: _Repeats) -> None:
        first, *others = repeats.origins
        if first.kind == "argument":  # a flagfile among the uses decides how far they are trusted
            first = first._replace(kind=next((it.kind for it in others if it.kind != "argument"), "argument"))
        shown = [origin.source for origin in others[:8]] + [f"{len(others) - 8} more"] * (len(others) > 8)
        self.give(
            definition, repeats.items, first._replace(detail="then " + ", ".join(shown)) if others else first
        )


def checked(definition: Definition, given: object, origin: Origin) -> object:
    """The converted value, if this origin may give it."""
    if definition.options.get("runs_code") and origin.kind not in _TRUSTED_KINDS:
        # Without the validator, which may well load what the value names.
        if definition.without_checks().convert(given) == definition.default:
            return definition.default
        raise SettingsError(
            f"{definition.key} names code to load, so no file may set it. Give it on the command line "
            f"itself, as FLAGS_{definition.name} or from Python."
        )
    return definition.convert(given)


def _null_refusal(definition: Definition) -> str:
    hint = ""
    if type(definition.type) is String:
        hint = " Write '' for no text; None and 'null' are words."
    elif isinstance(definition.type, List):
        hint = " Write [] for no items."
    return f"{definition.key} cannot be null: expected {definition.type.expected}.{hint}"
