"""Where a weight's array goes once a backend has converted it for good, in case another plan needs it.

The model's own file would not do, since anybody may overwrite that while the model is in use.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import BinaryIO

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.memory import aligned_bytes
from glowcfg.errors import ModelError

_LEFT_FREE = 2**30  # for other programs


class SpillFile:
    """A temporary file without a name. Each weight has its place beforehand, so threads and forks agree."""

    def __init__(self) -> None:
        self._size = 0

    def reserve(self, type: ir.Type) -> Callable[[Array], Callable[[], Array] | None]:
        """Gives a payload's `spill`."""
        offset = self._size
        self._size += type.nbytes
        return partial(self._write, offset, type)

    @cached_property
    def _file(self) -> BinaryIO:
        file = tempfile.TemporaryFile(prefix="glowcfg-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close).atexit = False  # a request may still be running then
        return file

    def _write(self, offset: int, type: ir.Type, array: Array) -> Callable[[], Array] | None:
        raw, done = array.reshape(-1).view(np.uint8), 0
        try:
            if shutil.disk_usage(tempfile.gettempdir()).free < raw.size + _LEFT_FREE:
                return None
            file = self._file
            while done < raw.size:
                done += os.pwrite(file.fileno(), raw[done:].data, offset + done)
        except OSError:
            return None
        return partial(self._read, file, offset, type)

    def _read(self, file: BinaryIO, offset: int, type: ir.Type) -> Array:
        raw, done = aligned_bytes(type.nbytes), 0
        try:
            while done < raw.size:
                if not (count := os.preadv(file.fileno(), [raw[done:].data], offset + done)):
                    raise ModelError("the temporary file of the weights was cut short; compile it again")
                done += count
        except OSError as error:
            raise ModelError(f"the temporary file of the weights cannot be read: {error.strerror}") from None
        return raw.view(type.dtype).reshape(type.dims)
