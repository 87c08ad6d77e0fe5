"""A set of flags, found by any of their names."""

from collections.abc import Iterable, Mapping

from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.flags.definition import Definition
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems, located, warn

#: Words that config files give a meaning of their own.
RESERVED = ("defaults", "hydra", "preset")


class Registry:
    def __init__(self, definitions: Iterable[Definition] = ()) -> None:
        #: By key, in the order of definition. Retired flags are only found by name.
        self.flags: dict[str, Definition] = {}
        #: Flags outside any group are under the empty name.
        self.groups: dict[str, list[Definition]] = {}
        self.definitions: list[Definition] = []
        self._names: dict[str, Definition] = {}
        for definition in definitions:
            self.add(definition)

    def add(self, definition: Definition) -> None:
        key, group = definition.key, definition.group
        names = [key, definition.name, *definition.aliases, *definition.former_names]
        names = [name.replace("-", "_") for name in names]
        for name in names:
            if other := self._names.get(name):
                raise _defined_twice(name, other, definition)
        # Both would be the same key in a config file.
        if self.groups.get(key):
            raise _defined_twice(key, self.groups[key][0], definition)
        if group in self.flags:
            raise _defined_twice(group, self.flags[group], definition)
        if (group or key) in RESERVED:
            raise SettingsError(
                f"{definition.place}: cannot define {key}: config files reserve the word {group or key}. "
                f"Choose another key; name={definition.name!r} keeps --{definition.name} working."
            )
        self._names.update(dict.fromkeys(names, definition))
        self.definitions.append(definition)
        members = self.groups.setdefault(group, [])
        if "retired" not in definition.options:
            self.flags[key] = definition
            members.append(definition)

    def copy(self) -> "Registry":
        twin = Registry()
        twin.flags, twin.definitions, twin._names = {**self.flags}, [*self.definitions], {**self._names}
        twin.groups = {name: [*members] for name, members in self.groups.items()}
        return twin

    def find(self, name: str) -> Definition | None:
        name = name.replace("-", "_")
        return self._names.get(name) or self._names.get(name.removeprefix("FLAGS_"))

    def require(self, name: str) -> Definition:
        """The flag that a caller wants to read."""
        definition = self.find(name)
        if definition is None:
            raise SettingsError(self.unknown(name))
        if "retired" in definition.options:
            raise SettingsError(f"{name} is retired and has no value. {definition.options['retired']}")
        return definition

    def target(self, name: str, origin: Origin, problems: Problems) -> Definition | None:
        """The flag that a source wants to set, or None once the reason has been reported."""
        definition = self.find(name)
        if definition is None:
            problems.add(origin, self.unknown(name, suggest=problems.are_few))
            return None
        if "retired" in definition.options:
            warn(located(origin, f"{name} is retired and has no effect. {definition.options['retired']}"))
            return None
        if name.replace("-", "_").removeprefix("FLAGS_") in definition.former_names:
            warn(
                located(origin, f"{name} is now called {definition.key if '.' in name else definition.name}.")
            )
        return definition

    def convert(self, changes: Mapping[str, object], origin: Origin, problems: Problems) -> dict[str, object]:
        """Checked values by key, from values by any name."""
        if not isinstance(changes, Mapping) or not all(isinstance(name, str) for name in changes):
            raise TypeError("expected a dict from the names of flags to their values")
        values = {}
        for name, given in changes.items():
            if definition := self.target(name, origin, problems):
                try:
                    values[definition.key] = definition.convert(given)
                except SettingsError as error:
                    problems.add(origin, error)
        return values

    def unknown(self, name: str, also: Iterable[str] = (), suggest: bool = True) -> str:
        """The refusal of a name, with the nearest known one in the same spelling."""
        if ":" in name:  # what follows may be a secret
            return (
                f"there is no flag {abridge(name.partition(':')[0])}:... In YAML, a space follows the colon."
            )
        shown = abridge(name if name.isascii() and " " not in name and name else ascii(name))
        return f"there is no flag {shown}.{self._suggestion(name[:100], also) if suggest else ''}"

    def _suggestion(self, name: str, also: Iterable[str]) -> str:
        prefix = "FLAGS_" if name.upper().startswith("FLAGS_") else ""
        name = name[len(prefix) :].replace("-", "_")
        group, _, attribute = name.rpartition(".")
        if name == "preset" or (name and name in self.groups):
            return f" It is a group, whose option is chosen with the setting {name}=OPTION."
        namesakes = [each.key for each in self.flags.values() if each.attribute == attribute]
        if namesakes and not prefix:
            return f" Did you mean {' or '.join(namesakes[:3])}?"
        if group and group in self.groups:
            return did_you_mean(attribute, [each.attribute for each in self.groups[group]], f"{group}.")
        if group:
            return did_you_mean(name, self.flags)
        spellings = [other for each in self.flags.values() for other in (each.name, *each.aliases)]
        return did_you_mean(name, [*spellings, *also], prefix)


def _defined_twice(name: str, first: Definition, second: Definition) -> SettingsError:
    return SettingsError(
        f"{name} is defined twice: by {first.key} at {first.place}, and by {second.key} at {second.place}."
    )
