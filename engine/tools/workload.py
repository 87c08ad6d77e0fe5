"""A model and its inputs, to be tried under any number of configurations."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeAlias

from glowcfg.engine.api import Source, open_network
from glowcfg.engine.diagnosis.baseline import Baseline
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.ir import RANDOM_KEY, Array
from glowcfg.engine.journal import Journal
from glowcfg.engine.model_source import open_model, pinned
from glowcfg.engine.onnx import Model, RoomCheck, ValuesNeeded
from glowcfg.engine.runtime import Network, program_of
from glowcfg.engine.runtime.requests.draws import with_key
from glowcfg.engine.runtime.requests.inputs import bind
from glowcfg.engine.runtime.requests.made_up_inputs import seeded_inputs
from glowcfg.engine.tools.batches import Batches
from glowcfg.engine.tools.calibration import require_calibration_data
from glowcfg.errors import InputError, ModelError
from glowcfg.files import current_guard, guarding, user_path

Tensors: TypeAlias = Mapping[str, Array]
#: One batch, several, or a `.npz` file or a folder of them.
Inputs: TypeAlias = Mapping[str, Any] | Iterable[Mapping[str, Any]] | str | os.PathLike[str]


class Workload:
    def __init__(
        self,
        source: Source,
        inputs: Inputs | None = None,
        dims: Mapping[str, int] | None = None,
        seed: int = 0,
    ) -> None:
        """Without `inputs`, one batch is made from `seed`, in the sizes that `dims` gives."""
        if inputs is not None and dims:
            raise InputError("the inputs already give every dimension its size. Leave out --dim, or `dims`.")
        self.source, self.dims, self.seed = source, dict(dims or {}), seed
        self._inputs, self._guard = inputs, current_guard()
        self._model: Model | None = None
        self._out = Path.cwd()  # where trials, too, find the files that devices read
        #: Each is told of every batch that `outputs` computes: its name, and the outputs.
        self.observers: list[Callable[[str, Tensors], None]] = []
        self._expected: dict[tuple[str, bytes], Tensors] = {}

    @property
    def is_seeded(self) -> bool:
        return self._inputs is None

    @cached_property
    def pinned(self) -> Source:
        """What both the model and its record are read from."""
        return pinned(self.source)

    @property
    def model(self) -> Model:
        return self._load()

    def _load(self, check_room: RoomCheck | None = None) -> Model:
        if self._model is None:
            with guarding(self._guard):
                self._model = open_model(self.pinned, check_room)
        return self._model

    @cached_property
    def batches(self) -> Batches:
        if self._inputs is None:
            return Batches({"inputs": cache(self._seeded)})
        if isinstance(self._inputs, str | os.PathLike):
            with guarding(self._guard):
                return Batches.stored(user_path(self._inputs), self.model.inputs)
        return Batches.given(self._inputs, self.model.inputs)

    @cached_property
    def own_precisions(self) -> set[str]:
        return Baseline(self.model, self.batches.first).own_precisions

    def network(self, config: GlowConfig, out: str | os.PathLike[str] = ".", strict: bool = False) -> Network:
        """Compiled for the first batch. It does not warn of flags that did nothing; its report has them."""
        self._out = user_path(out).absolute()
        with guarding(self._guard):
            network = open_network(self._load, config, Journal(self._out), "error" if strict else "report")
        if config.quantization.dump_profile:
            require_calibration_data(None if self.is_seeded else self.batches)
        return self._compiled(network)

    @contextmanager
    def trial(self, config: GlowConfig, *, compiled: bool = True) -> Iterator[Network]:
        """A network that the user did not ask for, and so leaves no file and no line in the log."""
        with _unlogged():
            network = open_network(self._load, config, Journal(self._out, keeps_files=False), "report")
            yield self._compiled(network) if compiled else network

    def outputs(self, network: Network) -> Iterator[tuple[str, Tensors, Tensors]]:
        """Runs each batch, and gives its name, inputs and outputs."""
        for name, given in self.batches.named():
            batch = self.with_draws(name, given, program_of(network).config)
            with self.batches.blaming(name):
                outputs = network.run(batch)
            for observe in self.observers:
                observe(name, outputs)
            yield name, batch, outputs

    def with_draws(self, name: str, batch: Tensors, config: GlowConfig) -> Tensors:
        """With the key to a model's random operators, so that every way of computing it draws alike."""
        if RANDOM_KEY not in self.model.inputs:
            return batch
        return with_key(batch, config.runtime.seed, list(self.batches.readers).index(name))

    def expected(self, name: str, batch: Tensors) -> Tensors:
        """The outputs of the model as it was written."""
        key = name, batch[RANDOM_KEY].tobytes() if RANDOM_KEY in batch else b""
        if key not in self._expected:
            try:
                with self.batches.blaming(name):
                    self._expected[key] = Baseline(self.model, batch).outputs()
            except MemoryError:
                raise ModelError("this machine has too little free memory for the float32 graph.") from None
        return self._expected[key]

    def _compiled(self, network: Network) -> Network:
        if self.is_seeded:
            with suppress(ValuesNeeded):
                program_of(network).compile_ahead(self.dims)
                if not program_of(network).script:
                    return network
        network.prepare(self.batches.first)
        return network

    def _seeded(self) -> Tensors:
        types = bind(self.model.inputs, self.dims)
        return seeded_inputs(
            types, lambda given: self.model.import_function(types, given).function, self.seed
        )


@contextmanager
def _unlogged() -> Iterator[None]:
    """Drops what the engine logs from this thread."""
    thread = threading.get_ident()

    def is_foreign(record: logging.LogRecord) -> bool:
        return record.thread != thread

    names = [name for name in logging.root.manager.loggerDict if name.partition(".")[0] == "glowcfg"]
    for name in names:
        logging.getLogger(name).addFilter(is_foreign)
    try:
        yield
    finally:
        for name in names:
            logging.getLogger(name).removeFilter(is_foreign)
