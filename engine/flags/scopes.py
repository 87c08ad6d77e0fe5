"""When a flag can act. Each group states this in `_scopes`, from which warnings take their reasons."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from glowcfg.engine.flags import GlowConfig

Backends: TypeAlias = Collection[str]
"""The kind of each device that the host has."""


class Need(NamedTuple):
    """Something without which a flag cannot act, whatever the model."""

    reason: str  # follows "it", and says what is missing
    settings: tuple[str, ...]  # those that would meet it
    is_met: Callable[["GlowConfig", Backends], object]


class Scope:
    """It reads: the flag acts on `acts_on`, and nothing in `where` matched."""

    def __init__(self, acts_on: str, *needs: Need, where: str = "this model", at_run: bool = False) -> None:
        """A flag that is `at_run` does nothing until the network runs."""
        self.acts_on, self.needs, self.at_run = acts_on, needs, at_run
        self.where = "these runs" if at_run else where


Scopes: TypeAlias = Mapping[str, Scope]


def on(key: str, value: str = "true") -> Need:
    """Another flag must be true, or not empty. `value` is what to suggest for it."""
    return Need(f"needs {key}", (f"{key}={value}",), lambda config, _: config[key])


def off(key: str, value: str = "false") -> Need:
    """Another flag must be false, or empty."""
    return Need(f"is overruled by {key}", (f"{key}={value}",), lambda config, _: not config[key])


def device(*kinds: str) -> Need:
    named = " and ".join(filter(None, [", ".join(kinds[:-1]), kinds[-1]]))
    return Need(
        f"is for {named} devices",
        (f"onnxifi.backend_name={kinds[0]}",),
        lambda _, backends: any(kind in backends for kind in kinds),
    )


SEVERAL_DEVICES = Need(
    "needs more than one device", ("generic.num_devices=2",), lambda _, backends: len(backends) > 1
)
DEVICE_FILE = on("runtime.device_file", "FILE")
OPTIMIZING = on("pipeline.optimize")
KERNELS = device("CPU", "NNPI", "Habana")
