"""Keeping the flags in a program's C libraries up to date."""

import functools
import os
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.errors import Error, SettingsError
from glowcfg.live.c.linker import SharedObject, lasting_copy, loaded_with_flags, open_library
from glowcfg.live.flags import LiveFlags, refuse_overrides_of
from glowcfg.live.lock import LOCK
from glowcfg.output import c_header
from glowcfg.schema.containers import List
from glowcfg.schema.definition import Definition, FlagType
from glowcfg.schema.registry import Registry

if TYPE_CHECKING:
    from cffi import FFI

_PACKING = {"bool": "?", "int32_t": "i", "uint32_t": "I", "int64_t": "q", "uint64_t": "Q", "double": "d"}
_REBUILD = "Make the header again with the application's `c-header` command, and rebuild the library."

#: The flags that each loaded library follows, by the address of its code.
_FOLLOWED: dict[int | None, LiveFlags[Any]] = {}


def load(flags: LiveFlags[Any], ffi: "FFI", path: str | os.PathLike[str]) -> Any:
    path = os.fspath(path)
    with LOCK:
        flags.process_wide(f"a flag that {path} reads")
        library = open_library(path)
        try:
            if not library.has_flags:
                raise SettingsError(
                    f"{path} was not built with a header from the `c-header` command, or hides its symbols."
                )
            if library.address not in _FOLLOWED:
                _attach(library, flags)
        except Error:
            library.close()  # so that a rebuilt library can be loaded in its place
            raise
        if _FOLLOWED[library.address] is not flags:
            raise SettingsError(f"{path} already follows another application's flags. Load a copy of it.")
        attach_loaded([flags])
    return ffi.dlopen(library.path)


def attach_loaded(programs: Sequence[LiveFlags[Any]]) -> None:
    """Each library that follows no program yet takes the first of these whose flags it was built with.

    One that knows none of their flags is left for a program that has yet to parse.
    """
    with LOCK:
        for library in loaded_with_flags():
            try:
                flags = None if library.address in _FOLLOWED else _program_of(library, programs)
                if flags:
                    _attach(library, flags)
                    continue
            except Error:
                library.close()
                raise
            library.close()


def _program_of(library: SharedObject, programs: Sequence[LiveFlags[Any]]) -> LiveFlags[Any] | None:
    signatures = _signatures_in(library)
    related = [flags for flags in programs if any(map(flags.knows, signatures))]
    fitting = (flags for flags in related if not _faults(signatures, flags.composer().registry))
    return next(fitting, related[0] if related else None)


def _attach(library: SharedObject, flags: LiveFlags[Any]) -> None:
    config, signatures = flags.process_wide(), _signatures_in(library)
    registry = snapshot_of(config).registry
    if faults := _faults(signatures, registry):
        raise SettingsError(
            f"the header in {library.path} no longer matches the flags: {'; '.join(faults)}. {_REBUILD}"
        )
    by_name = {definition.name: definition for definition in registry.flags.values()}
    slots = _Slots(library, [by_name[name] for name in signatures], flags)
    keys = frozenset(definition.key for definition in slots.definitions)
    refuse_overrides_of(keys, config, flags.current())
    slots.update(config)
    flags.listeners.append((keys, slots.update))
    _FOLLOWED[library.address] = flags


def _signatures_in(library: SharedObject) -> dict[str, str]:
    """The lines of its manifest, by the names of their flags."""
    path, manifest = library.path, library.manifest()
    if not manifest:
        raise SettingsError(f"the files of {path} were compiled with different headers of flags. {_REBUILD}")
    first, *lines = manifest.splitlines()
    if first != f"format {c_header.FORMAT}":
        raise SettingsError(f"{path} was built with the header of another version of glowcfg. {_REBUILD}")
    return {line.partition(" ")[0]: line for line in lines}


def _faults(signatures: dict[str, str], registry: Registry) -> list[str]:
    by_name = {definition.name: definition for definition in registry.flags.values()}
    return [
        f"{name} has another type, default or choices" if name in by_name else f"{name} is no longer a flag"
        for name, line in signatures.items()
        if name not in by_name
        or not c_header.has_c_form(by_name[name])
        or c_header.signature(by_name[name]) != line
    ]


class _Slots:
    def __init__(self, library: SharedObject, definitions: list[Definition], flags: LiveFlags[Any]) -> None:
        self.library, self.definitions, self.flags = library, definitions, flags

    def update(self, config: Config) -> None:
        snapshot, ledger = snapshot_of(config), self.flags.ledger
        for slot, built in enumerate(self.definitions):
            now = snapshot.registry.flags.get(built.key)
            # The program may have defined the flag again, or parsed another class of flags.
            if now and _is_stored_alike(now, built) and now.key in snapshot.values:
                packed = _packed_slot(now, snapshot.values[now.key])
                self.library.store(slot, struct.unpack("Q", packed.ljust(8, b"\0"))[0])
            if ledger:
                ledger.note(built.key)


def _is_stored_alike(first: Definition, second: Definition) -> bool:
    return all(getattr(first.type, it) == getattr(second.type, it) for it in ("name", "nullable", "choices"))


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
    return struct.pack("P", lasting_copy(content))
