"""Memory that starts on a cache line, so that a row of 256 bytes takes four lines and not five."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64


def address_of(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def aligned_bytes(count: int) -> NDArray[np.uint8]:
    spare = np.empty(count + ALIGNMENT, np.uint8)
    start = -address_of(spare) % ALIGNMENT
    return spare[start : start + count]
