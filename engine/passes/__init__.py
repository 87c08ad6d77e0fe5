"""The optimizer: the rewrite driver, Glow's passes and pipelines, and lowering."""

from glowcfg.engine.passes import lowering, rules  # noqa: F401  (these register the passes)
from glowcfg.engine.passes.manager import PassRun
from glowcfg.engine.passes.settings import Settings, check_settings
from glowcfg.engine.passes.stages import optimize, specialize
from glowcfg.engine.passes.target import Target

__all__ = ["PassRun", "Settings", "Target", "check_settings", "optimize", "specialize"]
