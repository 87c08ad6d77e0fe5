"""Moving tensors between the host and the devices, and counting the copies."""

from collections.abc import Callable, Mapping
from typing import Generic, Literal, TypeVar

from glowcfg.engine.backends import DeviceBackend
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.journal import Journal
from glowcfg.engine.runtime.hosting.devices import Device
from glowcfg.engine.runtime.hosting.traces import RequestTrace, now

_ENABLE_DRT = flag_key("runtime.enable_drt")
_ENABLE_P2P = flag_key("runtime.enable_p2p")

_TensorT = TypeVar("_TensorT")
_WAYS = ("host_to_device", "device_to_host", "peer_to_peer")


class Routes:
    """How a tensor gets from one partition to the next."""

    def __init__(
        self, backends: Mapping[Device, DeviceBackend], config: GlowConfig, journal: Journal
    ) -> None:
        flags, self._journal = config.runtime, journal
        self.resident = {each for each in backends if flags.enable_drt and backends[each].allows("drt")}
        self._peers = {each for each in backends if flags.enable_p2p and backends[each].allows("p2p")}

    def between(self, source: Device, target: Device) -> Literal["stay", "peer", "host"]:
        if source is target and source in self.resident:
            self._journal.acted(_ENABLE_DRT, "left tensors on their device between partitions")
            return "stay"
        if source is not target and source in self._peers and target in self._peers:
            self._journal.acted(_ENABLE_P2P, "copied tensors straight from device to device")
            return "peer"
        return "host"


class Transfers(Generic[_TensorT]):
    """The copies of one request. `copy` takes a tensor and the rows to send, and also gives the bytes."""

    def __init__(
        self,
        routes: Routes,
        copy: Callable[[_TensorT, int | None], tuple[_TensorT, int]],
        trace: RequestTrace | None = None,
    ) -> None:
        self._routes, self._copy_rows, self._trace = routes, copy, trace
        self.counts = {way: {"count": 0, "bytes": 0} for way in _WAYS}
        self.on_devices: dict[str, tuple[_TensorT, Device]] = {}
        self._on_host: dict[str, _TensorT] = {}

    def send(self, name: str, tensor: _TensorT, device: Device, rows: int | None = None) -> _TensorT:
        """One of the model's inputs."""
        return tensor if device.kind.shares_memory else self._copy("host_to_device", name, tensor, rows)

    def receive(self, name: str, tensor: _TensorT, device: Device) -> _TensorT:
        """One of the model's outputs."""
        return tensor if device.kind.shares_memory else self._copy("device_to_host", name, tensor)

    def leave(self, name: str, tensor: _TensorT, device: Device) -> None:
        """A partition's result waits on its device until another partition fetches it."""
        self.on_devices[name] = tensor, device

    def fetch(self, name: str, device: Device) -> _TensorT:
        tensor, source = self.on_devices[name]
        route = self._routes.between(source, device)
        if route == "stay":
            return tensor
        if route == "peer":
            return self._copy("peer_to_peer", name, tensor)
        if name not in self._on_host:
            self._on_host[name] = self._copy("device_to_host", name, tensor)
        return self._copy("host_to_device", name, self._on_host[name])

    def _copy(self, way: str, name: str, tensor: _TensorT, rows: int | None = None) -> _TensorT:
        start = now()
        copy, nbytes = self._copy_rows(tensor, rows)
        self.counts[way]["count"] += 1
        self.counts[way]["bytes"] += nbytes
        if self._trace:
            self._trace.on_host(way, "Copy", start, tensor=name, bytes=nbytes)
        return copy
