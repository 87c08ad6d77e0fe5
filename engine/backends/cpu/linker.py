"""Lays out a plan's structs in one block of memory, with blanks for the sizes that vary."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from glowcfg.engine import symbolic
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.backends.native import ffi
from glowcfg.engine.ir import Array
from glowcfg.engine.memory import address_of
from glowcfg.engine.symbolic import Deferred, Size, Valuation, round_up

_WORD = 8


class Structs(NamedTuple):
    """An array of one of the types in `native/api.h`. Those of a struct are given as mappings."""

    name: str
    items: Sequence[Any]


class Image:
    """The structs, with all that they point to. The views' buffers must have their places already."""

    def __init__(self, root: Structs) -> None:
        self._memory = bytearray()
        self._tables: list[Array] = []
        self._pointers: list[int] = []  # the words that hold an offset into the block
        self._blanks: defaultdict[int, list[tuple[int, Size]]] = defaultdict(list)  # by their width
        self._add(root)
        sizes = {size.serial: size for blanks in self._blanks.values() for _, size in blanks}
        numbers = {serial: number for number, serial in enumerate(sizes)}
        self._read = Valuation.reader(list(sizes.values()))
        self._fillings = [
            (
                np.dtype(f"i{width}"),
                np.array([at // width for at, _ in blanks]),
                np.array([numbers[size.serial] for _, size in blanks]),
            )
            for width, blanks in self._blanks.items()
        ]
        self._relocated = np.array(self._pointers, np.intp)
        self._blanks.clear()

    def filled(self, sizes: Valuation) -> Array:
        """A copy for C to read, which starts with the root. It needs this image and `sizes` to stay alive."""
        block = np.frombuffer(self._memory, np.int64).copy()
        block[self._relocated] += address_of(block)
        values = np.array(self._read(sizes), np.int64)
        for dtype, places, numbers in self._fillings:
            block.view(dtype)[places] = values[numbers]
        return block

    def _add(self, structs: Structs) -> int:
        ctype, start = ffi.typeof(f"{structs.name}[]"), len(self._memory)
        stride = ffi.sizeof(ctype.item)
        self._memory += bytes(round_up(max(stride * len(structs.items), 1), _WORD))
        targets: list[tuple[int, Structs]] = []
        items = [
            self._initialiser(item, ctype.item, start + number * stride, targets)
            for number, item in enumerate(structs.items)
        ]
        self._memory[start : start + stride * len(items)] = ffi.buffer(ffi.new(ctype, items))
        self._pointers += [at // _WORD for at, _ in targets]
        for at, target in targets:
            self._memory[at : at + _WORD] = self._add(target).to_bytes(_WORD, sys.byteorder)
        return start

    def _initialiser(self, value: Any, ctype: Any, at: int, targets: list[tuple[int, Structs]]) -> Any:
        """What cffi should write at this place. What it cannot know yet is noted, and left 0."""
        if type(value) is int:
            return value
        if isinstance(value, View):
            offset = value.buffer.offset + value.offset * value.dtype.itemsize
            value = {"base": value.buffer.base, "offset": offset}
        if isinstance(value, dict):
            fields = _fields(ctype)
            return {
                name: self._initialiser(member, fields[name][0], at + fields[name][1], targets)
                for name, member in value.items()
                if member is not None
            }
        if isinstance(value, Structs):
            targets.append((at, value))
            return ffi.NULL
        if isinstance(value, np.ndarray):
            self._tables.append(_as_table(value))
            return ffi.from_buffer("int64_t[]", self._tables[-1])
        if isinstance(value, Deferred):
            self._blanks[_WORD].append((at, address_in_run(symbolic.deferred(_as_table, value))))
            return ffi.NULL
        if isinstance(value, Size) and symbolic.varies(value) and ctype.cname not in ("float", "double"):
            width = ffi.sizeof(ctype)
            if width < _WORD and not 0 <= value < 2 ** (8 * width - 1):
                raise OverflowError(f"{value} does not fit {ctype.cname}")
            self._blanks[width].append((at, value))
            return 0
        return int(value) if isinstance(value, Size) else value


@cache
def _fields(ctype: Any) -> Mapping[str, tuple[Any, int]]:
    return {name: (field.type, field.offset) for name, field in ctype.fields}


def _as_table(values: Any) -> Array:
    return np.ascontiguousarray(values, np.int64)


def address_in_run(array: Any) -> Any:
    """Where a deferred array lies, for each set of sizes."""
    return symbolic.per_size(address_of)(array)
