"""What the networks of one host share: the devices, the queue and the executor's threads."""

import threading
from typing import Any

from glowcfg.engine.flags import GlowConfig, flag_key, marked
from glowcfg.engine.flags.marks import Mark
from glowcfg.engine.forks import ForkSafe
from glowcfg.engine.journal import Journal
from glowcfg.engine.runtime.hosting.admission import Admission
from glowcfg.engine.runtime.hosting.devices import available, describe_devices, open_devices
from glowcfg.engine.runtime.hosting.workers import Workers
from glowcfg.errors import SettingsError

_EXECUTOR_THREADS = flag_key("generic.executor_threads")

_DEFAULT_THREADS = GlowConfig().generic.executor_threads
#: The flags that shape the host, and so cannot differ between its networks.
HOST_FLAGS = marked(Mark.SHAPES_HOST)


class Machine(ForkSafe):
    def __init__(self, config: GlowConfig) -> None:
        self.config, self._journal = config, Journal()
        self.slots = describe_devices(config, self._journal)
        self.devices = open_devices(self.slots, config, self._journal)
        available(self.devices, config, Journal())
        self.admission = Admission(config, self._journal)
        self.executor = Workers("executor", config.generic.executor_threads)
        super().__init__()

    def _renew(self) -> None:
        self.provisioning = threading.RLock()  # held from reading the devices' free memory to taking it
        self.choosing = threading.Lock()  # guards the devices' claims

    @property
    def effects(self) -> dict[str, str]:
        threads = self.config.generic.executor_threads
        if self.executor.most_unfinished > min(threads, _DEFAULT_THREADS):
            self._journal.acted(_EXECUTOR_THREADS, f"served submitted requests {threads} at a time")
        return dict(self._journal.effects)

    def require_same_host(self, config: GlowConfig) -> None:
        if differing := [key for key in HOST_FLAGS if config[key] != self.config[key]]:
            raise SettingsError(
                f"a network cannot change {', '.join(differing)}, which the host has settled. "
                "Make its configuration with host.config.replace({...})."
            )

    def statistics(self) -> dict[str, Any]:
        return self.admission.statistics() | {"devices": [device.facts() for device in self.devices]}

    def inventory(self) -> list[dict[str, Any]]:
        """Every slot of the host. A device is ready, absent, or kept from networks by a flag."""
        opened = {each.id: each for each in self.devices}
        states = dict.fromkeys(opened, "unavailable")
        states |= {each.id: "ready" for each in available(self.devices, self.config, Journal())}
        slots = []
        for id, slot in enumerate(self.slots):
            device = opened.get(id)
            slots.append(
                {
                    "id": id,
                    "name": slot.name,
                    "backend": slot.backend,
                    "state": states.get(id, "absent"),
                    "memory": device.memory if device else 0,
                    "threads": device.processor.threads if device else 0,
                    "parameters": dict(slot.parameters),
                }
            )
        return slots

    def stop(self, *, wait: bool) -> None:
        for workers in (self.executor, *(device.queue for device in self.devices)):
            workers.stop(wait=wait)
