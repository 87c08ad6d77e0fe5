"""A program's flags while it runs: its definitions, its parsed values, and later changes to them."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, TypeVar

from glowcfg.composition.composer import C, Composer, Replacement
from glowcfg.composition.environment import apply_environment
from glowcfg.composition.ledger import Ledger
from glowcfg.errors import SettingsError
from glowcfg.flags.config import Config
from glowcfg.flags.definition import Definition
from glowcfg.flags.registry import Registry
from glowcfg.origin import Assignment, Origin
from glowcfg.problems import Problems, warn

T = TypeVar("T")

#: One lock for every program in the process, since one call of set_flags may span two. Reads do not take it.
LOCK = threading.RLock()


class _Scope(Generic[C]):
    """The overrides of one `with` block and of those around it."""

    def __init__(self, given: dict[str, tuple[Assignment, ...]]) -> None:
        self.given = given
        self.cached: tuple[C, C] | None = None

    def over(self, base: C) -> C:
        cached = self.cached
        if cached is None or cached[0] is not base:
            cached = self.cached = base, base._extended(self.given)
        return cached[1]


class LiveFlags(Generic[C]):
    def __init__(self, kind: type[C], name: str | None = None, parses_itself: bool = False) -> None:
        self.kind, self.name, self.parses_itself = kind, name, parses_itself
        self.folders: tuple[Path, ...] = ()
        self.replacements: list[Replacement] = []
        #: Told of each new process-wide configuration, by the keys that they read. C libraries listen here.
        self.listeners: list[tuple[frozenset[str], Callable[[Config], None]]] = []
        self._singles: list[Definition] = []
        self._growing = kind._declared.copy()
        self._snapshot: Registry | None = kind._declared
        self._parsed: C | None = None
        self._scope: ContextVar[_Scope[C] | None] = ContextVar("glowcfg overrides", default=None)

    @property
    def registry(self) -> Registry:
        """The flags defined so far. A configuration keeps it, so it never changes."""
        with LOCK:
            self._snapshot = self._snapshot or self._growing.copy()
            return self._snapshot

    @property
    def is_parsed(self) -> bool:
        return self._parsed is not None

    def knows(self, name: str) -> bool:
        return self._growing.find(name) is not None

    def add(self, definition: Definition) -> None:
        with LOCK:
            self._growing.add(definition)
            self._singles.append(definition)
            self._snapshot = None

    def adopt(self, kind: type[C]) -> None:
        """Takes a class's flags in place of the present class's, beside those that were defined singly."""
        with LOCK:
            if kind is not self.kind:
                growing = kind._declared.copy()
                for definition in self._singles:
                    growing.add(definition)
                self.kind, self._growing, self._snapshot, self._parsed = kind, growing, None, None

    def composer(self) -> Composer[C]:
        name = self.name or _program_name()
        return Composer(self.kind, name, self.registry, self.folders, self.replacements)

    def install(self, config: C) -> None:
        with LOCK:
            self._parsed = config
            for _, listener in self.listeners:
                listener(config)

    def process_wide(self, wanted: str = "a flag") -> C:
        parsed = self._parsed
        if parsed is not None and parsed._registry is self._snapshot:
            return parsed
        with LOCK:
            if self._parsed is None and not self.parses_itself:
                raise SettingsError(
                    f"{wanted} has no value until settings are parsed. Use it inside the function that "
                    "glowcfg.main runs, or after glowcfg.parse(), and not while a module is imported."
                )
            config = (
                self._with_late_flags(self._parsed) if self._parsed else self.composer().from_settings([])
            )
            self.install(config)
            return config

    def current(self, wanted: str = "a flag") -> C:
        base, scope = self.process_wide(wanted), self._scope.get()
        return base if scope is None else scope.over(base)

    def set_by_python(self) -> list[Replacement]:
        """What set_flags has changed, which parsing must not silently undo."""
        history = self._parsed._history if self._parsed else {}
        return [
            Replacement({key: entry.value}, entry.origin)
            for key, entries in history.items()
            for entry in entries
            if entry.origin.kind == "python"
        ]

    def prepare(
        self, changes: Mapping[str, object], origin: Origin, problems: Problems
    ) -> Callable[[], None]:
        """Checks a call of set_flags, and returns what commits it. An overridden flag changes in scope."""
        base, scope = self.process_wide(next(iter(changes), "a flag")), self._scope.get()
        given = _assignments(base, changes, origin, problems)
        for definition in (base._registry.flags[key] for key in given):
            if not definition.writable:
                ways = definition.ways_to_set
                problems.add(None, f"{definition.key} is start-up only (read-only). Set it with {ways}.")
        held = scope.given if scope else {}
        changed = base._extended({key: entries for key, entries in given.items() if key not in held})
        scoped = {key: entries + given.get(key, ()) for key, entries in held.items()}
        for config in (changed, changed._extended(scoped)) if scope else (changed,):
            config._check(problems)

        def commit() -> None:
            if scope:
                scope.given, scope.cached = scoped, None
            self.install(changed)

        return commit

    @contextmanager
    def overriding(self, changes: Mapping[str, object], origin: Origin) -> Iterator[None]:
        base, outer = self.process_wide(next(iter(changes), "a flag")), self._scope.get()
        problems, held = Problems(), outer.given if outer else {}
        given = _assignments(base, changes, origin, problems)
        scope: _Scope[C] = _Scope(held | {key: held.get(key, ()) + entries for key, entries in given.items()})
        scope.over(base)._check(problems)
        problems.refuse()
        if in_c := [key for key in given if any(key in keys for keys, _ in self.listeners)]:
            warn(f"C code does not see an override of {', '.join(in_c)}. It sees what set_flags sets.")
        token = self._scope.set(scope)
        try:
            yield
        finally:
            self._scope.reset(token)

    def _with_late_flags(self, parsed: C) -> C:
        """Flags of a module that was imported after parsing take their default, or their variable."""
        registry, problems = self.registry, Problems()
        late = Ledger(Registry(registry.definitions[len(parsed._registry.definitions) :]), problems)
        apply_environment(os.environ, late, quiet=True)
        config = self.kind._assemble(registry, {**parsed._history, **late.close(os.environ)})
        config._check(problems)
        problems.refuse()
        return config


class Flag(Generic[T]):
    """A flag that was defined singly."""

    def __init__(self, key: str, flags: LiveFlags[Any]) -> None:
        self.key, self._flags = key, flags

    @property
    def value(self) -> T:
        """The present value, with any scoped override."""
        config = self._flags.current(self.key)
        value: T = config._values[self.key] if self.key in config._values else config[self.key]
        return value

    def __bool__(self) -> bool:
        raise TypeError(f"the flag {self.key} is neither true nor false. Test its .value.")

    def __repr__(self) -> str:
        return f"Flag({self.key!r})"


def _assignments(
    base: Config, changes: Mapping[str, object], origin: Origin, problems: Problems
) -> dict[str, tuple[Assignment, ...]]:
    values = base._registry.convert(changes, origin, problems)
    return {key: (Assignment(origin, value),) for key, value in values.items()}


def _program_name() -> str:
    path = Path(sys.argv[0] if sys.argv and sys.argv[0] else "python")
    return path.parent.name if path.name == "__main__.py" else path.name
