"""`glowcfg.compile` and `glowcfg.Host`. The package imports them late, since they bring in the engine."""

import os
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.forks import ForkSafe
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import Journal, file_stem
from glowcfg.engine.model_source import open_model
from glowcfg.engine.runtime import Machine, ModelProgram, Network, Partial, program_of
from glowcfg.engine.runtime.compiling.model_loader import Loader
from glowcfg.engine.runtime.program import OnInert
from glowcfg.errors import HostError, SettingsError, did_you_mean
from glowcfg.files import user_path
from glowcfg.live.process import current

if TYPE_CHECKING:
    from onnx import ModelProto
    from torch.export import ExportedProgram

__all__ = ["Host", "Network", "Partial", "compile"]

Source: TypeAlias = "str | os.PathLike[str] | ModelProto"


def compile(
    model: "Source | ExportedProgram",
    config: GlowConfig | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    out: str | os.PathLike[str] = ".",
    strict: bool = False,
) -> Network:
    """Loads a model and compiles it for a host of its own, by default under the process-wide configuration.

    `model` is an ONNX file, a saved DAG, `hf://OWNER/REPO[@REVISION]/PATH`, `example:NAME`, an
    `onnx.ModelProto` or a `torch.export.ExportedProgram`.
    Symbolic dimensions take their sizes from `dims`, or else from each run's inputs.
    Files that flags ask for go under `out`. A flag that was set and does nothing gets a `SettingsWarning`
    when the first plan is compiled or, if `strict`, an error.
    """
    if any(each.__module__.startswith("torch.") for each in type(model).__mro__):
        from glowcfg.engine.pytorch.programs import ProgramNetwork  # late, as torch is optional

        options: dict[str, Any] = {"dims": dims, "out": user_path(out).absolute(), "strict": strict}
        return ProgramNetwork(model, partial(compile, config=or_current(config), **options))
    journal = Journal(user_path(out).absolute())
    network = open_network(partial(open_model, model), config, journal, "error" if strict else "warning")
    program_of(network).compile_ahead(dims)
    return network


def open_network(load: Loader, config: GlowConfig | None, journal: Journal, on_inert: OnInert) -> Network:
    """A network on a host of its own, with nothing compiled yet."""
    config = or_current(config)
    return Network(ModelProgram(Machine(config), load, config, journal, on_inert))


class Host(ForkSafe):
    """Emulated devices, and a queue of requests, that several networks share. Any thread may use it."""

    def __init__(self, config: GlowConfig | None = None, *, out: str | os.PathLike[str] = ".") -> None:
        """Each network's files go into a folder of its name under `out`."""
        self._machine = Machine(or_current(config))
        self._out = user_path(out).absolute()
        self._networks: dict[str, Network] = {}
        self._is_closed = False
        super().__init__()

    def _renew(self) -> None:
        self._names = set(self._networks)  # with those that are being added or removed
        self._lock = threading.Lock()

    @property
    def config(self) -> GlowConfig:
        return self._machine.config

    @property
    def networks(self) -> Mapping[str, Network]:
        return MappingProxyType(dict(self._networks))

    def add(
        self,
        name: str,
        model: Source,
        config: GlowConfig | None = None,
        *,
        dims: Mapping[str, int] | None = None,
        static: Iterable[str] = (),
        weights: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
        strict: bool = False,
    ) -> Network:
        """Compiles a model, as `compile` does, into the memory that the devices have left.

        `config` may differ from the host's in flags that do not shape the host. The inputs in `static` count
        as weights, and are pulled from `weights`, one at a time, once the devices hold the rest.
        """
        config = self.config if config is None else or_current(config)
        self._machine.require_same_host(config)
        self._reserve(name)
        load, journal, program = partial(open_model, model), Journal(self._out / file_stem(name)), None
        try:
            on_inert: OnInert = "error" if strict else "warning"
            program = ModelProgram(self._machine, load, config, journal, on_inert, name, static)
            network = Network(program)
            program.compile_ahead(dims, weights)
            with self._lock:
                self._require_open()
                self._networks[name] = network
        except BaseException:
            if program:
                program.refuse_requests()
                program.release()
            self._names.discard(name)
            raise
        return network

    def run(self, name: str, inputs: Mapping[str, Any], *, priority: float = 0) -> dict[str, Array]:
        """Waits for the outputs. Among requests that wait, the lowest `priority` goes first."""
        return self._find(name).run(inputs, priority=priority)

    def submit(
        self, name: str, inputs: Mapping[str, Any], *, priority: float = 0
    ) -> Future[dict[str, Array]]:
        """Returns once the request is accepted. Raises `QueueFullError` if it is not."""
        return self._find(name).submit(inputs, priority=priority)

    def remove(self, name: str) -> None:
        """Frees a network's memory. That is refused while it has requests. An unknown name is ignored."""
        with self._lock:
            if name in self._names and name not in self._networks:
                raise HostError(f"the network '{name}' is being added or removed. Wait for that to end.")
            if network := self._networks.get(name):
                program_of(network).refuse_requests()
                del self._networks[name]
        if network:
            try:
                program_of(network).release()
            finally:
                self._names.discard(name)

    def statistics(self) -> dict[str, Any]:
        """Counts of requests, in all and by network, and each device's memory and runs."""
        return self._machine.statistics()

    def close(self) -> None:
        """Refuses new requests, finishes those that were accepted, and frees the networks and threads."""
        with self._lock:
            self._is_closed = True
        self._machine.admission.close(wait=True)
        for name in list(self._networks):
            with suppress(HostError):  # another thread is removing it
                self.remove(name)
        self._machine.stop(wait=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, KeyboardInterrupt):  # nobody wants to wait for the queue now
            self._is_closed = True
            self._machine.admission.close(wait=False)
        else:
            self.close()

    def _reserve(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise HostError(f"a network's name must be text that is not empty, but is {name!r}.")
        with self._lock:
            self._require_open()
            if name in self._names:
                raise HostError(
                    f"the host already has a network '{name}'. Remove it first, or choose another name."
                )
            self._names.add(name)

    def _require_open(self) -> None:
        if self._is_closed:
            raise HostError("the host was closed.")

    def _find(self, name: str) -> Network:
        if network := self._networks.get(name):
            return network
        self._require_open()
        known = list(self._networks)
        advice = did_you_mean(str(name), known) or f" It has: {', '.join(known) or 'none'}."
        raise HostError(f"the host has no network '{name}'.{advice}")


def or_current(config: GlowConfig | None) -> GlowConfig:
    config = current(GlowConfig) if config is None else config
    if not isinstance(config, GlowConfig):
        raise SettingsError(
            f"expected a configuration with Glow's flags, but got {type(config).__name__}. "
            "Make one with glowcfg.compose([...])."
        )
    return config
