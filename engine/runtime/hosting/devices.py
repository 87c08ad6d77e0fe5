"""Emulated devices: each has its own processor, queue and memory."""

import threading
from collections.abc import Sequence
from typing import Any

from glowcfg.engine.backends import BACKENDS, DeviceBackend
from glowcfg.engine.backends.processor import Processor
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.flags.runtime import parse_device_list
from glowcfg.engine.forks import ForkSafe
from glowcfg.engine.journal import Journal
from glowcfg.engine.memory import usable_memory
from glowcfg.engine.runtime.hosting.admission import HostRequest
from glowcfg.engine.runtime.hosting.device_file import Description, read_device_file
from glowcfg.engine.runtime.hosting.workers import Workers
from glowcfg.errors import DeviceTimeoutError, HostError, SettingsError
from glowcfg.files import user_path
from glowcfg.host import usable_cores
from glowcfg.phrases import counted

_NUM_DEVICES = flag_key("generic.num_devices")
_SCAN_DEVICES = flag_key("generic.scan_devices")
_BACKEND_NAME = flag_key("onnxifi.backend_name")
_AVAILABLE_DEVICES = flag_key("runtime.available_devices")
_DEVICE_FILE = flag_key("runtime.device_file")
_DEVICE_INIT_TIMEOUT_MS = flag_key("runtime.device_init_timeout_ms")

MAX_DEVICES = 1024
_KIB = 1024


class Device(ForkSafe):
    def __init__(
        self, id: int, description: Description, threads: int, config: GlowConfig, journal: Journal
    ) -> None:
        self.id, self.description = id, description
        self.kind = BACKENDS[description.backend].kind
        precision = config.cpu.matmul_precision if self.kind.takes_bf16 else "fp32"
        self.processor = Processor(config.cpu.isa, threads, precision)
        self.queue = Workers(f"device {id}", 1)
        self.memory = self._capacity(config, journal)
        self.holdings: dict[str, int] = {}  # bytes, by the name of the network
        self.runs = 0
        super().__init__()

    def _renew(self) -> None:
        self.turn = threading.Lock()  # held by the thread that runs a partition here
        self.claims: set[tuple[HostRequest, int]] = set()  # one for each partition that runs or waits here

    def makes_wait(self, request: HostRequest) -> bool:
        """Whether the request's partitions must take the `turn`."""
        return request.is_submitted or not self.kind.overlaps_runs or bool(self.description.run_seconds)

    def load(self) -> int:
        """How many partitions are ahead of a new one. One may outlast its request."""
        self.claims = {claim for claim in self.claims if not claim[0].is_over}
        return len(self.claims) or int(self.turn.locked())

    def backend_for(self, config: GlowConfig, journal: Journal) -> DeviceBackend:
        return BACKENDS[self.kind.name](config, journal, self.processor, self.description.parameters)

    @property
    def used(self) -> int:
        return sum(list(self.holdings.values()))

    def facts(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.description.name,
            "backend": self.kind.name,
            "memory": self.memory,
            "used": self.used,
            "runs": self.runs,
        }

    def _capacity(self, config: GlowConfig, journal: Journal) -> int:
        """From the flag if it was changed, or else from the device file, a backend option or the default."""
        key = self.kind.memory_flag
        flagged = int(str(config[key])) * _KIB
        is_given = bool(flagged) or self.kind.takes_zero_memory
        if is_given and key in config.changed():
            journal.acted(key, f"gave each {self.kind.name} device {flagged:,} bytes")
            return flagged
        if self.description.memory is not None:
            return self.description.memory
        if not is_given and (optional := self.backend_for(config, journal).memory_override()):
            journal.acted(key, f"left the memory to a backend option, which gave {optional:,} bytes")
            return optional
        return flagged or self.kind.default_memory or usable_memory()

    def __str__(self) -> str:
        return f"device {self.id} ({self.kind.name} '{self.description.name}')"


def describe_devices(config: GlowConfig, journal: Journal) -> list[Description]:
    """Every slot of the host, absent devices included. A device's id is its position."""
    if file := config.runtime.device_file:
        listed = read_device_file(user_path(file))
        journal.acted(_DEVICE_FILE, f"described {counted(len(listed), 'device')}")
        count, source = len(listed), file
    else:
        name, source = config.onnxifi.backend_name or "CPU", _NUM_DEVICES
        count = config.generic.num_devices or (usable_cores() if BACKENDS[name].kind.shares_memory else 1)
        listed = [Description(f"device_{number}", name) for number in range(min(count, MAX_DEVICES))]
        for key in (_BACKEND_NAME, _NUM_DEVICES):
            journal.acted(key, f"opened {counted(count, f'{name} device')}")
    if count > MAX_DEVICES:
        raise SettingsError(f"{source} asks for {count:,} devices, and the limit is {MAX_DEVICES:,}.")
    return listed


def open_devices(slots: Sequence[Description], config: GlowConfig, journal: Journal) -> list[Device]:
    present = {id: each for id, each in enumerate(slots) if each.present}
    if not present:
        raise HostError(f"{config.runtime.device_file} marks every device as absent.")
    if absent := [f"{id} ('{each.name}')" for id, each in enumerate(slots) if not each.present]:
        if not config.generic.scan_devices:
            raise HostError(
                f"device {absent[0]} is absent. Set generic.scan_devices=true to go on without it."
            )
        journal.acted(_SCAN_DEVICES, f"skipped {counted(len(absent), 'absent device')}: {', '.join(absent)}")
    threads = config.cpu.threads or _share_of_cores(len(present), config)
    devices = [Device(id, each, threads, config, journal) for id, each in present.items()]
    for device in devices:
        _start(device, config.runtime.device_init_timeout_ms, journal)
    return devices


def _share_of_cores(devices: int, config: GlowConfig) -> int:
    """Copies of a network all run at once. Partitions mostly take turns, so they may overbook the cores."""
    cores = usable_cores()
    return min(cores, max(1, cores * (1 if config.generic.saturate_host else 2) // devices))


def _start(device: Device, timeout_ms: int, journal: Journal) -> None:
    if not (delay := device.description.start_seconds):
        return
    ready, given_up = threading.Event(), threading.Event()

    def boot() -> None:
        if not given_up.wait(delay):
            ready.set()

    device.queue.post(boot)
    try:
        if not ready.wait(timeout_ms / 1000):
            raise DeviceTimeoutError(
                f"{device} did not start within {timeout_ms:,} ms. Raise runtime.device_init_timeout_ms."
            )
    finally:
        given_up.set()
    journal.acted(_DEVICE_INIT_TIMEOUT_MS, f"waited {delay * 1000:,.0f} ms for {device} to start")


def available(devices: Sequence[Device], config: GlowConfig, journal: Journal) -> list[Device]:
    """Those that networks may use."""
    key, positions = _AVAILABLE_DEVICES, parse_device_list(config.runtime.available_devices)
    if positions and max(positions) >= len(devices):
        raise SettingsError(
            f"{key} names position {max(positions)}, but the host has {counted(len(devices), 'device')}, "
            "counted from 0. generic.num_devices or runtime.device_file opens more."
        )
    chosen = [devices[position] for position in positions] or list(devices)
    if chosen != devices:
        ids = ", ".join(str(each.id) for each in chosen)
        journal.acted(key, f"kept networks to {counted(len(chosen), 'device')}: {ids}")
    return chosen
