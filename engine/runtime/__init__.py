"""Runs models: a host of emulated devices, its queue, and a plan for each shape that a network meets."""

from glowcfg.engine.runtime.inputs import Partial
from glowcfg.engine.runtime.machine import Machine
from glowcfg.engine.runtime.network import Network, program_of
from glowcfg.engine.runtime.program import ModelProgram

__all__ = ["Machine", "ModelProgram", "Network", "Partial", "program_of"]
