"""The immutable configuration that a program reads."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from glowcfg.composition.snapshot import Snapshot
from glowcfg.errors import SettingsError
from glowcfg.origin import Assignment, Origin
from glowcfg.problems import Problems
from glowcfg.schema.binder import broken_rules
from glowcfg.schema.containers import Record
from glowcfg.schema.definition import REQUIRED, Definition, Place, Scalar, caller
from glowcfg.schema.frozen import to_omegaconf
from glowcfg.schema.group import Declared, NoValueError
from glowcfg.schema.hooks import BUILD_OBSERVERS, OBSERVERS, report_copy, report_read, report_text, unobserved
from glowcfg.schema.pickling import picklable
from glowcfg.schema.registry import Naming, Registry
from glowcfg.schema.secrecy import masked
from glowcfg.sources.given import from_python

if TYPE_CHECKING:
    from omegaconf import DictConfig


class Declaration:
    """What a Config's class statement says."""

    def __init__(self, registry: Registry, folders: tuple[Path, ...], library: str | None) -> None:
        self.registry, self.folders, self.library = registry, folders, library


class Config(Declared):
    """A value for every flag, and where each came from. It is immutable, hashable and can be pickled.

    A subclass names its groups with annotations, and may state flags of its own. The class keyword `conf`
    names a folder of options and presets. The keyword `library` gives the name of a library whose flags these
    are: they then have process-wide values without any parsing, from the environment.
    """

    # The underscores leave every public name free for a flag.
    _declaration: ClassVar[Declaration] = Declaration(Registry(), (), None)
    _snapshot: Snapshot

    def __init_subclass__(
        cls, conf: str | os.PathLike[str] | None = None, library: str | None = None
    ) -> None:
        super().__init_subclass__()
        for name in cls.__record__.fields:
            if name in vars(Config):
                raise SettingsError(f"{cls.__name__}.{name} would hide Config.{name}. Choose another key.")
        bases = [base for base in cls.__bases__ if issubclass(base, Config)]
        own = [] if conf is None else [conf_folder(conf, cls.__place__)]
        folders = (*own, *(folder for base in bases for folder in base._declaration.folders))
        cls._declaration = Declaration(Registry(cls.__record__), folders, library)

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        """The defaults and the given values alone, whatever the environment and any files say."""
        problems, origin = Problems(), Origin("python", f"{type(self).__name__}()", str(caller()))
        defaults = Snapshot.of_defaults(self._declaration.registry)
        _fill(self, defaults.updated(from_python(values or {}, origin), problems), problems)
        check(self, problems)
        problems.refuse()

    def replace(self, changes: Mapping[str, object]) -> Self:
        """A checked copy with some flags changed. They go by any name, and text is converted as usual."""
        problems, origin = Problems(), Origin("python", "replace()", str(caller()))
        config = checked_config(
            type(self), self._snapshot.updated(from_python(changes, origin), problems), problems
        )
        problems.refuse()
        return config

    def changed(self) -> dict[str, object]:
        """The values that differ from their definition's default, by key and with secrets masked."""
        report_copy(self)
        return _shown_changes(self._snapshot)

    def history(self, name: str) -> tuple[Assignment, ...]:
        """Each value that a flag or a part of one was given, with its origin, weakest first.

        Secrets are masked.
        """
        flag, value = self._snapshot.lookup(name)
        report_read(self, flag.key)
        return tuple(
            Assignment(origin, flag.masked(it)) for origin, it in self._snapshot.history(flag, value)
        )

    def to_dict(self) -> dict[str, Any]:
        """Nested plain data, as JSON holds it and with secrets masked."""
        report_copy(self)
        root = self._snapshot.registry.root
        tree: Any = root.plain(self._snapshot.value_of(root))
        return dict(tree)

    def to_omegaconf(self, key: str = "") -> "DictConfig":
        """All the values, or those under a key, as `hydra.utils.instantiate` takes them.

        Secrets are not masked.
        """
        flag, value = self._snapshot.lookup(key)
        if value is None or value is REQUIRED or isinstance(flag.type.choice_for(value), Scalar):
            raise SettingsError(f"{flag.key} holds no mapping or list. Read it as config[{flag.key!r}].")
        (report_read if key else report_copy)(self, flag.key)
        return to_omegaconf(value)

    def __getitem__(self, name: str) -> Any:
        """The value of a flag by any of its names, or of a part of one by its dotted key."""
        values = self._snapshot.values
        if name in values and not OBSERVERS:
            return values[name]
        flag, value = self._snapshot.lookup(name)
        report_read(self, flag.key)
        if value is REQUIRED:
            raise NoValueError(f"{flag.key} has no value in this configuration.")
        return value

    __iter__ = None  # or Python would try self[0], self[1] and so on

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Config)
            and type(self) is type(other)
            and self._snapshot.values == other._snapshot.values
        )

    def __hash__(self) -> int:
        return hash(frozenset(self._snapshot.values.items()))

    def __repr__(self) -> str:
        report_text(self)
        with unobserved():
            return f"{type(self).__name__}({_shown_changes(self._snapshot) or ''})"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        report_copy(self)
        registry = self._snapshot.registry
        singles = None if registry.is_open else [picklable(definition) for definition in registry.singles]
        return _unpickled, (type(self), singles, self._snapshot[1:], registry.naming)


C = TypeVar("C", bound=Config)


def declaration_of(kind: type[Config]) -> Declaration:
    if not (isinstance(kind, type) and issubclass(kind, Config)):
        raise TypeError(
            f"expected a subclass of glowcfg.Config, not {kind!r}. It may have a dataclass as a group."
        )
    return kind._declaration


def libraries_in(kind: type[Config]) -> list[Registry]:
    """The flags of each library that the class is, or is a subclass of."""
    declarations = (base._declaration for base in kind.__mro__ if issubclass(base, Config))
    return [declaration.registry for declaration in declarations if declaration.library]


def snapshot_of(config: Config) -> Snapshot:
    return config._snapshot


def config_of(kind: type[C], snapshot: Snapshot, problems: Problems | None = None) -> C:
    """A configuration whose rules have not been checked."""
    config = kind.__new__(kind)
    _fill(config, snapshot, problems or Problems())
    for observer in BUILD_OBSERVERS:
        observer(config)
    return config


def checked_config(kind: type[C], snapshot: Snapshot, problems: Problems, *, complete: bool = True) -> C:
    config = config_of(kind, snapshot, problems)
    check(config, problems, complete=complete)
    return config


def check(config: Config, problems: Problems, *, complete: bool = True) -> None:
    """Reports the broken rules and, if it must be `complete`, the required flags that no source set."""
    snapshot = config._snapshot
    registry = snapshot.registry
    is_whole = len(snapshot.values) == len(registry.flags)
    if complete and not is_whole:
        for key, flag in registry.flags.items():
            if key not in snapshot.values and key not in snapshot.given and not registry.is_idle(key):
                problems.add(None, f"{key} is required. Set it with {registry.ways_to_set(flag)}.")
    for holder, record in groups_in(config):
        for reason in broken_rules(holder, record, is_complete=is_whole):
            _report(reason, snapshot, problems)


def groups_in(holder: Any, record: Record | None = None) -> Iterator[tuple[Any, Record]]:
    """The groups of a configuration, inner ones first, and then the configuration itself."""
    record = record or holder.__record__
    for name, inner in record.groups.items():
        yield from groups_in(getattr(holder, name), inner)
    yield holder, record


def _shown_changes(snapshot: Snapshot) -> dict[str, object]:
    flags = snapshot.registry.flags
    return {key: flags[key].masked(value) for key, value in snapshot.changed().items()}


def _fill(config: Config, snapshot: Snapshot, problems: Problems) -> None:
    for name, value in _members(config.__record__, "", snapshot, problems).items():
        object.__setattr__(config, name, value)
    object.__setattr__(config, "_snapshot", snapshot)


def _members(record: Record, prefix: str, snapshot: Snapshot, problems: Problems) -> dict[str, object]:
    members = {}
    for name in record.fields:
        if group := record.groups.get(name):
            values = _members(group, f"{prefix}{name}.", snapshot, problems)
            try:
                members[name] = group.build(values)
            except ValueError as error:  # from a dataclass's __post_init__
                _report(f"{prefix}{name}: {error}", snapshot, problems)
                members[name] = group.build({})
        elif prefix + name in snapshot.values:
            members[name] = snapshot.values[prefix + name]
    return members


def _report(reason: str, snapshot: Snapshot, problems: Problems) -> None:
    problems.add(snapshot.origin_of_first_key_in(reason), masked(reason, snapshot.secrets()))


def _unpickled(kind: type[C], singles: list[Definition] | None, state: tuple[Any, ...], naming: Naming) -> C:
    registry = Registry.open() if singles is None else kind._declaration.registry
    if singles:
        registry = registry.copy()
        for definition in singles:
            registry.add(definition)
    return config_of(kind, Snapshot(registry.named(naming), *state))


def conf_folder(conf: str | os.PathLike[str], place: Place) -> Path:
    """A folder that is named relative to the source file that names it."""
    folder = (Path(place.file).parent / conf).resolve()
    if not folder.is_dir():
        raise SettingsError(f"{place}: the conf folder {folder} does not exist.")
    return folder
