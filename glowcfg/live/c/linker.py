"""Finding the loaded libraries that were built with a header of flags."""

import ctypes
import os
from collections.abc import Iterator
from ctypes import c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from glowcfg.errors import Error


class _AddressInfo(ctypes.Structure):
    _fields_ = (("file", c_char_p), ("base", c_void_p), ("symbol", c_char_p), ("address", c_void_p))


def _c_function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


_dlopen = _c_function("dlopen", c_void_p, c_char_p, c_int)
_dlclose = _c_function("dlclose", c_int, c_void_p)
_dlsym = _c_function("dlsym", c_void_p, c_void_p, c_char_p)
_dladdr = _c_function("dladdr", c_int, c_void_p, ctypes.POINTER(_AddressInfo))
_dlerror = _c_function("dlerror", c_char_p)
_malloc = _c_function("malloc", c_void_p, c_size_t)

#: The lines of /proc/self/maps whose code has no flags.
_WITHOUT_FLAGS: set[bytes] = set()


class SharedObject:
    """It stays loaded until it is closed. Its symbols are its own, or else those of what it links."""

    def __init__(self, path: str, handle: int) -> None:
        self.path, self._handle = path, handle
        #: That of the function which stores a flag. It tells libraries apart, whatever their paths.
        self.address: int | None = _dlsym(handle, b"glowcfg_store")
        self._manifest = _dlsym(handle, b"glowcfg_manifest")
        self.has_flags = bool(self.address and self._manifest)
        self.store: Any = ctypes.PYFUNCTYPE(None, c_size_t, c_uint64)(self.address or 0)

    def manifest(self) -> str | None:
        text = ctypes.PYFUNCTYPE(c_char_p)(self._manifest)()
        return text and os.fsdecode(text)

    def close(self) -> None:
        _dlclose(self._handle)


def open_library(path: str) -> SharedObject:
    # dlopen looks for a bare name everywhere but in the working directory.
    name = os.path.abspath(path) if os.path.exists(path) else path  # noqa: PTH100, PTH110
    if not (handle := _dlopen(os.fsencode(name), os.RTLD_NOW)):
        raise Error(f"cannot load {path}: {os.fsdecode(_dlerror() or b'')}")
    return SharedObject(name, handle)


def if_loaded(path: str) -> SharedObject | None:
    handle = _dlopen(os.fsencode(path), os.RTLD_LAZY | os.RTLD_NOLOAD)
    return SharedObject(path, handle) if handle else None


def loaded_with_flags() -> Iterator[SharedObject]:
    maps = Path("/proc/self/maps")
    if not maps.exists():
        return
    for line in maps.read_bytes().splitlines():
        if b" r-xp " not in line or line in _WITHOUT_FLAGS:
            continue
        info = _AddressInfo()
        is_known = _dladdr(int(line.partition(b"-")[0], 16), info) and info.file
        library = if_loaded(os.fsdecode(info.file)) if is_known else None
        if library and library.has_flags:
            yield library
            continue
        _WITHOUT_FLAGS.add(line)
        if library:
            library.close()


def lasting_copy(content: bytes) -> int:
    """The address of memory that is never freed."""
    address: int | None = _malloc(len(content) + 1)
    if not address:
        raise MemoryError
    ctypes.memmove(address, content, len(content))
    return address
