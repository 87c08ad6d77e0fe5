"""A program's flags while it runs: its definitions, its parsed values, and later changes to them."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic

from glowcfg.composition.composer import Composer
from glowcfg.composition.config import C, Config, checked_config, config_of, declaration_of, snapshot_of
from glowcfg.errors import SettingsError
from glowcfg.live.changes import differs, start_up_only_changes
from glowcfg.live.definitions import Definitions
from glowcfg.live.execution import execution
from glowcfg.live.late_flags import value_alone, with_late_flags
from glowcfg.live.lock import LOCK
from glowcfg.live.scope import Scope, put_last
from glowcfg.live.sourcing import Recipe, Sourcing
from glowcfg.origin import Origin
from glowcfg.problems import Problems
from glowcfg.reads.ledger import ReadLedger
from glowcfg.reads.verdict import is_under
from glowcfg.reads.watch import Watch
from glowcfg.schema.definition import REQUIRED, Definition
from glowcfg.schema.group import NoValueError
from glowcfg.sources.command_line import Request
from glowcfg.sources.deployment import Deployment
from glowcfg.sources.given import Given, from_python

if TYPE_CHECKING:
    from glowcfg.live.parcel import Parcel

#: By the name that a program's flags have in all its processes.
PROGRAMS: "weakref.WeakValueDictionary[str, LiveFlags[Any]]" = weakref.WeakValueDictionary()


def flags_named(identity: str) -> "LiveFlags[Any]":
    with LOCK:
        return PROGRAMS.get(identity) or PROGRAMS.setdefault(identity, LiveFlags(identity))


class LiveFlags(Generic[C]):
    def __init__(self, identity: str) -> None:
        self.identity = identity
        self.kind: type[C] = Config  # type: ignore[assignment]
        self.sourcing = Sourcing()
        #: Whether the first use takes the values from the environment, if nothing has parsed by then.
        self.parses_itself = False
        #: What parsing returned beside the configuration, and how to compose that again.
        self.arguments: Sequence[str] | None = None
        self.recipe: Recipe | None = None
        #: What set_flags has set, by key.
        self.set_by_python: dict[str, Given] = {}
        #: The C libraries: the keys that each reads, and what hands it a new process-wide configuration.
        self.listeners: list[tuple[frozenset[str], Callable[[Config], None]]] = []
        #: Where reads are noted while `main` runs, here or in the parent.
        self.ledger: ReadLedger | None = None
        #: In a worker, what its parent handed over. It is opened on first use, once more has been imported.
        self.parcel: Parcel | None = None
        self._watch: Watch | None = None
        self._definitions = Definitions(Config)
        self._parsed: C | None = None
        #: What overrides stand on while nothing has parsed.
        self._provisional: C | None = None
        #: The keys of the flags that were defined since parsing, until they are wanted in a configuration.
        self._late: dict[str, None] = {}
        #: Why a late flag has no value.
        self._faults: dict[str, str] = {}
        self._scope: ContextVar[Scope[C] | None] = ContextVar("glowcfg overrides", default=None)
        self._open_scopes: weakref.WeakSet[Scope[C]] = weakref.WeakSet()
        #: The attributes of each Flag that holds its value as a plain attribute.
        self._holders: list[dict[str, Any]] = []

    def __reduce__(self) -> tuple[object, ...]:
        return flags_named, (self.identity,)

    @property
    def is_parsed(self) -> bool:
        self._open_parcel()
        return self._parsed is not None

    @property
    def has_values(self) -> bool:
        """Whether this thread can read flags without anything's being parsed first."""
        return self.is_parsed or self._scope.get() is not None

    @property
    def has_flags(self) -> bool:
        self._open_parcel()
        return bool(self._definitions.registry.flags)

    def key_of(self, name: str) -> str | None:
        """That of the flag, the group or the part of a value that has this name."""
        self._open_parcel()
        flag, steps = self._definitions.registry.named(self.sourcing.naming).locate(name) or (None, [])
        return flag and ".".join([flag.key, *steps])

    def knows(self, name: str) -> bool:
        return self.key_of(name) is not None

    def composer(self) -> Composer[C]:
        with LOCK:
            self._open_parcel()
            return self.sourcing.composer(self.kind, self._definitions.shared())

    def add(self, definition: Definition) -> None:
        with LOCK:
            is_new = self._definitions.registry.find(definition.key) is None
            self._definitions.add(definition, execution())
            self._provisional = None
            if self._parsed is not None:
                self._late[definition.key] = None
            if not is_new:
                self._forget_values()
            if self._parsed is not None and any(definition.key in keys for keys, _ in self.listeners):
                self.process_wide()

    def adopt(self, kind: type[C]) -> None:
        """Takes a class's flags in place of the present class's."""
        with LOCK:
            if kind is not self.kind:
                self._definitions.change_class(kind)
                self.kind = kind
                self.install(None)

    def install(self, config: C | None) -> None:
        """Makes a configuration the process's. None goes back to the time before parsing."""
        with LOCK:
            self._forget_values()
            registry = self._definitions.registry
            known = registry if config is None else snapshot_of(config).registry
            singles = registry.singles if known.singles is not registry.singles else ()
            self._late = {it.key: None for it in singles if known.find(it.key) is not it}
            self._parsed, self._provisional = config, None
            if config is not None:
                for _, listener in self.listeners:
                    listener(config)

    def inherit(self, parcel: "Parcel | None") -> None:
        """From now on the values are a parent's, or with None no longer."""
        with LOCK:
            if self._watch:
                self._watch.stop()
            self.parcel, self.ledger, self._watch = parcel, None, None
            self._definitions.change_class(self.kind)
            self.install(None)
            if self.listeners:
                self._open_parcel()

    def process_wide(self, wanted: str = "a flag") -> C:
        parsed = self._parsed
        if parsed is not None and not self._late:
            return parsed
        with LOCK:
            if not self.is_parsed and not self.parses_itself:
                raise SettingsError(
                    f"{wanted} has no value until settings are parsed. Use it inside the function that "
                    "glowcfg.main runs, or after glowcfg.parse(), and not while a module is imported."
                )
            if self._parsed is None:
                self.install(self._without_arguments())
            elif self._late:
                self.install(self._with_late_flags(self._parsed))
            assert self._parsed is not None
            return self._parsed

    def current(self, wanted: str = "a flag") -> C:
        scope = self._scope.get()
        return self.process_wide(wanted) if scope is None else scope.over(self._under_overrides())

    def value(self, name: str) -> Any:
        """The present value of a flag or of a part of one, with any scoped override."""
        with LOCK:
            flag = self._definitions.registry.find(name) if self._late or self._faults else None
            if flag and self._late and self._parsed and not self._scope.get() and not self.parcel:
                if flag.key not in snapshot_of(self._parsed).registry.flags and flag.key in self._late:
                    return value_alone(flag, self.sourcing.naming, self._deployment())
                if flag.key not in self._late and flag.key in snapshot_of(self._parsed).values:
                    return self._parsed[name]
            try:
                return self.current(name)[name]
            except NoValueError as error:
                raise NoValueError(self._faults.get(self.key_of(name) or "", str(error))) from None

    def keep_value(self, key: str, attributes: dict[str, Any]) -> Any:
        """Reads a flag, and leaves the value among a Flag's attributes while all threads see that one."""
        with LOCK:
            before, value = self._parsed, self.value(key)
            if not self._open_scopes:
                attributes["value"] = value
                self._holders.append(attributes)
                if self._parsed is not before:  # a signal's handler may have reloaded just now
                    self._forget_values()
            return value

    def prepare(
        self, changes: Mapping[str, object], origin: Origin, problems: Problems
    ) -> Callable[[], None]:
        """Checks a call of set_flags, and returns what commits it. An overridden flag changes in scope."""
        base, scope = self.process_wide(next(iter(changes), "a flag")), self._scope.get()
        before, givens = snapshot_of(base), self._by_key(changes, origin)
        held = scope.givens if scope else {}
        lasting = {key: given for key, given in givens.items() if not is_under(key, held)}
        changed = checked_config(
            self.kind, before.updated(lasting.values(), problems), problems, complete=False
        )
        scoped: Scope[C] = Scope(dict(held))
        put_last(scoped.givens, {key: given for key, given in givens.items() if key not in lasting})
        if scope:
            scoped.over(changed, problems)
        for flag in start_up_only_changes(before, snapshot_of(changed), givens):
            ways = before.registry.ways_to_set(flag)
            problems.add(None, f"{flag.label} is start-up only (read-only). Set it with {ways}.")

        def commit() -> None:
            if scope:
                scope.givens, scope.cached = scoped.givens, None
            put_last(self.set_by_python, lasting)
            self.install(changed)

        return commit

    @contextmanager
    def overriding(self, changes: Mapping[str, object], origin: Origin) -> Iterator[None]:
        outer = self._scope.get()
        if outer is None:
            self._provisional = None  # a test may have changed the environment
        base, problems, givens = self._under_overrides(), Problems(), self._by_key(changes, origin)
        scope: Scope[C] = Scope(dict(outer.givens) if outer else {})
        put_last(scope.givens, givens)
        overridden = scope.over(base, problems)
        problems.refuse()
        for keys, _ in self.listeners:
            refuse_overrides_of(keys, base, overridden)
        with LOCK:
            self._open_scopes.add(scope)
            self._forget_values()
        token = self._scope.set(scope)
        try:
            yield
        finally:
            self._scope.reset(token)

    def _forget_values(self) -> None:
        while self._holders:
            self._holders.pop().pop("value", None)

    def _by_key(self, changes: Mapping[str, object], origin: Origin) -> dict[str, Given]:
        """A group's mapping is taken apart, since it says nothing of the flags that it leaves out."""
        found: dict[str, Given] = {}
        for given in from_python(changes, origin):
            key = self.key_of(given.key) or given.key
            members = changes[given.key]
            if key in self._definitions.registry.groups and isinstance(members, Mapping):
                found |= self._by_key({f"{key}.{name}": it for name, it in members.items()}, origin)
            else:
                found[key] = given
        return found

    def _without_arguments(self) -> C:
        return self.composer().compose(Request(), complete=bool(declaration_of(self.kind).library)).config

    def _under_overrides(self) -> C:
        if self.is_parsed or self.parses_itself:
            return self.process_wide()
        with LOCK:
            self._provisional = self._provisional or self._without_arguments()
            return self._provisional

    def _deployment(self) -> Deployment:
        own = self.sourcing.deployment
        return own.within(self.recipe.start) if self.recipe else own

    def _with_late_flags(self, parsed: C) -> C:
        registry = self.composer().registry
        snapshot = snapshot_of(parsed)._replace(registry=registry)
        flags = [registry.flags[key] for key in self._late if key in registry.flags]
        if parcel := self.parcel:
            inherited = {it.key: parcel.value(it.key) for it in flags if it.key in parcel}
            values = {key: it for key, it in inherited.items() if it is not REQUIRED} | snapshot.values
            snapshot = snapshot._replace(values=values)
            flags = [flag for flag in flags if flag.key not in inherited]
        snapshot, faults = with_late_flags(snapshot, flags, self._deployment())
        self._faults |= faults
        return config_of(self.kind, snapshot)

    def _open_parcel(self) -> None:
        if self._parsed is not None or (parcel := self.parcel) is None:
            return
        with LOCK:
            # Unpickling imports modules, which may define flags or use them. So all of it comes first.
            kind: Any = parcel.kind(self.kind)
            stated = declaration_of(kind).registry.flags
            borrowed = parcel.definitions(lambda key: key in stated or self._definitions.is_own(key))
            values, (snapshot, sourcing, recipe, set_by_python) = parcel.values(), parcel.settings()
            if self._parsed is not None:
                return
            self.adopt(kind)
            for definition in borrowed:
                self._definitions.borrow(definition)
            self.sourcing, self.recipe, self.set_by_python = sourcing, recipe, set_by_python
            self.arguments, self.ledger = parcel.arguments, parcel.ledger
            registry = self._definitions.shared().named(sourcing.naming)
            snapshot = snapshot._replace(
                registry=registry,
                values={key: value for key, value in values.items() if key in registry.flags},
            )
            config = config_of(self.kind, snapshot)
            self._watch = Watch(config, self.ledger) if self.ledger else None
            self.install(config)
            self._late = {key: None for key in registry.flags if key not in parcel}


def refuse_overrides_of(keys_in_c: frozenset[str], process_wide: Config, overridden: Config) -> None:
    before, after = snapshot_of(process_wide), snapshot_of(overridden)
    if unseen := sorted(key for key in keys_in_c if differs(before, after, key)):
        raise SettingsError(
            f"cannot override {', '.join(unseen)}: C code reads it, and C has one value for all threads. "
            "Use set_flags() instead."
        )
