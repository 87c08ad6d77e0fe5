"""Defining flags, and the immutable configurations that hold their values."""

from glowcfg.flags.config import Config, Group, rule
from glowcfg.flags.definition import REQUIRED, flag
from glowcfg.flags.types import Int32, Int64, UInt32, UInt64

__all__ = ["REQUIRED", "Config", "Group", "Int32", "Int64", "UInt32", "UInt64", "flag", "rule"]
