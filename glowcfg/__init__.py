"""A configuration and flags framework with a neural-network compiler behind it."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING

# Lets a checkout find the compiled module of a regular install.
__path__ = extend_path(__path__, __name__)

from glowcfg.composition.live import Flag
from glowcfg.composition.process import (
    compose,
    current,
    define,
    exported_flags,
    get_flags,
    load_library,
    override,
    set_flags,
)
from glowcfg.composition.table import FlagInfo
from glowcfg.errors import (
    DeviceTimeoutError,
    Error,
    HostError,
    InputError,
    ModelError,
    QueueFullError,
    SettingsError,
)
from glowcfg.flags import REQUIRED, Config, Group, Int32, Int64, UInt32, UInt64, flag, rule
from glowcfg.flags.problems import SettingsWarning

__all__ = [
    "REQUIRED",
    "Application",
    "Config",
    "DeviceTimeoutError",
    "Error",
    "Flag",
    "FlagInfo",
    "GlowConfig",
    "Group",
    "Host",
    "HostError",
    "InputError",
    "Int32",
    "Int64",
    "ModelError",
    "Network",
    "Partial",
    "QueueFullError",
    "SettingsError",
    "SettingsWarning",
    "UInt32",
    "UInt64",
    "bisect",
    "calibrate",
    "check",
    "compare",
    "compile",
    "compose",
    "current",
    "define",
    "explain",
    "exported_flags",
    "flag",
    "from_hydra",
    "get_flags",
    "html_report",
    "load_library",
    "main",
    "override",
    "parse",
    "profile",
    "replay",
    "rule",
    "set_flags",
    "sweep",
    "tune",
]

#: Imported on first use, so that a program with only flags of its own pays for none of them.
_LAZY = {
    "Application": "glowcfg.cli.application",
    "main": "glowcfg.cli.application",
    "parse": "glowcfg.cli.application",
    "from_hydra": "glowcfg.composition.interop",
    "GlowConfig": "glowcfg.flags.glow",
    "Host": "glowcfg.api",
    "Network": "glowcfg.api",
    "Partial": "glowcfg.api",
    "compile": "glowcfg.api",
    "bisect": "glowcfg.workflows.bisecting",
    "calibrate": "glowcfg.workflows.calibration",
    "check": "glowcfg.workflows.checking",
    "compare": "glowcfg.workflows.comparing",
    "explain": "glowcfg.workflows.comparing",
    "html_report": "glowcfg.workflows.page",
    "profile": "glowcfg.workflows.profiling",
    "replay": "glowcfg.workflows.replaying",
    "sweep": "glowcfg.workflows.sweeping.model_sweep",
    "tune": "glowcfg.workflows.tuning.tuner",
}

if TYPE_CHECKING:
    from glowcfg.api import Host, Network, Partial, compile
    from glowcfg.cli.application import Application, main, parse
    from glowcfg.composition.interop import from_hydra
    from glowcfg.flags.glow import GlowConfig
    from glowcfg.workflows.bisecting import bisect
    from glowcfg.workflows.calibration import calibrate
    from glowcfg.workflows.checking import check
    from glowcfg.workflows.comparing import compare, explain
    from glowcfg.workflows.page import html_report
    from glowcfg.workflows.profiling import profile
    from glowcfg.workflows.replaying import replay
    from glowcfg.workflows.sweeping.model_sweep import sweep
    from glowcfg.workflows.tuning.tuner import tune
else:

    def __getattr__(name):
        if name == "backend":
            return import_module("glowcfg.backend")
        if name not in _LAZY:
            raise AttributeError(f"module 'glowcfg' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__():
        return [*globals(), *_LAZY]
