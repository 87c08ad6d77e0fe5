"""A pytest plugin that tests another build of the C code: the one under $GLOWCFG_NATIVE.

Each tensor of a plan gets an allocation of exactly its own size, in place of a share of the arena, so that
AddressSanitizer's guard space lies around every one.
"""

import os
from itertools import count
from pathlib import Path

import numpy as np

import glowcfg

BUILD = Path(os.environ["GLOWCFG_NATIVE"]).resolve() / "glowcfg"
glowcfg.__path__.insert(0, str(BUILD))


def pytest_configure():
    from glowcfg import _native
    from glowcfg.engine import symbolic
    from glowcfg.engine.backends.cpu import linker, plan

    assert Path(_native.__file__).parent == BUILD
    place = plan.Template._place_buffers

    def allocate(number, nbytes):
        return np.frombuffer(_native.ffi.buffer(_native.ffi.new("char[]", max(nbytes, 1))), np.uint8)

    def place_apart(self, steps, views):
        arena_bytes = place(self, steps, views)
        buffers = {
            view.buffer: None for touched in views for view in touched if view.buffer.base == plan._ARENA
        }
        for buffer in buffers:
            self._held.append(symbolic.deferred(allocate, next(numbers), buffer.nbytes))
            buffer.base, buffer.offset = plan._ABSOLUTE, linker.address_in_run(self._held[-1])
        return arena_bytes

    numbers = count()
    plan.Template._place_buffers = place_apart
