"""A program's flags while it runs: its definitions, its parsed values, and later changes to them."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic

from glowcfg.composition.composer import Composer, composer_for
from glowcfg.composition.config import C, Config, checked_config, config_of, declaration_of, snapshot_of
from glowcfg.composition.resolvers import Resolvers
from glowcfg.composition.snapshot import Snapshot
from glowcfg.errors import SettingsError
from glowcfg.origin import Origin
from glowcfg.problems import Problems, warn
from glowcfg.schema.definition import REQUIRED, Definition
from glowcfg.schema.registry import Registry
from glowcfg.sources.deployment import Deployment
from glowcfg.sources.given import Given, from_python

#: One lock for every program in the process, since one call of set_flags may span two. Reads do not take it.
LOCK = threading.RLock()


class _Scope(Generic[C]):
    """The overrides of one `with` block and of those around it, by the keys that they set."""

    def __init__(self, givens: dict[str, Given]) -> None:
        self.givens = givens
        self.cached: tuple[C, C] | None = None

    def over(self, base: C, problems: Problems | None = None) -> C:
        cached = self.cached
        if cached is None or cached[0] is not base:
            snapshot = snapshot_of(base).updated(self.givens.values(), problems or Problems())
            cached = self.cached = (
                base,
                checked_config(type(base), snapshot, problems or Problems(), complete=False),
            )
        return cached[1]


class LiveFlags(Generic[C]):
    def __init__(self, kind: type[C], name: str | None = None, parses_itself: bool = False) -> None:
        self.kind, self.name, self.parses_itself = kind, name, parses_itself
        self.folders: tuple[Path, ...] = ()
        self.replacements: tuple[Given, ...] = ()
        self.resolvers: Resolvers = {}
        #: Told of each new process-wide configuration, by the keys that they read. C libraries listen here.
        self.listeners: list[tuple[frozenset[str], Callable[[Config], None]]] = []
        #: What set_flags has set, by key.
        self.set_by_python: dict[str, Given] = {}
        self._registry, self._is_shared = declaration_of(kind).registry, True
        self._parsed: C | None = None
        #: The flags that were defined since parsing. Each is composed alone until all are wanted together.
        self._late: dict[str, Snapshot | None] = {}
        self._scope: ContextVar[_Scope[C] | None] = ContextVar("glowcfg overrides", default=None)
        self._open_scopes: weakref.WeakSet[_Scope[C]] = weakref.WeakSet()
        #: The attributes of each Flag that holds its value as a plain attribute.
        self._holders: list[dict[str, Any]] = []

    @property
    def registry(self) -> Registry:
        """The flags defined so far. A configuration keeps it, so the next definition goes into a copy."""
        with LOCK:
            self._is_shared = True
            return self._registry

    @property
    def is_parsed(self) -> bool:
        return self._parsed is not None

    @property
    def has_flags(self) -> bool:
        return bool(self._registry.flags)

    def knows(self, name: str) -> bool:
        return self._registry.locate(name) is not None

    def add(self, definition: Definition) -> None:
        with LOCK:
            if self._is_shared:
                self._registry, self._is_shared = self._registry.copy(), False
            self._registry.add(definition)
            if self._parsed is not None:
                self._late[definition.key] = None

    def adopt(self, kind: type[C]) -> None:
        """Takes a class's flags in place of the present class's, beside those that were defined singly."""
        with LOCK:
            if kind is self.kind:
                return
            registry, singles = declaration_of(kind).registry, self._registry.singles
            registry = registry.copy() if singles else registry
            for definition in singles:
                registry.add(definition)
            self._forget_values()
            self.kind, self._registry, self._is_shared, self._parsed = kind, registry, True, None

    def composer(self) -> Composer[C]:
        composer = composer_for(self.kind, self.name or _program_name())
        return composer._replace(
            registry=self.registry,
            folders=(*self.folders, *composer.folders),
            replacements=self.replacements,
            resolvers=self.resolvers,
        )

    def install(self, config: C) -> None:
        with LOCK:
            self._forget_values()
            known = snapshot_of(config).registry
            newer = self._registry.singles[len(known.singles) :] if known is not self._registry else ()
            self._parsed, self._late = config, {definition.key: None for definition in newer}
            for _, listener in self.listeners:
                listener(config)

    def process_wide(self, wanted: str = "a flag") -> C:
        parsed = self._parsed
        if parsed is not None and not self._late:
            return parsed
        with LOCK:
            if self._parsed is None and not self.parses_itself:
                raise SettingsError(
                    f"{wanted} has no value until settings are parsed. Use it inside the function that "
                    "glowcfg.main runs, or after glowcfg.parse(), and not while a module is imported."
                )
            if self._parsed is None:
                self.install(self.composer().from_settings([]))
            elif self._late:
                self.install(self._with_late_flags(self._parsed))
            assert self._parsed is not None
            return self._parsed

    def current(self, wanted: str = "a flag") -> C:
        base, scope = self.process_wide(wanted), self._scope.get()
        return base if scope is None else scope.over(base)

    def value(self, name: str) -> Any:
        """The present value of a flag or of a part of one, with any scoped override."""
        with LOCK:
            flag = self._registry.find(name) if self._late and self._scope.get() is None else None
            if flag is None or self._parsed is None:
                return self.current(name)[name]
            snapshot = self._late_snapshot(flag) if flag.key in self._late else snapshot_of(self._parsed)
            return snapshot.values[flag.key] if flag.key in snapshot.values else self.current(name)[name]

    def keep_value(self, key: str, attributes: dict[str, Any]) -> Any:
        """Reads a flag, and leaves the value among a Flag's attributes while all threads see that one."""
        with LOCK:
            value = self.value(key)
            if not self._open_scopes:
                attributes["value"] = value
                self._holders.append(attributes)
            return value

    def _forget_values(self) -> None:
        while self._holders:
            self._holders.pop().pop("value", None)

    def prepare(
        self, changes: Mapping[str, object], origin: Origin, problems: Problems
    ) -> Callable[[], None]:
        """Checks a call of set_flags, and returns what commits it. An overridden flag changes in scope."""
        base, scope = self.process_wide(next(iter(changes), "a flag")), self._scope.get()
        before, givens = snapshot_of(base), self._by_key(changes, origin)
        held = scope.givens if scope else {}
        lasting = {key: given for key, given in givens.items() if key not in held}
        changed = checked_config(
            self.kind, before.updated(lasting.values(), problems), problems, complete=False
        )
        scoped: _Scope[C] = _Scope(held | {key: given for key, given in givens.items() if key in held})
        if scope:
            scoped.over(changed, problems)
        for flag in start_up_only_changes(before, snapshot_of(changed), givens):
            ways = before.registry.ways_to_set(flag)
            problems.add(None, f"{flag.label} is start-up only (read-only). Set it with {ways}.")

        def commit() -> None:
            if scope:
                scope.givens, scope.cached = scoped.givens, None
            for key, given in lasting.items():
                self.set_by_python.pop(key, None)  # so that they stay in the order of their last use
                self.set_by_python[key] = given
            self.install(changed)

        return commit

    @contextmanager
    def overriding(self, changes: Mapping[str, object], origin: Origin) -> Iterator[None]:
        base, outer = self.process_wide(next(iter(changes), "a flag")), self._scope.get()
        problems, givens = Problems(), self._by_key(changes, origin)
        held = {key: given for key, given in outer.givens.items() if key not in givens} if outer else {}
        scope: _Scope[C] = _Scope(held | givens)
        scope.over(base, problems)
        problems.refuse()
        if in_c := [key for key in givens if any(key in keys for keys, _ in self.listeners)]:
            warn(f"C code does not see an override of {', '.join(in_c)}. It sees what set_flags sets.")
        with LOCK:
            self._open_scopes.add(scope)
            self._forget_values()
        token = self._scope.set(scope)
        try:
            yield
        finally:
            self._scope.reset(token)

    def _by_key(self, changes: Mapping[str, object], origin: Origin) -> dict[str, Given]:
        givens = {}
        for given in from_python(changes, origin):
            flag, steps = self._registry.locate(given.key) or (None, [])
            givens[".".join([flag.key, *steps]) if flag else given.key] = given
        return givens

    def _late_snapshot(self, flag: Definition) -> Snapshot:
        """A flag of a module that was imported after parsing takes its variable, or else its default."""
        snapshot = self._late[flag.key]
        if snapshot is None:
            alone, problems = Registry(), Problems()
            alone.add(flag)
            snapshot = Snapshot.of_defaults(alone).updated(variables_of(flag, os.environ), problems)
            checked_config(Config, snapshot, problems)
            problems.refuse()
            self._late[flag.key] = snapshot
        return snapshot

    def _with_late_flags(self, parsed: C) -> C:
        """One with a mistake, or required and not set, is left without a value. Reading it says why."""
        registry, before = self.registry, snapshot_of(parsed)
        flags = [registry.flags[key] for key in self._late if key in registry.flags]
        defaults = {flag.key: flag.default for flag in flags if flag.default is not REQUIRED}
        snapshot = before._replace(registry=registry, values=before.values | defaults)
        problems = Problems()
        snapshot = snapshot.updated((it for flag in flags for it in variables_of(flag, os.environ)), problems)
        problems.refuse()
        return config_of(self.kind, snapshot)


def start_up_only_changes(before: Snapshot, after: Snapshot, named: Mapping[str, object]) -> list[Definition]:
    """The start-up only flags and fields that are among the `named` keys, or whose values differ."""
    found = {}
    for key in named:
        try:
            flag = before.lookup(key)[0]
        except SettingsError:
            continue
        if not flag.writable:
            found[flag.key] = flag
    for key, value in after.values.items():
        if value is not before.values.get(key, value):
            found |= {
                it.key: it for it in _fixed_changes(after.registry.flags[key], before.values[key], value)
            }
    return list(found.values())


def _fixed_changes(flag: Definition, old: object, new: object) -> Iterator[Definition]:
    if old == new:
        return
    if not flag.writable:
        yield flag
        return
    earlier = {part.key: value for part, value in flag.parts(old)}
    for part, value in flag.parts(new):
        if part.key in earlier:
            yield from _fixed_changes(part, earlier[part.key], value)


def variables_of(flag: Definition, environ: Mapping[str, str]) -> list[Given]:
    alone = Registry()
    alone.add(flag)
    return Deployment().read(alone, environ, Problems(), judges_names=False)[1]


def _program_name() -> str:
    path = Path(sys.argv[0] if sys.argv and sys.argv[0] else "python")
    return path.parent.name if path.name == "__main__.py" else path.name
