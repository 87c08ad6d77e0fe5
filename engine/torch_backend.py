"""The backend behind `torch.compile(module, backend="glowcfg")`. torch finds it through an entry point."""

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from glowcfg.engine.api import open_network, or_current
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.ir import RANDOM_KEY
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx.model import StandardModel
from glowcfg.engine.onnx.random_keys import random_key
from glowcfg.engine.onnx.storage.weights import Weight
from glowcfg.engine.pytorch.captured_graph import Captured, Translation, input_name
from glowcfg.engine.pytorch.tensors import as_array, as_tensor, fingerprints
from glowcfg.engine.runtime import Network
from glowcfg.errors import InputError, SettingsError

_RUN_NUMBERS = 2**62


def backend(
    graph: torch.fx.GraphModule, example_inputs: Sequence[Any], **choices: object
) -> Callable[..., list[Any]]:
    """Nothing is compiled until the first call, so that an error is raised as it is, and not as torch's."""
    if choices:
        raise SettingsError(
            f"the glowcfg backend takes no {' or '.join(choices)} from torch.compile. It follows the "
            "process's configuration: use glowcfg.set_flags or glowcfg.override."
        )
    return _CompiledGraph(Captured(graph)).run


@dataclass(frozen=True)
class _Loaded:
    """A network, and what it was compiled from."""

    network: Network
    config: GlowConfig
    fingerprints: list[Hashable]
    watch: object  # forgets all this when the weights go


class _SharedTranslation:
    """One translation. All the modules of a class share it, and each has a network for its own weights."""

    def __init__(self, captured: Captured, translation: Translation) -> None:
        self._captured, (self._model, self._written) = captured, translation
        self._loaded: dict[Hashable, _Loaded] = {}
        self._lock = threading.Lock()
        specs = {at: self._model.inputs[input_name(at)] for at in captured.varying}
        self._fixed = [
            (at, axis, size)
            for at, spec in specs.items()
            for axis, size in enumerate(spec.dims or ())
            if isinstance(size, int)
        ]

    def serves(self, arguments: Sequence[Any]) -> bool:
        """The exporter may have fixed a size that torch.compile lets vary."""
        return all(arguments[at].shape[axis] == size for at, axis, size in self._fixed)

    def run(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        for at in self._written:
            _require_apart(
                arguments[at], [arguments[other] for other in self._captured.tensors if other != at]
            )
        config = or_current(None)
        constants = self._constants(config)
        network = self._network({at: arguments[at] for at in constants}, config)
        inputs = {
            input_name(at): as_array(arguments[at]) for at in self._captured.tensors if at not in constants
        }
        if RANDOM_KEY in self._model.inputs:
            # torch numbers the run. So torch.manual_seed works, and two graphs never draw alike.
            inputs[RANDOM_KEY] = random_key(config.runtime.seed, int(torch.randint(_RUN_NUMBERS, ())))
        examples = *self._captured.computed_examples, *(arguments[at] for at in self._written)
        results = [as_tensor(*pair) for pair in zip(network.run(inputs).values(), examples, strict=True)]
        for at in reversed(self._written):
            arguments[at].copy_(results.pop())
        return results

    def _constants(self, config: GlowConfig) -> set[int]:
        """A table is read where it lies, which spares looking through it, unless a flag may narrow it."""
        may_narrow = any(key.startswith(("fp16.", "quantization.")) for key in config.changed())
        return set(self._captured.weights).difference(
            self._written, () if may_narrow else self._captured.tables
        )

    def _network(self, weights: dict[int, torch.Tensor], config: GlowConfig) -> Network:
        owner, present = tuple(map(id, weights.values())), fingerprints(weights.values())
        with self._lock:
            loaded = self._loaded.get(owner)
            if not loaded or loaded.fingerprints != present or loaded.config != config:
                self._loaded.pop(owner, None)
                del loaded  # its memory is freed before the next is taken
                model, everything = _with_weights(self._model, weights), self._loaded
                network = open_network(lambda _: model, config, Journal(Path.cwd()), "warning")
                watch = [
                    weakref.ref(each.untyped_storage(), lambda _: everything.pop(owner, None))
                    for each in weights.values()
                ]
                self._loaded[owner] = loaded = _Loaded(network, config, present, watch)
            return loaded.network


def _require_apart(written: torch.Tensor, others: Sequence[torch.Tensor]) -> None:
    if any(np.shares_memory(as_array(written), as_array(each)) for each in others):
        raise InputError(
            "the module changes a tensor in place, and reads another that shares its memory. "
            "Give it a .clone() of one of them."
        )


def _with_weights(model: StandardModel, tensors: dict[int, torch.Tensor]) -> StandardModel:
    """The model with copies of these tensors in the place of those inputs."""
    weights = {input_name(at): Weight.of(np.array(as_array(each), order="C")) for at, each in tensors.items()}
    inputs = {name: spec for name, spec in model.inputs.items() if name not in weights}
    graph = replace(model.graph, inputs=tuple(inputs), weights=model.graph.weights | weights)
    return replace(model, inputs=inputs, graph=graph)


class _CompiledGraph:
    def __init__(self, captured: Captured) -> None:
        self._captured = captured
        self._variants: list[tuple[dict[int, Any], _SharedTranslation | None]] = []
        self._lock = threading.Lock()

    def run(self, *arguments: Any) -> list[Any]:
        captured = self._captured
        if torch.is_grad_enabled() and any(arguments[at].requires_grad for at in captured.tensors):
            raise InputError(
                "this call needs gradients, and the glowcfg backend only does inference. "
                "Make the call under torch.no_grad() or torch.inference_mode()."
            )
        variant = self._variant(arguments)
        return captured.results(variant.run(arguments) if variant else [], arguments)

    def _variant(self, arguments: Sequence[Any]) -> _SharedTranslation | None:
        numbers = self._captured.numbers_in(arguments)
        with self._lock:
            for known, variant in self._variants:
                if known == numbers and (not variant or variant.serves(arguments)):
                    return variant
            translation = self._captured.translate(arguments)
            variant = translation and _SharedTranslation(self._captured, translation)
            self._variants.append((numbers, variant))
            del self._variants[: -or_current(None).runtime.max_plans]
            return variant
