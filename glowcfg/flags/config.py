"""Groups of flags, and the immutable configuration that is made of them."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Never, Self, TypeVar, get_type_hints

from glowcfg.errors import SettingsError
from glowcfg.flags.definition import MASK, REQUIRED, Definition, Place, Statement, build_definition, caller
from glowcfg.flags.pickling import picklable
from glowcfg.flags.registry import Registry
from glowcfg.origin import DEFAULT, Assignment, Origin
from glowcfg.problems import Problems

Check = TypeVar("Check", bound=Callable[[Any], None])
History = Mapping[str, tuple[Assignment, ...]]


def rule(method: Check) -> Check:
    """Marks a method of a Group or a Config that checks several flags together, and raises a ValueError."""
    vars(method)["is_rule"] = True
    return method


class _NoValue(SettingsError, AttributeError):
    """A flag was read that has no value."""


def _defined_twice(name: str, first: Place | str, second: Place | str) -> SettingsError:
    return SettingsError(f"{name} is defined twice: at {first}, and at {second}.")


class _Body(dict[str, object]):
    """A class body, in which Python would let a second flag replace the first without a word."""

    def __setitem__(self, name: str, member: object) -> None:
        if isinstance(first := self.get(name), Statement) and isinstance(member, Statement):
            raise _defined_twice(name, first.place, member.place)
        super().__setitem__(name, member)


class _Declarations(type):
    @classmethod
    def __prepare__(cls, name: str, bases: tuple[type, ...], /, **keywords: object) -> _Body:
        return _Body()

    if not TYPE_CHECKING:  # which would take any attribute of the class for granted

        def __getattr__(cls, name):
            if name in cls._flags or name in cls._groups:
                raise _NoValue(
                    f"{cls.__name__}.{name} has no value until settings are parsed. Read it from the "
                    f"configuration that parsing returns, or from glowcfg.current({cls.__name__})."
                )
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")


class _Flags(metaclass=_Declarations):
    """Turns a class body into definitions. Values are ordinary attributes, and as quick to read."""

    _flags: ClassVar[dict[str, Definition]] = {}
    _groups: ClassVar[dict[str, Any]] = {}
    _rules: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls._flags, cls._groups = {}, {}
        for base in cls.__bases__:
            if issubclass(base, _Flags):
                for name, definition in base._flags.items():
                    if (first := cls._flags.setdefault(name, definition)) is not definition:
                        raise _defined_twice(name, first.place, definition.place)
                for name, group in base._groups.items():
                    cls._hold_group(name, group)
        members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        cls._rules = tuple(name for name, member in members.items() if getattr(member, "is_rule", False))
        try:
            hints = get_type_hints(cls) if cls.__module__ != __name__ else {}
        except NameError as error:
            raise SettingsError(f"cannot read the annotations of {cls.__name__}: {error}.") from None
        for name in dict.fromkeys([*hints, *vars(cls)]):
            member, hint = vars(cls).get(name), hints.get(name)
            if isinstance(member, Statement):
                if name in cls._flags:
                    raise _defined_twice(name, cls._flags[name].place, member.place)
                cls._flags[name] = build_definition(name, hint, member)
                delattr(cls, name)
            elif isinstance(hint, type) and issubclass(hint, Group):
                cls._hold_group(name, hint)
            elif name in cls._flags and name in vars(cls):
                raise SettingsError(
                    f"{cls.__name__}.{name} would hide the flag at {cls._flags[name].place}. To replace its "
                    "default, pass defaults={...} when parsing."
                )
            elif name in hints and name[0] != "_" and name not in cls._flags and "ClassVar" not in str(hint):
                raise SettingsError(
                    f"{cls.__name__}.{name} is no flag. Write `= flag(default, doc)` after it."
                )

    @classmethod
    def _hold_group(cls, name: str, group: type) -> None:
        """A subclass of a group may take its place, but an unrelated one would drop its flags."""
        first = cls._groups.setdefault(name, group)
        if issubclass(group, first):
            cls._groups[name] = group
        elif not issubclass(first, group):
            raise _defined_twice(name, *(f"{it.__module__}.{it.__qualname__}" for it in (first, group)))

    def __setattr__(self, name: str, value: Never) -> None:
        raise AttributeError(
            f"cannot set {name}: a configuration is immutable. Use replace() or set_flags()."
        )

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"cannot delete {name}: a configuration is immutable.")


class Group(_Flags):
    """Flags that belong together. The attribute of a Config that holds the group gives it its name."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls._groups:
            raise SettingsError(f"{cls.__name__} holds a group, but only a Config can.")

    def __init__(self) -> None:
        raise _NoValue(
            f"{type(self).__name__} has no values of its own. Read it as an attribute of a Config."
        )

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(frozenset(vars(self).items()))

    def __repr__(self) -> str:
        shown = (f"{name}={_masked(self._flags[name], value)!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({', '.join(shown)})"


class Config(_Flags):
    """A value for every flag, and where each came from. It is immutable, hashable and can be pickled.

    A subclass names its groups with annotations, and may state flags of its own. The class keyword
    `conf` names a folder of options and presets.
    """

    _declared: ClassVar[Registry] = Registry()
    _folders: ClassVar[tuple[Path, ...]] = ()
    _registry: Registry
    _values: dict[str, object]
    _history: History

    def __init_subclass__(cls, conf: str | os.PathLike[str] | None = None) -> None:
        super().__init_subclass__()
        for name in (*cls._flags, *cls._groups):
            if name in vars(Config):
                raise SettingsError(f"{cls.__name__}.{name} would hide Config.{name}. Choose another key.")
        cls._declared = Registry(cls._flags.values())
        for name, group in cls._groups.items():
            cls._declared.groups[name] = []
            for definition in group._flags.values():
                cls._declared.add(definition._replace(key=f"{name}.{definition.key}"))
        bases = [base for base in cls.__bases__ if issubclass(base, Config)]
        own = [] if conf is None else [conf_folder(conf, caller())]
        cls._folders = (*own, *(folder for base in bases for folder in base._folders))

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        """The defaults and the given values alone, whatever the environment and any files say."""
        problems, origin = Problems(), Origin("python", f"{type(self).__name__}()", str(caller()))
        given = self._declared.convert(values or {}, origin, problems)
        self._fill(self._declared, {key: (Assignment(origin, value),) for key, value in given.items()})
        self._check(problems)
        problems.refuse()

    def replace(self, changes: Mapping[str, object]) -> Self:
        """A checked copy with some flags changed. They go by any name, and text is converted as usual."""
        problems, origin = Problems(), Origin("python", "replace()", str(caller()))
        given = self._registry.convert(changes, origin, problems)
        config = self._extended({key: (Assignment(origin, value),) for key, value in given.items()})
        config._check(problems)
        problems.refuse()
        return config

    def changed(self) -> dict[str, object]:
        """The values that differ from their definition's default, by key."""
        flags = self._registry.flags
        return {key: value for key, value in self._values.items() if value != flags[key].default}

    def history(self, name: str) -> tuple[Assignment, ...]:
        """Each value that a flag was given, with its origin, weakest first."""
        definition = self._registry.require(name)
        return (Assignment(DEFAULT, definition.default), *self._history.get(definition.key, ()))

    def to_dict(self) -> dict[str, Any]:
        """`{group: {flag: value}}`, as JSON holds it and with secrets masked."""
        tree: dict[str, Any] = {}
        for key, value in self._values.items():
            definition = self._registry.flags[key]
            branch = tree.setdefault(definition.group, {}) if definition.group else tree
            branch[definition.attribute] = definition.plain(value)
        return tree

    def __getitem__(self, name: str) -> object:
        """The value of a flag, by any of its names."""
        key = self._registry.require(name).key
        if key not in self._values:
            raise _NoValue(f"{key} has no value in this configuration.")
        return self._values[key]

    __iter__ = None  # or Python would try self[0], self[1] and so on

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and type(self) is type(other) and self._values == other._values

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __repr__(self) -> str:
        shown = {key: _masked(self._registry.flags[key], value) for key, value in self.changed().items()}
        return f"{type(self).__name__}({shown or ''})"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        singles = self._registry.definitions[len(self._declared.definitions) :]
        return type(self)._unpickle, ([picklable(definition) for definition in singles], self._history)

    # What follows is for the rest of glowcfg. The underscores leave every public name free for a group.

    @classmethod
    def _assemble(cls, registry: Registry | None, history: History) -> Self:
        """An unchecked configuration from checked values. A last value of REQUIRED leaves its flag unset."""
        config = cls.__new__(cls)
        config._fill(registry or cls._declared, history)
        return config

    @classmethod
    def _unpickle(cls, singles: list[Definition], history: History) -> Self:
        return cls._assemble(Registry([*cls._declared.definitions, *singles]) if singles else None, history)

    def _extended(self, stronger: History) -> Self:
        """An unchecked copy in which some flags were given further values."""
        added = {key: (*self._history.get(key, ()), *entries) for key, entries in stronger.items()}
        return self._assemble(self._registry, {**self._history, **added})

    def _fill(self, registry: Registry, history: History) -> None:
        values = {key: definition.default for key, definition in registry.flags.items()}
        values |= {key: given[-1].value for key, given in history.items()}
        values = {key: value for key, value in values.items() if value is not REQUIRED}
        attributes = {name: values[name] for name in self._flags if name in values}
        for name, kind in self._groups.items():
            group = attributes[name] = kind.__new__(kind)
            for attribute in kind._flags:
                if (key := f"{name}.{attribute}") in values:
                    object.__setattr__(group, attribute, values[key])
        for name, value in {
            **attributes,
            "_registry": registry,
            "_values": values,
            "_history": history,
        }.items():
            object.__setattr__(self, name, value)

    def _check(self, problems: Problems, complete: bool = True) -> None:
        """Reports the required flags that no source set, and the rules that are broken."""
        unset = [each for key, each in self._registry.flags.items() if key not in self._values]
        for definition in unset:
            if complete and definition.key not in self._history:
                problems.add(None, f"{definition.key} is required. Set it with {definition.ways_to_set}.")
        for holder in (*(getattr(self, name) for name in self._groups), self):
            for name in holder._rules:
                try:
                    if getattr(holder, name)() is False:
                        problems.add(None, f"the rule {type(holder).__name__}.{name} does not hold.")
                except AttributeError:
                    if not unset:  # otherwise the rule read a flag that has no value to judge
                        raise
                except ValueError as error:
                    problems.add(self._first_origin_in(str(error)), self._without_secrets(str(error)))

    def _first_origin_in(self, message: str) -> Origin | None:
        """Where the first flag that a rule's message names was set."""
        keys = (word.rstrip(".") for word in re.findall(r"[\w.]+", message))
        return next((self._history[key][-1].origin for key in keys if key in self._history), None)

    def _without_secrets(self, text: str) -> str:
        for key, value in self._values.items():
            if self._registry.flags[key].hides(value):
                for item in value if isinstance(value, tuple) else [value]:
                    text = text.replace(repr(item), MASK).replace(str(item) or MASK, MASK)
        return text


def conf_folder(conf: str | os.PathLike[str], place: Place) -> Path:
    """A folder that is named relative to the source file that names it."""
    folder = (Path(place.file).parent / conf).resolve()
    if not folder.is_dir():
        raise SettingsError(f"{place}: the conf folder {folder} does not exist.")
    return folder


def _masked(definition: Definition, value: object) -> object:
    return MASK if definition.hides(value) else value
