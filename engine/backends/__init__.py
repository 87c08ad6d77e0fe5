"""The kinds of device: what each wants of a graph, and how it runs one."""

from glowcfg.engine.backends.backend import DeviceBackend, DeviceKind, Executable, Hints, Performance
from glowcfg.engine.backends.cpu import CpuBackend
from glowcfg.engine.backends.habana import HabanaBackend
from glowcfg.engine.backends.interpreter import InterpreterBackend
from glowcfg.engine.backends.nnpi import NnpiBackend
from glowcfg.engine.flags.needs import DEVICE_KINDS

BACKENDS: dict[str, type[DeviceBackend]] = {
    each.kind.name: each for each in (CpuBackend, InterpreterBackend, NnpiBackend, HabanaBackend)
}
assert set(BACKENDS) == set(DEVICE_KINDS), "BACKENDS and DEVICE_KINDS must list the same kinds"

__all__ = ["BACKENDS", "DeviceBackend", "DeviceKind", "Executable", "Hints", "Performance"]
