"""Memory for weights. Touching a small page for the first time costs several times as much as filling it.

NumPy asks for huge pages only within large arrays, so weights of middling size share slabs of them.
"""

import mmap
import sys
import threading
import weakref
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from glowcfg.engine.memory import aligned_bytes

_SLAB_BYTES = 2**26
_SHARING = range(2**17, _SLAB_BYTES // 4)


class _Slab(mmap.mmap):
    """It is unmapped with its last array. Before that, each array gives its own pages back."""

    used = 0

    def take(self, count: int) -> NDArray[np.uint8]:
        start, length = self.used, count + -count % mmap.PAGESIZE
        self.used += length
        array = np.frombuffer(self, np.uint8, count, start)
        weakref.finalize(array, self._give_back, start, length).atexit = False  # a request may run at exit
        return array

    def _give_back(self, start: int, length: int) -> None:
        with suppress(OSError):  # the program has locked its memory
            self.madvise(mmap.MADV_DONTNEED, start, length)


class _Latest(threading.local):
    """Each thread fills a slab of its own, so none needs a lock."""

    slab: weakref.ref[_Slab] | None = None


_latest = _Latest()


def weight_bytes(count: int) -> NDArray[np.uint8]:
    """As `aligned_bytes`."""
    if sys.platform != "linux" or count not in _SHARING:
        return aligned_bytes(count)
    slab = _latest.slab() if _latest.slab else None
    if slab is None or slab.used + count > _SLAB_BYTES:
        try:
            slab = _Slab(-1, _SLAB_BYTES, mmap.MAP_PRIVATE)
            slab.madvise(mmap.MADV_HUGEPAGE)
        except OSError:  # there is no room for a whole slab, or the kernel has no huge pages
            return aligned_bytes(count)
        _latest.slab = weakref.ref(slab)
    return slab.take(count)
