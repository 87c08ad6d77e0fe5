"""The functions at glowcfg's top level, which alone join the framework and the engine.

They act on the program's own flags. Glow's answer where the program has none, or none of that name.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, overload

from glowcfg.composition.composer import Composer, composer_for
from glowcfg.composition.config import C, Config, libraries_in
from glowcfg.composition.resolvers import Resolvers
from glowcfg.errors import SettingsError
from glowcfg.live import process
from glowcfg.live.access import Override, get_values, set_values, table_of
from glowcfg.live.c.loaders import follow_loaders
from glowcfg.live.flag import Definer
from glowcfg.live.flags import LiveFlags
from glowcfg.live.lock import LOCK
from glowcfg.live.process import PROGRAM, Holder
from glowcfg.live.updates.reloading import reload_flags
from glowcfg.live.updates.subscriptions import subscribe
from glowcfg.live.workers.launchers import follow_workers
from glowcfg.origin import Origin
from glowcfg.output.table import FlagInfo
from glowcfg.schema.definition import caller
from glowcfg.sources.given import from_python

if TYPE_CHECKING:
    from cffi import FFI

    from glowcfg.engine.flags import GlowConfig

define = Definer(PROGRAM).define
follow_workers()
follow_loaders()


def _glow() -> "type[GlowConfig]":
    """The import is late, since a program may have only flags of its own. A fork must wait for its end."""
    with nullcontext() if process.LIBRARIES else LOCK:
        from glowcfg.engine.flags import GlowConfig

    return GlowConfig


def _owner_of(name: str) -> LiveFlags[Any]:
    """For a name that nobody knows, the flags from which a suggestion should come. So too for no name."""
    if not name:
        return _main_flags()
    if PROGRAM.knows(name) and (PROGRAM.is_parsed or not libraries_in(PROGRAM.kind)):
        return PROGRAM
    glows = process.library_flags(_glow())
    return glows if glows.knows(name) or not PROGRAM.has_flags else PROGRAM


def _main_flags() -> LiveFlags[Any]:
    return PROGRAM if PROGRAM.has_flags else process.library_flags(_glow())


def _overridden_by(name: str) -> list[LiveFlags[Any]]:
    """Until it parses, a program whose class has Glow's flags has a set of them beside Glow's own."""
    if not PROGRAM.is_parsed and not _owner_of(name).knows(name):
        process.adopt_class_with(name)
    owner = _owner_of(name)
    return [owner, PROGRAM] if owner is not PROGRAM and PROGRAM.knows(name) else [owner]


@overload
def compose(
    settings: Sequence[str] = (),
    *,
    defaults: Mapping[str, object] | None = None,
    environ: Mapping[str, str] | None = None,
    resolvers: Resolvers | None = None,
) -> "GlowConfig": ...
@overload
def compose(
    settings: Sequence[str] = (),
    *,
    kind: type[C],
    defaults: Mapping[str, object] | None = None,
    environ: Mapping[str, str] | None = None,
    resolvers: Resolvers | None = None,
) -> C: ...
def compose(
    settings: Sequence[str] = (),
    *,
    kind: type[Config] | None = None,
    defaults: Mapping[str, object] | None = None,
    environ: Mapping[str, str] | None = None,
    resolvers: Resolvers | None = None,
) -> Config:
    """The configuration for some settings, written as on the command line. The process's own is unchanged.

    It is of the class `kind`. Without one, it holds the program's own flags, unless the program has none or
    the settings are Glow's. `defaults` replaces flags' defaults, and `environ` stands in for os.environ.
    """
    replacements = tuple(
        from_python(defaults or {}, Origin("application", "application default", str(caller())))
    )

    def composed(composer: Composer[Any]) -> Config:
        config: Config = composer._replace(
            replacements=(*composer.replacements, *replacements),
            resolvers={**composer.resolvers, **(resolvers or {})},
        ).from_settings(settings, environ)
        return config

    if kind is not None:
        return composed(PROGRAM.composer() if kind is PROGRAM.kind else composer_for(kind, kind.__name__))
    if not PROGRAM.has_flags:
        return composed(composer_for(_glow(), "glowcfg"))
    try:
        return composed(PROGRAM.composer())
    except SettingsError as own_error:
        if not (settings or defaults) or issubclass(PROGRAM.kind, _glow()):
            raise
        try:
            return composed(composer_for(_glow(), "glowcfg"))
        except SettingsError as glows_error:
            names = [word.name for word in PROGRAM.composer().request_for(settings).words]
            is_glows = any(_owner_of(name) is not PROGRAM for name in (*names, *(defaults or ())))
            raise (glows_error if is_glows else own_error) from None


@overload
def current() -> "GlowConfig": ...
@overload
def current(kind: type[Holder]) -> Holder: ...
def current(kind: type[Holder] | None = None) -> "Holder | GlowConfig":
    """The process's configuration with any scoped overrides: Glow's, or the Config or group of this class."""
    return process.library_flags(_glow()).current() if kind is None else process.current(kind)


def exported_flags() -> dict[str, FlagInfo]:
    """The program's flags, sorted by name. If it has none of its own, they are Glow's."""
    return table_of(_main_flags())


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    """The present values of one flag or of several, under the names that were given."""
    return get_values(_owner_of, flags)


def set_flags(flags: Mapping[str, object]) -> None:
    """Changes writable flags for the whole process: all of them, or after any mistake, none."""
    set_values(_owner_of, flags, caller())


def override(flags: Mapping[str, object]) -> Override:
    """A context manager and decorator that changes any flags, for this thread or task alone."""
    return Override(_overridden_by, flags, caller())


def reload() -> list[str]:
    """Reads the files again, and returns the keys that changed. After any mistake it raises, and none has.

    The command line, the environment that the program started in and set_flags still win.
    """
    return reload_flags(_main_flags())


def on_change(
    callback: Callable[[Any], object], keys: str | Sequence[str] | None = None
) -> Callable[[], None]:
    """Calls `callback(config)` after set_flags or a reload has changed one of the keys, or by default any.

    A key names a flag, a group or a part of a value. It returns a function that ends the calls.
    """
    return subscribe(_owner_of, callback, keys, process.may_come_with_parsing)


def load_library(ffi: "FFI", path: str | os.PathLike[str]) -> Any:
    """`ffi.dlopen` for a library built with the program's `c-header`. Its flags then follow set_flags."""
    from glowcfg.live.c.libraries import load  # late, since ctypes is slow to import

    return load(PROGRAM, ffi, path)


@overload
def from_hydra(node: Mapping[Any, Any], *, known_only: bool = False) -> "GlowConfig": ...
@overload
def from_hydra(node: Mapping[Any, Any], kind: type[C], *, known_only: bool = False) -> C: ...
def from_hydra(
    node: Mapping[Any, Any], kind: type[Config] | None = None, *, known_only: bool = False
) -> Config:
    """The checked configuration for a DictConfig or a dict of groups. No other source takes part.

    `known_only` passes over top-level keys that are no group or flag, for a node that the program shares.
    """
    from glowcfg.composition.interop import from_node

    return from_node(node, kind or _glow(), known_only)
