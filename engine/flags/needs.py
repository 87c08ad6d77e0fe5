"""The prerequisites that several of Glow's flags share. Each is told the kinds of the host's devices."""

from collections.abc import Collection
from typing import Any, TypeAlias

from glowcfg import Need

#: The name of each kind in `backends.BACKENDS`, which is too slow to import for the sake of the flags.
DEVICE_KINDS = ("CPU", "Interpreter", "NNPI", "Habana")

Backends: TypeAlias = Collection[str]
"""The kind of each device that the host has."""


def backends_of(config: Any, known: Backends | None) -> Backends:
    """Before there is a host, its devices are those that the flags ask for."""
    if known is not None:
        return known
    return [config.onnxifi.backend_name or "CPU"] * (config.generic.num_devices or 2)


def on(key: str, value: str = "true") -> Need:
    """Another flag must be true, or not empty. `value` is what to suggest for it."""
    return Need(f"needs {key}", (f"{key}={value}",), lambda config, _: config[key])


def off(key: str, value: str = "false") -> Need:
    """Another flag must be false, or empty."""
    return Need(f"is overruled by {key}", (f"{key}={value}",), lambda config, _: not config[key])


def device(*kinds: str) -> Need:
    if unknown := set(kinds) - set(DEVICE_KINDS):
        raise LookupError(f"there is no kind of device {unknown.pop()}.")
    named = " and ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))
    return Need(
        f"is for {named} devices",
        (f"onnxifi.backend_name={kinds[0]}",),
        lambda config, known: any(kind in backends_of(config, known) for kind in kinds),
    )


SEVERAL_DEVICES = Need(
    "needs more than one device",
    ("generic.num_devices=2",),
    lambda config, known: len(backends_of(config, known)) > 1,
)
DEVICE_FILE = on("runtime.device_file", "FILE")
OPTIMIZING = on("pipeline.optimize")
KERNELS = device(*(kind for kind in DEVICE_KINDS if kind != "Interpreter"))
