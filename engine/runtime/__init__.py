"""Runs models: checks their inputs, compiles a plan for each shape, and keeps it on an emulated device."""

from glowcfg.engine.runtime.network import Network

__all__ = ["Network"]
