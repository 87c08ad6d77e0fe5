"""The flags of this process, which the functions at glowcfg's top level act on.

They are the program's own and Glow's. A program whose Config is a GlowConfig holds both. Otherwise Glow's
stand apart, and take their values from the environment when they are first used, as Paddle's do.
"""

import functools
import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from glowcfg.composition.access import Override, get_values, set_values, table_of
from glowcfg.composition.composer import Composer, Replacement
from glowcfg.composition.defining import Definer
from glowcfg.composition.live import LOCK, LiveFlags
from glowcfg.composition.table import FlagInfo
from glowcfg.errors import SettingsError
from glowcfg.flags.config import Config, Group
from glowcfg.flags.definition import caller
from glowcfg.origin import Origin

if TYPE_CHECKING:
    from cffi import FFI

    from glowcfg.engine.flags import GlowConfig

Holder = TypeVar("Holder", bound=Config | Group)

PROGRAM: LiveFlags[Any] = LiveFlags(Config)
define = Definer(PROGRAM).define


@functools.cache
def _glow_alone() -> "LiveFlags[GlowConfig]":
    from glowcfg.engine.flags import GlowConfig  # late, since a program may have only flags of its own

    return LiveFlags(GlowConfig, "glowcfg", parses_itself=True)


def includes_glow(kind: type[Config]) -> bool:
    module = sys.modules.get("glowcfg.engine.flags")
    return issubclass(kind, getattr(module, "GlowConfig", ()))


def glow_flags() -> "LiveFlags[GlowConfig]":
    if PROGRAM.is_parsed and includes_glow(PROGRAM.kind):
        return PROGRAM
    with LOCK:
        return _glow_alone()


def owner_of(name: str) -> LiveFlags[Any]:
    """For a name that nobody knows, the flags from which a suggestion should come."""
    if PROGRAM.is_parsed:
        return PROGRAM if PROGRAM.knows(name) or not glow_flags().knows(name) else glow_flags()
    return PROGRAM if PROGRAM.knows(name) and not glow_flags().knows(name) else glow_flags()


def compose(
    settings: Sequence[str] = (),
    *,
    defaults: Mapping[str, object] | None = None,
    environ: Mapping[str, str] | None = None,
) -> "GlowConfig":
    """The configuration for some settings, written as on the command line. The process's own is unchanged.

    `defaults` replaces flags' defaults, and `environ` stands in for os.environ.
    """
    replaced = Replacement(defaults or {}, Origin("application", "application default", str(caller())))
    return Composer(_glow_alone().kind, "glowcfg", replacements=[replaced]).from_settings(settings, environ)


@overload
def current() -> "GlowConfig": ...
@overload
def current(kind: type[Holder]) -> Holder: ...
def current(kind: type[Holder] | None = None) -> "Holder | GlowConfig":
    """The process's configuration with any scoped overrides: Glow's, or the Config or Group of this class."""
    if kind is None:
        return glow_flags().current()
    is_glows = kind.__module__.startswith("glowcfg.engine.flags")
    return part_of((glow_flags() if is_glows else PROGRAM).current(kind.__name__), kind)


def part_of(config: Config, kind: type[Holder]) -> Holder:
    found = [
        it for it in (config, *(getattr(config, name) for name in config._groups)) if isinstance(it, kind)
    ]
    if len(found) != 1:
        fault = "holds several groups of the class" if found else "is not, and holds no,"
        raise SettingsError(f"{type(config).__name__}, which the program parsed, {fault} {kind.__name__}.")
    return found[0]


def exported_flags() -> dict[str, FlagInfo]:
    """The program's flags, sorted by name. Until it parses settings of its own, they are Glow's."""
    return table_of(PROGRAM if PROGRAM.is_parsed else glow_flags())


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The present values of one flag or of several, under the names that were given."""
    return get_values(owner_of, flags)


def set_flags(flags: Mapping[str, object]) -> None:
    """Changes writable flags for the whole process: all of them, or after any mistake, none."""
    set_values(owner_of, flags, caller())


def load_library(ffi: "FFI", path: str | os.PathLike[str]) -> Any:
    """`ffi.dlopen` for a library built with the program's `c-header`. Its flags then follow set_flags."""
    from glowcfg.composition.c_library import load  # late, since cffi is slow to import

    return load(PROGRAM, ffi, path)


def override(flags: Mapping[str, object]) -> Override:
    """A context manager and decorator that changes any flags, for this thread or task alone."""
    return Override(owner_of, flags, caller())
