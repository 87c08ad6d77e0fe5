"""Loading an application's C library, and keeping the flags in it up to date."""

import functools
import os
import struct
from typing import Any

from cffi import FFI

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.errors import Error, SettingsError
from glowcfg.live.flags import LOCK, LiveFlags
from glowcfg.output import c_header
from glowcfg.schema.containers import List
from glowcfg.schema.definition import Definition, FlagType
from glowcfg.schema.registry import Registry

_PACKING = {"bool": "?", "int32_t": "i", "uint32_t": "I", "int64_t": "q", "uint64_t": "Q", "double": "d"}
_REBUILD = "Make the header again with the application's `c-header` command, and rebuild the library."

#: The flags that each loaded library follows, by the address of its code.
_FOLLOWED: dict[int, LiveFlags[Any]] = {}


@functools.cache
def _own_ffi() -> FFI:
    ffi = FFI()
    ffi.cdef(
        "const char *glowcfg_manifest(void); void glowcfg_store(size_t, uint64_t); void *malloc(size_t);"
    )
    return ffi


def load(flags: LiveFlags[Any], ffi: FFI, path: str | os.PathLike[str]) -> Any:
    path = os.fspath(path)
    # dlopen looks for a bare name everywhere but in the working directory.
    name = os.path.abspath(path) if os.path.exists(path) else path  # noqa: PTH100, PTH110
    with LOCK:
        config, own = flags.process_wide(f"a flag that {path} reads"), _own_ffi()
        try:
            library: Any = own.dlopen(name)
        except OSError as error:
            raise Error(f"cannot load {path}: {str(error).partition('.  Additionally')[0]}") from None
        try:
            definitions = _checked_manifest(library, path, snapshot_of(config).registry)
        except Error:
            own.dlclose(library)  # so that a rebuilt library can be loaded in its place
            raise
        address = int(own.cast("uintptr_t", library.glowcfg_store))
        if address not in _FOLLOWED:
            slots = _Slots(library, definitions)
            slots.update(config)
            flags.listeners.append((frozenset(it.key for it in definitions), slots.update))
        if _FOLLOWED.setdefault(address, flags) is not flags:
            raise SettingsError(f"{path} already follows another application's flags. Load a copy of it.")
    return ffi.dlopen(name)


def _checked_manifest(library: Any, path: str, registry: Registry) -> list[Definition]:
    if not hasattr(library, "glowcfg_manifest") or not hasattr(library, "glowcfg_store"):
        raise SettingsError(
            f"{path} was not built with a header from the `c-header` command, or hides its symbols."
        )
    if not (manifest := library.glowcfg_manifest()):
        raise SettingsError(f"the files of {path} were compiled with different headers of flags. {_REBUILD}")
    first, *lines = os.fsdecode(_own_ffi().string(manifest)).splitlines()
    if first != f"format {c_header.FORMAT}":
        raise SettingsError(f"{path} was built with the header of another version of glowcfg. {_REBUILD}")
    by_name = {definition.name: definition for definition in registry.flags.values()}
    names = [line.partition(" ")[0] for line in lines]
    faults = [
        f"{name} has another type, default or choices" if name in by_name else f"{name} is no longer a flag"
        for name, line in zip(names, lines, strict=True)
        if name not in by_name
        or not c_header.has_c_form(by_name[name])
        or c_header.signature(by_name[name]) != line
    ]
    if faults:
        raise SettingsError(
            f"the header in {path} no longer matches the flags: {'; '.join(faults)}. {_REBUILD}"
        )
    return [by_name[name] for name in names]


class _Slots:
    def __init__(self, library: Any, definitions: list[Definition]) -> None:
        self.library, self.definitions = library, definitions

    def update(self, config: Config) -> None:
        snapshot = snapshot_of(config)
        for slot, definition in enumerate(self.definitions):
            now = snapshot.registry.flags.get(definition.key)
            # The program may have parsed another class of flags since.
            if now and now.type is definition.type and definition.key in snapshot.values:
                packed = _packed_slot(definition, snapshot.values[definition.key])
                self.library.glowcfg_store(slot, struct.unpack("Q", packed.ljust(8, b"\0"))[0])


def _packed_slot(definition: Definition, value: object) -> bytes:
    kind = definition.type
    if value is None:
        return struct.pack("P", 0)
    if isinstance(kind, List) and isinstance(value, tuple | list):
        items = b"".join(_packed(kind.item, item) for item in value)
        return _pointer_to(struct.pack("N", len(value)) + _pointer_to(items))
    return _pointer_to(_packed(kind, value)) if c_header.is_boxed(definition) else _packed(kind, value)


def _packed(kind: FlagType, value: object) -> bytes:
    if (name := c_header.item_type(kind)) == c_header.STRING:
        return _pointer_to(c_header.text_of(kind, value).encode() + b"\0")
    return struct.pack(_PACKING[name], c_header.number_of(kind, value))


@functools.cache
def _pointer_to(content: bytes) -> bytes:
    """C may hold the pointer even while Python exits, so each distinct value is kept once, for good."""
    ffi = _own_ffi()
    libc: Any = ffi.dlopen(None)
    if not (memory := libc.malloc(len(content) + 1)):
        raise MemoryError
    ffi.memmove(memory, content, len(content))
    return struct.pack("P", int(ffi.cast("uintptr_t", memory)))
