"""A pytest plugin that tests another build of the C code: the one under $GLOWCFG_NATIVE.

Each tensor of a plan gets an allocation of exactly its own size, in place of a share of the arena, so that
AddressSanitizer's guard space lies around every one. Like the arena, these belong to one run at a time.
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
    place, bind = plan.Template._place_buffers, plan.KernelPlan._bind

    def place_apart(self, steps, views):
        arena_bytes = place(self, steps, views)
        buffers = {
            view.buffer: None for touched in views for view in touched if view.buffer.base == plan._ARENA
        }
        for base, buffer in enumerate(buffers, plan._FIRST_TENSOR + len(self.inputs) + len(self.outputs)):
            buffer.base, buffer.offset = base, 0
        self.bytes_apart = tuple(buffer.nbytes for buffer in buffers)
        return arena_bytes

    def bind_apart(self, inputs, workspace):
        sizes = self._sizes.of(self._template.bytes_apart)
        workspace.apart = [_native.ffi.new("char[]", max(nbytes, 1)) for nbytes in sizes]
        workspace.bases = _native.ffi.new("char *[]", [_native.ffi.NULL] * self._base_count + workspace.apart)
        return bind(self, inputs, workspace)

    plan.Template._place_buffers, plan.KernelPlan._bind = place_apart, bind_apart
