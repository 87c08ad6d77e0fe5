"""The flags of this process: the program's own, and those of each library that it uses.

A program whose Config is a subclass of a library's holds both. Otherwise the library's stand apart, and take
their values from the environment when they are first used, as Paddle's do.
"""

from typing import Any, TypeVar

from glowcfg.composition.config import C, Config, declaration_of, groups_in
from glowcfg.errors import SettingsError
from glowcfg.live.flags import LOCK, LiveFlags
from glowcfg.schema.containers import Record

Holder = TypeVar("Holder")

PROGRAM: LiveFlags[Any] = LiveFlags(Config)
LIBRARIES: dict[type[Config], LiveFlags[Any]] = {}


def library_flags(kind: type[C]) -> LiveFlags[C]:
    if PROGRAM.is_parsed and issubclass(PROGRAM.kind, kind):
        return PROGRAM
    with LOCK:
        if kind not in LIBRARIES:
            LIBRARIES[kind] = LiveFlags(kind, declaration_of(kind).library, parses_itself=True)
        return LIBRARIES[kind]


def current(kind: type[Holder]) -> Holder:
    """The process's Config of a class, or its one group of that class, with any scoped overrides."""
    config = _flags_holding(kind).current(kind.__name__)
    found = [holder for holder, _ in groups_in(config) if isinstance(holder, kind)]
    if len(found) != 1:
        fault = "holds several groups of the class" if found else "is not, and holds no,"
        raise SettingsError(f"{type(config).__name__}, which the program parsed, {fault} {kind.__name__}.")
    return found[0]


def _flags_holding(kind: type) -> LiveFlags[Any]:
    if not (PROGRAM.is_parsed and _holds(PROGRAM.kind.__record__, kind)):
        for library in Config.__subclasses__():
            if declaration_of(library).library and kind is not Config and _holds(library.__record__, kind):
                return library_flags(library)
    return PROGRAM


def _holds(record: Record, kind: type) -> bool:
    is_it = record.kind is not None and issubclass(record.kind, kind)
    return is_it or any(_holds(group, kind) for group in record.groups.values())
