"""A configuration and flags framework with a neural-network compiler behind it."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING

# Lets a checkout find the compiled module of a regular install.
__path__ = extend_path(__path__, __name__)

from glowcfg import collector
from glowcfg.composition.config import Config
from glowcfg.errors import (
    DeviceTimeoutError,
    Error,
    HostError,
    InputError,
    ModelError,
    QueueFullError,
    SettingsError,
)
from glowcfg.live.flag import Flag
from glowcfg.output.table import FlagInfo
from glowcfg.problems import SettingsWarning
from glowcfg.schema.definition import REQUIRED, flag
from glowcfg.schema.group import Group, rule
from glowcfg.schema.needs import Need
from glowcfg.schema.scalars import Int32, Int64, UInt32, UInt64
from glowcfg.toplevel import (
    compose,
    current,
    define,
    exported_flags,
    from_hydra,
    get_flags,
    load_library,
    on_change,
    override,
    reload,
    set_flags,
)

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
    "Need",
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
    "export",
    "exported_flags",
    "flag",
    "from_hydra",
    "get_flags",
    "html_report",
    "hydra_main",
    "load_library",
    "main",
    "on_change",
    "override",
    "parse",
    "profile",
    "reload",
    "replay",
    "rule",
    "set_flags",
    "sweep",
    "tune",
]

#: Imported on first use, so that a program with only flags of its own pays for none of them.
_LAZY = {
    "Application": "glowcfg.cli.own.application",
    "hydra_main": "glowcfg.cli.app.hydra_decorator",
    "main": "glowcfg.cli.own.application",
    "parse": "glowcfg.cli.own.application",
    "GlowConfig": "glowcfg.engine.flags",
    "Host": "glowcfg.engine.api",
    "Network": "glowcfg.engine.api",
    "Partial": "glowcfg.engine.api",
    "compile": "glowcfg.engine.api",
    "bisect": "glowcfg.engine.tools.bisection",
    "calibrate": "glowcfg.engine.tools.calibration",
    "check": "glowcfg.engine.tools.checker",
    "compare": "glowcfg.engine.tools.comparison",
    "explain": "glowcfg.engine.tools.comparison",
    "export": "glowcfg.engine.tools.exporter",
    "html_report": "glowcfg.engine.tools.page",
    "profile": "glowcfg.engine.tools.step_profile",
    "replay": "glowcfg.engine.tools.experiments.replay",
    "sweep": "glowcfg.engine.tools.experiments.model_sweep",
    "tune": "glowcfg.engine.tools.tuning.tuner",
}

if TYPE_CHECKING:
    from glowcfg.cli.app.hydra_decorator import hydra_main
    from glowcfg.cli.own.application import Application, main, parse
    from glowcfg.engine.api import Host, Network, Partial, compile
    from glowcfg.engine.flags import GlowConfig
    from glowcfg.engine.tools.bisection import bisect
    from glowcfg.engine.tools.calibration import calibrate
    from glowcfg.engine.tools.checker import check
    from glowcfg.engine.tools.comparison import compare, explain
    from glowcfg.engine.tools.experiments.model_sweep import sweep
    from glowcfg.engine.tools.experiments.replay import replay
    from glowcfg.engine.tools.exporter import export
    from glowcfg.engine.tools.page import html_report
    from glowcfg.engine.tools.step_profile import profile
    from glowcfg.engine.tools.tuning.tuner import tune
else:

    def __getattr__(name):
        if name == "backend":
            return import_module("glowcfg.backend")
        if name not in _LAZY:
            raise AttributeError(f"module 'glowcfg' has no attribute {name!r}")
        return getattr(collector.imported(_LAZY[name]), name)

    def __dir__():
        return [*globals(), *_LAZY]
