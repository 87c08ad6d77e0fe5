"""The data behind a Constant."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from glowcfg.engine.ir.types import Array, Dims

SMALL_BYTES = 16 * 1024
_MAX_RECIPE_STEPS = 32

#: Stores an array, and gives the function that reads it back; None if it has no room.
Spill: TypeAlias = Callable[[Array], Callable[[], Array] | None]
#: Gives an array's bytes back, in row-major order, from a copy that has them in another.
Unpack: TypeAlias = Callable[[], Array]


def _digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=16).digest()


@cache
def _name_of(dtype: np.dtype[Any]) -> str:
    """NumPy works it out anew each time."""
    return dtype.name


def _unpacked(unpack: Unpack, dtype: np.dtype[Any], dims: Dims) -> Array:
    return unpack().view(dtype).reshape(dims)


class Payload:
    """An array, or a recipe for one. Payloads with equal keys hold equal arrays.

    A weight that passes transpose, scale and merge stays a recipe until a backend asks for it, so the
    forms in between never fill memory. The same recipe has the same key in the plan for each input
    shape, which is how those plans share their packed weights.
    """

    key: bytes
    owned: bool = False  # nothing else sees the array, so it may be written in place
    transposes: "tuple[Payload, Dims] | None" = None  # the source and the shuffle, if the recipe is just that
    reshapes: "Payload | None" = None  # the source, if the recipe only gives it another shape
    _array: Array | None = None
    _compute: Callable[..., Array]
    _sources: Sequence["Payload"] = ()
    _spill: Spill | None = None
    _steps: int = 0

    def __init__(self, array: Array, *, owned: bool = False, spill: Spill | None = None) -> None:
        """`spill` keeps the array somewhere else, which lets `release` drop it."""
        array = np.asarray(array)  # arithmetic on an array without axes gives one of NumPy's scalars
        self._array, self.owned, self._spill = array, owned, spill
        self._dtype, self._dims = array.dtype, array.shape
        if array.nbytes <= SMALL_BYTES:
            self.key = _digest(f"{_name_of(array.dtype)}{array.shape}".encode(), array.tobytes())
        else:
            self.key = os.urandom(16)  # not worth reading the whole array for

    @classmethod
    def derive(
        cls, recipe: str, compute: Callable[..., Array], sources: Sequence["Payload"], nbytes: int
    ) -> "Payload":
        """The payload `compute(*arrays)`, of `nbytes`. `recipe` must identify what `compute` does."""
        for source in sources:
            source.owned = False
        if nbytes <= SMALL_BYTES:
            return cls(compute(*(source.array for source in sources)))
        derived = cls.__new__(cls)
        derived.key = _digest(recipe.encode(), *(source.key for source in sources))
        derived._compute, derived._sources = compute, sources
        derived._steps = 1 + sum(source._steps for source in sources)
        if derived._steps > _MAX_RECIPE_STEPS:
            derived._array, derived._sources, derived._steps = derived.array, (), 0
        return derived

    @property
    def is_stored(self) -> bool:
        """Whether `array` is free. A recipe is worked out anew on each read."""
        return self._array is not None

    @property
    def array(self) -> Array:
        """The values, read-only and in any memory order."""
        array = self._array
        if array is None:
            array = self._compute(*(source.array for source in self._sources))
        view = array.view()
        view.flags.writeable = False
        return view

    def release(self, unpack: Unpack | None = None) -> None:
        """Free what can be read again, here or in the sources. A backend does so after packing a weight.

        If the packed form can give the array back, nothing is spilled.
        """
        spill = self._spill
        if spill and unpack:
            self._read_by(partial(_unpacked, unpack, self._dtype, self._dims))
        elif spill and (reload := spill(self.array)):
            self._spill = None
            self._read_by(reload)
        for source in self._sources:
            source.release()

    def _read_by(self, read: Callable[[], Array]) -> None:
        self._compute = read  # first, since another thread may be reading
        self._array = None

    def writable(self) -> tuple["Payload", Array]:
        """A payload that may be written, and its array: this one's if it is owned, or else a copy."""
        array = self._array if self.owned and self._array is not None else self.array.copy()
        payload = Payload(array, owned=True)
        payload.key = os.urandom(16)  # the contents are about to change
        return payload, array
