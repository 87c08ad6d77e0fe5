"""A pytest plugin that tests another build of the C code: the one under $GLOWCFG_NATIVE.

Each tensor of a plan gets an allocation of exactly its own size, in place of a share of the arena, so that
AddressSanitizer's guard space lies around every one.
"""

import os
from pathlib import Path

import glowcfg

BUILD = Path(os.environ["GLOWCFG_NATIVE"]).resolve() / "glowcfg"
glowcfg.__path__.insert(0, str(BUILD))


def pytest_configure():
    from glowcfg import _native
    from glowcfg.engine.backends.cpu import plan

    assert Path(_native.__file__).parent == BUILD
    place = plan.Plan._place_buffers

    def place_apart(self, steps):
        arena_bytes = place(self, steps)
        for buffer in {
            view.buffer for step in steps for view in step.views if view.buffer.base == plan._ARENA
        }:
            self._held.append(_native.ffi.new("char[]", buffer.nbytes))
            buffer.base, buffer.offset = plan._ABSOLUTE, int(_native.ffi.cast("intptr_t", self._held[-1]))
        return arena_bytes

    plan.Plan._place_buffers = place_apart
