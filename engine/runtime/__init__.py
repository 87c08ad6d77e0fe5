"""Runs models: a host of emulated devices, its queue, and a plan for each shape that a network meets."""

from glowcfg.engine.runtime.hosting.machine import Machine
from glowcfg.engine.runtime.network import Network, program_of
from glowcfg.engine.runtime.program import ModelProgram
from glowcfg.engine.runtime.requests.inputs import Partial

__all__ = ["Machine", "ModelProgram", "Network", "Partial", "program_of"]
