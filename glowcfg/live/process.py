"""The flags of this process: the program's own, and those of each library that it uses.

A program whose Config is a subclass of a library's holds both. Otherwise the library's stand apart, and take
their values from the environment when they are first used, as Paddle's do.
"""

from typing import Any, TypeVar

from glowcfg.composition.config import C, Config, declaration_of, groups_in
from glowcfg.errors import SettingsError
from glowcfg.live.flags import LiveFlags, flags_named
from glowcfg.live.lock import LOCK
from glowcfg.live.sourcing import Sourcing
from glowcfg.schema.containers import Record

Holder = TypeVar("Holder")

PROGRAM: LiveFlags[Any] = flags_named("program")
LIBRARIES: dict[type[Config], LiveFlags[Any]] = {}


def library_flags(kind: type[C]) -> LiveFlags[C]:
    if PROGRAM.is_parsed and issubclass(PROGRAM.kind, kind):
        return PROGRAM
    if kind not in LIBRARIES:
        with LOCK:
            flags = flags_named(f"library {kind.__module__}.{kind.__qualname__}")
            flags.sourcing, flags.parses_itself = Sourcing(declaration_of(kind).library), True
            flags.adopt(kind)
            LIBRARIES[kind] = flags
    return LIBRARIES[kind]


def adopt_class_with(name: str) -> None:
    """Gives a program that has named no class yet the only one that has this flag, if there is one."""
    if not PROGRAM.is_parsed and PROGRAM.kind is Config and len(kinds := _classes_with(name)) == 1:
        PROGRAM.adopt(kinds[0])


def may_come_with_parsing(name: str) -> bool:
    return not PROGRAM.is_parsed and (PROGRAM.has_flags or bool(_classes_with(name)))


def _classes_with(name: str) -> list[type[Config]]:
    found: dict[tuple[str, str], type[Config]] = {}
    kinds = Config.__subclasses__()
    for kind in kinds:
        if not declaration_of(kind).registry.locate(name):
            kinds += kind.__subclasses__()
        elif not declaration_of(kind).library:
            found[kind.__module__, kind.__qualname__] = kind  # the latest, of a cell that has run again
    return list(found.values())


def current(kind: type[Holder]) -> Holder:
    """The process's Config of a class, or its one group of that class, with any scoped overrides."""
    config = _flags_holding(kind).current(kind.__name__)
    found = [holder for holder, _ in groups_in(config) if isinstance(holder, kind)]
    if len(found) != 1:
        fault = "holds several groups of the class" if found else "is not, and holds no,"
        raise SettingsError(f"{type(config).__name__}, which the program parsed, {fault} {kind.__name__}.")
    return found[0]


def _flags_holding(kind: type) -> LiveFlags[Any]:
    parcel = PROGRAM.parcel if PROGRAM.is_parsed else None
    if parcel and not parcel.is_of(PROGRAM.kind) and parcel.kind(PROGRAM.kind) is not PROGRAM.kind:
        PROGRAM.inherit(parcel)  # the worker has got to its parent's class since it first read a flag
    if not (PROGRAM.is_parsed and _holds(PROGRAM.kind.__record__, kind)):
        for library in Config.__subclasses__():
            if declaration_of(library).library and kind is not Config and _holds(library.__record__, kind):
                return library_flags(library)
    return PROGRAM


def _holds(record: Record, kind: type) -> bool:
    is_it = record.kind is not None and issubclass(record.kind, kind)
    return is_it or any(_holds(group, kind) for group in record.groups.values())
