"""Emulated devices: a backend that computes for real, and a memory that limits what it will take."""

from dataclasses import dataclass

from glowcfg.engine import ir
from glowcfg.engine.backends import BACKENDS, Backend
from glowcfg.engine.journal import Journal
from glowcfg.errors import ModelError, SettingsError
from glowcfg.flags.glow import GlowConfig

DEFAULT_MEMORY = 2_000_000_000
_KIB = 1024


@dataclass(frozen=True)
class Device:
    backend: Backend
    memory: int  # in bytes
    memory_flag: str

    def require_room(self, what: str, needed: int) -> None:
        if needed > self.memory:
            raise ModelError(
                f"{what} needs {needed:,} bytes, but the {self.backend.target.name} device has "
                f"{self.memory:,}. {self.memory_flag}={-(-needed // _KIB)} (KiB) would make room for it."
            )

    def require_room_for_tensors(self, function: ir.Function) -> None:
        """Refuses the first tensor that is too large by itself, before anything tries to compute it."""
        for node in function:
            if node.type.nbytes > self.memory:
                holders = [*function.users(node)] if isinstance(node, ir.Constant) else []
                self.require_room(
                    f"a tensor of {(holders or [node])[0].label}, {node.type},", node.type.nbytes
                )


def open_device(config: GlowConfig, journal: Journal) -> Device:
    name = config.onnxifi.backend_name or "CPU"
    if name not in BACKENDS:
        raise SettingsError(f"onnxifi.backend_name={name} has no effect yet in this version.")
    backend = BACKENDS[name](config, journal)
    flag = backend.kind.memory_flag
    kib = int(str(config[flag]))
    journal.acted("onnxifi.backend_name", f"opened a {name} device")
    journal.acted(flag, f"gave the device {kib * _KIB or DEFAULT_MEMORY:,} bytes")
    return Device(backend, kib * _KIB or DEFAULT_MEMORY, flag)


def resident_bytes(function: ir.Function) -> int:
    """What a function keeps on a device: its constants, inputs and outputs, in their logical sizes."""
    return sum(node.type.nbytes for node in function.of_kind(ir.Storage, ir.Save))
