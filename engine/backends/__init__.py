"""The kinds of device: what each wants of a graph, and how it runs one."""

from glowcfg.engine.backends.backend import Backend, Executable
from glowcfg.engine.backends.cpu import CpuBackend
from glowcfg.engine.backends.interpreter import InterpreterBackend

__all__ = ["Backend", "CpuBackend", "Executable", "InterpreterBackend"]
