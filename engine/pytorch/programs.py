"""A network for a `torch.export.ExportedProgram`."""

import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from typing import Any

import torch
from onnx import ModelProto

from glowcfg.engine.ir import Array
from glowcfg.engine.pytorch.exporter import exported
from glowcfg.engine.pytorch.tensors import fingerprints
from glowcfg.engine.runtime import Network
from glowcfg.errors import ModelError


class ProgramNetwork(Network):
    """Stands for the network of the program's present weights, which is compiled anew if they change.

    It has no state of a network's own: `__getattr__` gives that of the present one.
    """

    def __init__(self, program: object, compile: Callable[[ModelProto], Network]) -> None:
        if not isinstance(program, torch.export.ExportedProgram):
            raise ModelError(
                f"a model from torch must be an ExportedProgram, not {type(program).__name__}. Make one with "
                'torch.export.export, or use torch.compile(module, backend="glowcfg").'
            )
        self._source, self._compile, self._lock = program, compile, threading.Lock()
        self._fingerprints: list[Hashable] | None = None
        self._current()

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_network"), name)

    def run(self, inputs: Mapping[str, Any], *, priority: float = 0) -> dict[str, Array]:
        return self._current().run(inputs, priority=priority)

    def submit(self, inputs: Mapping[str, Any], *, priority: float = 0) -> Future[dict[str, Array]]:
        return self._current().submit(inputs, priority=priority)

    def prepare(self, inputs: Mapping[str, Any]) -> None:
        self._current().prepare(inputs)

    def _current(self) -> Network:
        held = *self._source.state_dict.values(), *self._source.constants.values()
        present = fingerprints(each for each in held if isinstance(each, torch.Tensor))
        with self._lock:
            if present != self._fingerprints:
                model, written = exported(self._source)
                if written:
                    raise ModelError(
                        f"the program writes to '{written[0]}', which a network cannot do. Export the module "
                        'after .eval(), or use torch.compile(module, backend="glowcfg").'
                    )
                self._network, self._fingerprints = self._compile(model), present
            return self._network
