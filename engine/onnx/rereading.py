"""Reading a weight from its file again, so that its array can be freed once a backend has packed it."""

import os
import weakref
from pathlib import Path

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.memory import aligned_bytes
from glowcfg.errors import ModelError


class KeptFile:
    """A file that stays open while anything may read it, so that deleting or replacing it does no harm."""

    def __init__(self, path: Path, descriptor: int | None = None) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY) if descriptor is None else os.dup(descriptor)
        weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._current_stamp()

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def read(self, offset: int, type: ir.Type) -> Array:
        raw, done = aligned_bytes(type.nbytes), 0
        try:
            while done < raw.size and (
                count := os.preadv(self._descriptor, [raw[done:].data], offset + done)
            ):
                done += count
            is_unchanged = done == raw.size and self._current_stamp() == self._stamp
        except OSError as error:
            raise ModelError(f"{self._path} cannot be read again: {error.strerror}") from None
        if not is_unchanged:
            raise ModelError(f"{self._path} was overwritten after it was loaded; compile it again")
        return raw.view(type.dtype).reshape(type.dims)
