"""How much memory there is, and arrays that start on a cache line."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glowcfg.host import control_groups

ALIGNMENT = 64  # so that a row of 256 bytes takes four lines and not five


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's, in bytes, or less under a container's limit or `ulimit -v`."""
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_limits(root)])


def _limits(root: Path) -> Iterator[int]:
    if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        yield address_space
    for folder in control_groups("memory", root):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # no limit is written as max
                yield int((folder / name).read_text())


def address_of(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def aligned_bytes(count: int) -> NDArray[np.uint8]:
    spare = np.empty(count + ALIGNMENT, np.uint8)
    start = -address_of(spare) % ALIGNMENT
    return spare[start : start + count]
