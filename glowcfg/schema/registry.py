"""A program's flags and groups, found by any of their names."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems, located, warn
from glowcfg.schema.containers import OPEN, Record, Union
from glowcfg.schema.definition import REQUIRED, Definition, Place, Scalar
from glowcfg.schema.frozen import FrozenDict

#: Words that config files give a meaning of their own.
RESERVED = ("defaults", "hydra", "preset")
GFLAGS_PREFIX = "FLAGS_"
_NOWHERE = Place("", 0, "")


class Naming(NamedTuple):
    """What a program adds to the names that its flags' definitions give them."""

    #: That of its variables, which are then in capitals. None for gflags' `FLAGS_name`.
    env_prefix: str | None = None
    #: The group of the subcommand that runs. Its flags also answer without the group's name.
    command: str = ""
    #: The groups of the other subcommands.
    idle: tuple[str, ...] = ()
    #: The folder in which a file of a flag's name sets it.
    secrets_dir: Path | None = None

    def variable(self, name: str) -> str:
        return GFLAGS_PREFIX + name if self.env_prefix is None else (self.env_prefix + name).upper()


GFLAGS_NAMING = Naming()


class Section(Record):
    """The type of a group or of the root. Its fields are flags and further groups, under their full keys."""

    name = "group"

    def member(self, owner: Definition, name: str) -> Definition | None:
        return self.fields.get(name) or self.fields.get(name.replace("-", "_"))

    def build(self, values: Mapping[str, object]) -> FrozenDict:
        return FrozenDict(values)


def split_key(key: str) -> list[str]:
    """The steps of `a.b[1].c` or `a.b.1.c`."""
    return re.sub(r"\[([^\[\]]*)\]", r".\1", key).split(".") if key else []


class Registry:
    def __init__(self, record: Record | None = None) -> None:
        #: By key, in the order of definition. Retired flags are only found by name.
        self.flags: dict[str, Definition] = {}
        self.root = Definition((), "", Section(None, {}), REQUIRED, "", {}, _NOWHERE)
        #: By key, outer ones first. The root is under the empty key.
        self.groups: dict[str, Definition] = {"": self.root}
        #: The flags that no class states.
        self.singles: list[Definition] = []
        self.naming = GFLAGS_NAMING
        #: An index that the reader of variables keeps here, until the flags change.
        self.by_capitals: dict[str, list[str]] | None = None
        self._record = record
        self._names: dict[str, Definition] = {}
        #: Names such as task_name, which two keys would both give their flags.
        self._ambiguous: dict[str, list[str]] = {}
        #: By key and by name, the fields of each flag that is a record, such as an optional one.
        self.fields: dict[str, Definition] = {}
        if record:
            self._add_fields(self.root, record)

    @classmethod
    def open(cls) -> "Registry":
        """That of a Hydra project. Its one flag is the whole tree, and has the empty key."""
        registry = cls()
        registry.root = registry.flags[""] = Definition((), "", OPEN, FrozenDict(), "", {}, _NOWHERE)
        registry.groups = {}
        return registry

    @property
    def is_open(self) -> bool:
        return self.root.type is OPEN

    def copy(self) -> "Registry":
        twin = Registry(self._record)
        twin.naming = self.naming
        for definition in self.singles:
            twin.add(definition)
        return twin

    def named(self, naming: Naming) -> "Registry":
        """The same flags as a program names them. The two share their tables, so neither may change."""
        if naming == self.naming:
            return self
        twin = Registry.__new__(Registry)
        vars(twin).update(vars(self), naming=naming)
        return twin

    def add(self, definition: Definition) -> None:
        """Adds a flag that no class states. Nothing changes if it is refused."""
        self._add(definition)
        self.singles.append(definition)
        self.by_capitals = None

    def replace(self, old: Definition, new: Definition) -> None:
        """Puts one flag that no class states in the place of another. The old one stays if it is refused."""
        self.remove(old)
        try:
            self.add(new)
        except SettingsError:
            self.add(old)
            raise

    def remove(self, single: Definition) -> None:
        self.singles.remove(single)
        self.flags.pop(single.key, None)
        for field in _fields_within(single):
            self.fields.pop(field.key, None)
            self.fields.pop(field.name, None)
        fields_in(self.groups[single.group]).pop(single.attribute, None)
        for name in (single.key, single.name, *single.aliases, *single.former_names):
            if self._names.get(name.replace("-", "_")) is single:
                del self._names[name.replace("-", "_")]
        if others := [key for key in self._ambiguous.pop(single.name, ()) if key != single.key]:
            self._names[single.name] = self._names[others[0]]
            if len(others) > 1:
                self._ambiguous[single.name] = others
        self.by_capitals = None

    def _add_fields(self, owner: Definition, record: Record) -> None:
        for name, field in record.fields.items():
            definition = owner.inner(name, field.type, field)
            if name in record.groups:
                self._refuse_reserved(definition)
                self._add_fields(self._group(definition.path, definition), record.groups[name])
            else:
                self._add(definition)

    def _add(self, definition: Definition) -> None:
        key = definition.key
        stated = [key, *definition.aliases, *definition.former_names]
        stated += [definition.name] if "name" in definition.options else []
        stated = [name.replace("-", "_") for name in stated]
        for name in (*stated, definition.name):
            other = self._names.get(name)
            if other and (
                other.key == key or not (_is_derived(name, other) and _is_derived(name, definition))
            ):
                raise _defined_twice(name, other, definition)
        if key in self.groups:  # both would be the same key in a config file
            raise _defined_twice(key, next(self.flags_in(self.groups[key]), self.groups[key]), definition)
        for depth in range(1, len(definition.path)):
            if outer := self.flags.get(".".join(map(str, definition.path[:depth]))):
                raise _defined_twice(outer.key, outer, definition)
        self._refuse_reserved(definition)
        if other := self._names.get(definition.name):
            self._ambiguous.setdefault(definition.name, [other.key]).append(key)
        self._names.setdefault(definition.name, definition)
        self._names.update(dict.fromkeys(stated, definition))
        group = self._group(definition.path[:-1])
        if "retired" not in definition.options:
            self.flags[key] = fields_in(group)[definition.attribute] = definition
            for field in _fields_within(definition):
                self.fields[field.key] = self.fields[field.name] = field

    def _group(self, path: tuple[str | int, ...], stated: Definition | None = None) -> Definition:
        key = ".".join(map(str, path))
        if key not in self.groups:
            outer, doc, place = self._group(path[:-1]), stated.doc if stated else "", stated or self.root
            group = Definition(path, key, Section(None, {}), REQUIRED, doc, {}, place.place)
            self.groups[key] = fields_in(outer)[group.attribute] = group
        return self.groups[key]

    def _refuse_reserved(self, definition: Definition) -> None:
        if definition.path[0] in RESERVED:
            raise SettingsError(
                f"{definition.place}: cannot define {definition.key}: config files reserve the word "
                f"{definition.path[0]}. Choose another key; name={definition.name!r} keeps "
                f"--{definition.name} working."
            )

    def flags_in(self, group: Definition) -> Iterator[Definition]:
        """Its own flags first, and then group by group."""
        members = fields_in(group).values()
        yield from (member for member in members if not isinstance(member.type, Section))
        for member in members:
            if isinstance(member.type, Section):
                yield from self.flags_in(member)

    def find(self, name: str) -> Definition | None:
        """The flag with this key, name or alias."""
        name = name.replace("-", "_")
        found = self._names.get(name) or self._names.get(name.removeprefix(GFLAGS_PREFIX))
        if found is None and (command := self.naming.command):
            return self._names.get(f"{command}.{name}") or self._names.get(f"{command}_{name}")
        return found

    def find_with_fields(self, name: str) -> Definition | None:
        """Like `find`, but a field of a flag that is a record has names too."""
        spelt, command = name.replace("-", "_").removeprefix(GFLAGS_PREFIX), self.naming.command
        found = self.find(name) or self.fields.get(spelt)
        if found is None and command:
            return self.fields.get(f"{command}.{spelt}") or self.fields.get(f"{command}_{spelt}")
        return found

    def names(self) -> Iterable[tuple[str, Definition]]:
        """Every key, name, alias and former name."""
        return self._names.items()

    def variable_of(self, flag: Definition) -> str:
        return self.naming.variable(flag.name)

    def is_idle(self, key: str) -> bool:
        """Whether a flag belongs to a subcommand that does not run, and so is not required."""
        return key.partition(".")[0] in self.naming.idle

    def ambiguity(self, name: str) -> str | None:
        """Why `--name` and `FLAGS_name` cannot be used, if two flags would answer to them."""
        keys = self._ambiguous.get(name.replace("-", "_").removeprefix("FLAGS_"))
        if not keys:
            return None
        return f"{name} could mean {' or '.join(keys)}. Write {keys[0]}=VALUE or {keys[1]}=VALUE."

    def locate(self, name: str) -> tuple[Definition, list[str]] | None:
        """The flag or group that a name or a dotted key leads into, and the steps that go on within it."""
        if self.is_open:
            return self.root, split_key(name)
        steps = split_key(name)
        if found := self.find(name) or self.groups.get(name.replace("-", "_")):
            return found, []
        if field := self.find_with_fields(name):
            steps = split_key(field.key)
        for count in range(len(steps) - 1, 0, -1):
            found = self.find(".".join(steps[:count]))
            if found and not isinstance(found.type, Scalar):
                return found, steps[count:]
        return None

    def definition_at(self, name: str) -> Definition | None:
        """That of what a name or a dotted key may hold.

        Past an unknown key, it is that of the last known one.
        """
        found, steps = self.locate(name) or (None, [])
        for step in steps:
            if found is None or (member := found.member(step)) is None:
                break
            found = member
        return found

    def holds_secrets(self, name: str) -> bool:
        """Whether a value for this name or dotted key may have a secret in it."""
        found = self.definition_at(name)
        return found is not None and found.holds_secrets

    def holder_of(self, key: str) -> Definition:
        """The flag whose value holds what a dotted key names, or the group that it names."""
        found = self.root
        for step in key.split("."):
            member = found.member(step) if isinstance(found.type, Section) else None
            if member is None:
                break
            found = member
        return found

    def require(self, name: str) -> Definition:
        """The flag that a caller wants to read."""
        definition = self.find(name)
        if definition is None:
            raise SettingsError(self.unknown(name))
        if "retired" in definition.options:
            raise SettingsError(f"{name} is retired and has no value. {definition.options['retired']}")
        return definition

    def target(self, name: str, origin: Origin, problems: Problems) -> tuple[Definition, list[str]] | None:
        """What `locate` gives for a source to set, or None once the reason has been reported."""
        found = self.locate(name)
        if found is None:
            problems.add(origin, self.unknown(name, suggest=problems.are_few))
            return None
        definition = found[0]
        if "retired" in definition.options:
            warn(located(origin, f"{name} is retired and has no effect. {definition.options['retired']}"))
            return None
        if name.replace("-", "_").removeprefix("FLAGS_") in definition.former_names:
            warn(
                located(origin, f"{name} is now called {definition.key if '.' in name else definition.name}.")
            )
        return found

    def ways_to_set(self, definition: Definition) -> str:
        if definition.key not in self.flags or self.ambiguity(definition.name):
            return f"{definition.key}=VALUE or a config file"
        name, variable = definition.name, self.variable_of(definition)
        if definition.secret and self.naming.secrets_dir:
            return f"the file {self.naming.secrets_dir / name}, the variable {variable} or a config file"
        return f"{definition.key}=VALUE, --{name}=VALUE, the variable {variable} or a config file"

    def unknown(self, name: str, also: Iterable[str] = (), suggest: bool = True) -> str:
        """The error for a name, with the nearest known one in the same spelling."""
        if joined := re.match(r"[^:=]*[:=]", name):  # what follows may be a secret
            return f"there is no flag {abridge(joined[0])}... In YAML, a colon and a space follow the key."
        if re.match(r"\S+\s+\S", name):
            return f"there is no flag {abridge(name.split()[0])} ... Write --name=VALUE as one argument."
        shown = abridge(name if name.isascii() and " " not in name and name else ascii(name))
        return f"there is no flag {shown}.{self._suggestion(name[:100], also) if suggest else ''}"

    def _suggestion(self, name: str, also: Iterable[str]) -> str:
        prefix = "FLAGS_" if name.upper().startswith("FLAGS_") else ""
        name = name[len(prefix) :].replace("-", "_")
        group, _, attribute = name.rpartition(".")
        if name == "preset" or (name and name in self.groups):
            return f" It is a group, whose option is chosen with the setting {name.replace('.', '/')}=OPTION."
        namesakes = [each.key for each in self.flags.values() if each.attribute == attribute]
        if namesakes and not prefix:
            return f" Did you mean {' or '.join(namesakes[:3])}?"
        if group and group in self.groups:
            return did_you_mean(attribute, fields_in(self.groups[group]), f"{group}.")
        if group:
            return did_you_mean(name, self.flags)
        spellings = [other for each in self.flags.values() for other in (each.name, *each.aliases)]
        return did_you_mean(name, [*spellings, *also], prefix)


def fields_in(group: Definition) -> dict[str, Definition]:
    assert isinstance(group.type, Section)
    return group.type.fields


def _fields_within(flag: Definition) -> Iterator[Definition]:
    choices = flag.type.options if isinstance(flag.type, Union) else [flag.type]
    for name in dict.fromkeys(name for it in choices if isinstance(it, Record) for name in it.fields):
        if field := flag.member(name):
            yield field
            yield from _fields_within(field)


def _is_derived(name: str, definition: Definition) -> bool:
    """Whether a flag has this name only because of its key."""
    return "name" not in definition.options and name == definition.name


def _defined_twice(name: str, first: Definition, second: Definition) -> SettingsError:
    return SettingsError(
        f"{name} is defined twice: by {first.key} at {first.place}, and by {second.key} at {second.place}."
    )
