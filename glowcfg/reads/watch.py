"""Notes which declared flags a program reads. Each hook takes itself away after the first read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from glowcfg.composition.config import Config, check, libraries_in, snapshot_of
from glowcfg.origin import Origin
from glowcfg.output.table import leaves_of, row_of
from glowcfg.problems import Problems
from glowcfg.reads.failure_signs import FailureSigns
from glowcfg.reads.handouts import Handouts
from glowcfg.reads.ledger import ReadLedger
from glowcfg.reads.prerequisites import without_prerequisites
from glowcfg.reads.printing import is_only_printed
from glowcfg.reads.verdict import Verdict, announce, answer_for, judge, lineage, work_goes_on
from glowcfg.schema.containers import Record
from glowcfg.schema.frozen import FrozenDict
from glowcfg.schema.hooks import BUILD_OBSERVERS, IS_UNOBSERVED, OBSERVERS, TEXT_OBSERVERS, FirstRead
from glowcfg.schema.node import key_text

_USERS_KINDS = ("argument", "environment", "flagfile", "file")


class Run:
    """One run of a program's main function. It has a verdict once that has ended well."""

    def __init__(self, config: Config, own_folders: Sequence[Path] = (), *, strict: bool = False) -> None:
        self.config, self.strict = config, strict
        self.given = given_by_user(config, own_folders)
        self.verdict: Verdict | None = None
        self.ledger = ReadLedger()
        self._unmet = without_prerequisites(config, self.given)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Says first which settings cannot act. A block that raises, or exits with a failure, blames none."""
        answer_for(self._unmet, self.strict)
        watch, has_ended_well = Watch(self.config, self.ledger, self.given), False
        stored = [key for key, origin in self.given.items() if origin.kind != "argument"]
        handouts = Handouts(self.ledger, stored) if self.given else None
        failure_signs = FailureSigns()
        try:
            _note_checks(self.config, self.ledger)
            yield
            has_ended_well = True
        except SystemExit as ending:
            has_ended_well = not ending.code
            raise
        finally:
            watch.stop()
            if handouts:
                handouts.stop()
            if not failure_signs.stop() and has_ended_well and not work_goes_on():
                verdict = self._judge()
                self.verdict = verdict._replace(inert={**verdict.inert, **self._unmet})
            self.ledger.collect()

    def has_unread(self) -> bool:
        return bool(self._judge().inert)

    def _judge(self) -> Verdict:
        readings = {key: reading.keys for key, reading in snapshot_of(self.config).readings.items()}
        return judge(self.given, self.ledger, readings)

    def announce(self) -> None:
        """Names the settings that were never read. In strict mode it raises."""
        if self.verdict:
            unread = {key: why for key, why in self.verdict.inert.items() if key not in self._unmet}
            announce(self.verdict._replace(inert=unread), self.strict)


def _note_checks(config: Config, ledger: ReadLedger) -> None:
    """The program's validators and rules have read values before it starts, and may have acted on them."""
    for key, flag in snapshot_of(config).registry.flags.items():
        if "validate" in flag.options or "parser" in flag.options:
            ledger.note(key)
    check(config, Problems(), complete=False)


def given_by_user(config: Config, own_folders: Sequence[Path]) -> dict[str, Origin]:
    """The leaves that the user set, and no option, preset or file of the program's.

    A library judges its own, and a subcommand that does not run has no say.
    """
    snapshot, given = snapshot_of(config), {}
    theirs = {key for library in libraries_in(type(config)) for key in library.flags}
    theirs |= set(filter(snapshot.registry.is_idle, snapshot.given))
    own = tuple(f"{folder}/" for folder in own_folders)
    for key in (key for key in snapshot.given if key not in theirs and key in snapshot.values):
        flags = [snapshot.registry.flags[key]]
        if isinstance(snapshot.values[key], dict):
            flags = [leaf.definition for leaf in leaves_of(config, row_of(config, key))]
        for flag in flags:
            origin = snapshot.origin(flag)
            if origin.kind in _USERS_KINDS and not origin.source.startswith(own):
                given[flag.key] = origin
    return given


class Watch:
    """The hooks are on the classes, so a read from a variation of the configuration counts too."""

    def __init__(self, config: Config, ledger: ReadLedger, given: Mapping[str, Origin] | None = None) -> None:
        self.config, self.ledger = config, ledger
        #: The groups of each class, by their keys.
        self._holders: dict[type, dict[str, object]] = {}
        self._hooks: list[FirstRead] = []
        self._mappings: list[FrozenDict] = []
        #: The flags whose keys are watched one by one, so that handing one out is no read.
        self._opened: set[str] = set()
        self._open_mappings(given or {})
        self._find_groups(config, type(config).__record__, "")
        OBSERVERS.append(self._observe)
        TEXT_OBSERVERS.append(self._on_text)
        BUILD_OBSERVERS.append(self._on_variation)

    def stop(self) -> None:
        OBSERVERS.remove(self._observe)
        TEXT_OBSERVERS.remove(self._on_text)
        BUILD_OBSERVERS.remove(self._on_variation)
        for hook in self._hooks:
            hook.remove()
        for mapping in self._mappings:
            _WatchedDict.release(mapping)

    def _find_groups(self, holder: object, record: Record, prefix: str) -> None:
        for name, group in record.groups.items():
            self._find_groups(getattr(holder, name), group, f"{prefix}{name}.")
        if hasattr(holder, "__post_init__"):  # it has read them already, for all we know
            self.ledger.note(prefix.removesuffix("."))
        is_new = type(holder) not in self._holders
        self._holders.setdefault(type(holder), {})[prefix] = holder
        if is_new:
            for name in record.fields.keys() - record.groups.keys():
                self._hooks.append(FirstRead(type(holder), name, self._on_attribute))

    def _on_attribute(self, holder: object, name: str) -> bool:
        """Returns whether the hook has nothing more to wait for."""
        for prefix in self._prefixes_of(holder):
            self._note(prefix + name)
        keys = (prefix + name for prefix in self._holders.get(type(holder), ()))
        return all(key in self.ledger.read or key in self._opened for key in keys)

    def _observe(self, holder: object, key: str, is_copy: bool) -> None:
        for prefix in self._prefixes_of(holder):
            whole = (prefix + key).removesuffix(".")
            if is_copy:
                self.ledger.note_whole(whole)
            else:
                self._note(whole)

    def _on_text(self, holder: object) -> None:
        if type(holder) in self._holders and not IS_UNOBSERVED.get() and not is_only_printed():
            self._observe(holder, "", True)

    def _on_variation(self, config: Config) -> None:
        """set_flags, a reload or `replace` may make mappings that nobody watches, and new interpolations."""
        if type(config) is not type(self.config):
            return
        first, new = snapshot_of(self.config), snapshot_of(config)
        for key in self._opened & new.values.keys():
            if new.values[key] is not first.values[key]:
                self.ledger.note(key)
        for key, reading in new.readings.items():
            if key not in first.readings or reading.keys != first.readings[key].keys:
                for read in reading.keys:
                    self.ledger.note(read)

    def _note(self, key: str) -> None:
        if key not in self._opened:
            self.ledger.note(key)

    def _prefixes_of(self, holder: object) -> list[str]:
        """Where one class serves several groups, a group of a variation could be any of them."""
        holders = self._holders.get(type(holder), {})
        return [prefix for prefix, known in holders.items() if known is holder] or list(holders)

    def _open_mappings(self, given: Mapping[str, Origin]) -> None:
        """Watches the mappings that hold the user's settings.

        One that the user made may act just by being there, so it is read as one value.
        """
        snapshot, sources = snapshot_of(self.config), {origin.source for origin in given.values()}
        for key in sorted({outer for inner in given for outer in lineage(inner)[:-1]}, key=len):
            flag = snapshot.registry.holder_of(key)
            is_reached = flag.key == key or key.rpartition(".")[0] in self._opened
            if flag.key not in snapshot.values or not is_reached or not isinstance(flag.default, dict):
                continue
            part, mapping = snapshot.lookup(key)
            makers = [it.origin for it in snapshot.history(part, mapping) if isinstance(it.value, dict)]
            is_programs = any(it.kind != "argument" and it.source not in sources for it in makers)
            if type(mapping) is FrozenDict and is_programs:
                self._opened.add(key)
                self._mappings.append(mapping)
                _WatchedDict.capture(mapping, self._reader_of(key))

    def _reader_of(self, key: str) -> Callable[[object], None]:
        def note(name: object) -> None:
            if name is _EVERY_KEY:
                self.ledger.note(key)
            else:
                self._note(f"{key}.{key_text(name)}")

        return note


_EVERY_KEY = object()


def _noting(method: str, *, reads_one_key: bool) -> Callable[..., Any]:
    def noted(self: "_WatchedDict", *arguments: object) -> Any:
        if (note := self.readers.get(id(self))) and not IS_UNOBSERVED.get():
            note(arguments[0] if reads_one_key else _EVERY_KEY)
        return getattr(FrozenDict, method)(self, *arguments)

    return noted


class _WatchedDict(FrozenDict):
    """With an `__iter__` of its own, Python's `**` and `dict()` go through these methods too."""

    __slots__ = ()
    readers: dict[int, Callable[[object], None]] = {}  # noqa: RUF012

    def __repr__(self) -> str:
        if (note := self.readers.get(id(self))) and not IS_UNOBSERVED.get() and not is_only_printed():
            note(_EVERY_KEY)
        return super().__repr__()

    @classmethod
    def capture(cls, mapping: FrozenDict, note: Callable[[object], None]) -> None:
        cls.readers[id(mapping)] = note
        mapping.__class__ = cls

    @classmethod
    def release(cls, mapping: FrozenDict) -> None:
        mapping.__class__ = FrozenDict
        cls.readers.pop(id(mapping), None)


for _name in ("__getitem__", "__contains__", "get"):
    setattr(_WatchedDict, _name, _noting(_name, reads_one_key=True))
for _name in (
    "__iter__",
    "__reversed__",
    "__len__",
    "__eq__",
    "__ne__",
    "__or__",
    "__ror__",
    "keys",
    "values",
    "items",
    "copy",
):
    setattr(_WatchedDict, _name, _noting(_name, reads_one_key=False))
