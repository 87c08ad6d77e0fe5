"""Notices C libraries that come in without load_library: by ctypes or cffi, or as extension modules."""

import functools
import os
import sys
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from typing import Any

from glowcfg.import_hooks import when_imported
from glowcfg.live.flags import PROGRAMS, LiveFlags
from glowcfg.live.process import LIBRARIES


def follow_loaders() -> None:
    when_imported("ctypes", lambda ctypes: _wrap(ctypes.CDLL, "__init__", lambda name=None, *_, **__: name))
    when_imported("cffi.api", lambda api: _wrap(api.FFI, "dlopen", lambda name, *_, **__: name))
    _wrap(ExtensionFileLoader, "create_module", lambda spec: None if _is_pythons(spec.name) else spec.origin)


def attach_earlier_loads(flags: LiveFlags[Any]) -> None:
    """Most programs have loaded no C code by the time they parse, and are spared the search."""
    extensions = (
        name
        for name, module in list(sys.modules.items())
        if type(module) is type(sys) and isinstance(vars(module).get("__loader__"), ExtensionFileLoader)
    )
    if "ctypes" in sys.modules or not all(map(_is_pythons, extensions)):
        from glowcfg.live.c.libraries import attach_loaded

        attach_loaded([flags])


def _is_pythons(module: str) -> bool:
    return module in sys.stdlib_module_names


def _wrap(loader: type, method: str, path_in: Callable[..., object]) -> None:
    original = getattr(loader, method)

    @functools.wraps(original)
    def load(self: object, /, *arguments: Any, **keywords: Any) -> object:
        loaded = original(self, *arguments, **keywords)
        if isinstance(path := path_in(*arguments, **keywords), str | bytes | os.PathLike):
            _after_loading(os.fsdecode(path))
        return loaded

    setattr(loader, method, load)


def _after_loading(path: str) -> None:
    """This may run within an import, so it takes the lock only for a library that has flags."""
    programs = [it for it in list(PROGRAMS.values()) if it not in LIBRARIES.values()]
    if not any(it.parcel or it.is_parsed for it in programs):
        return
    from glowcfg.live.c.linker import if_loaded

    if library := if_loaded(path):
        library.close()
    if library is None or library.has_flags:
        from glowcfg.live.c.libraries import attach_loaded

        attach_loaded([it for it in programs if it.is_parsed])
