"""A model under one configuration, with a plan for each shape that it has met."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, TensorSpec
from glowcfg.engine.journal import Journal
from glowcfg.engine.onnx import Model, ValuesNeeded
from glowcfg.engine.passes import check_settings
from glowcfg.engine.runtime import inputs as gate
from glowcfg.engine.runtime.compilation import Compiled, compile_function
from glowcfg.engine.runtime.devices import open_device
from glowcfg.engine.runtime.report import report_on
from glowcfg.engine.runtime.seeding import seeded_inputs
from glowcfg.errors import ModelError
from glowcfg.flags.glow import GlowConfig
from glowcfg.flags.glow.pending import refuse_pending

MAX_PLANS = 64


class Network:
    """A compiled model. `glowcfg.compile` makes one. It is safe to use from many threads."""

    def __init__(self, load: Callable[[], Model], config: GlowConfig, folder: Path) -> None:
        refuse_pending(config)
        self._config = config
        self._journal = Journal(folder)
        self._device = open_device(config, self._journal)
        check_settings(config, self._device.backend.target)
        self._model = load()  # last, so that a wrong setting is refused before a long download
        self._specs = self._model.inputs
        self._compiling = threading.Lock()
        self._plans: OrderedDict[Hashable, Compiled] = OrderedDict()
        self._deciding: tuple[str, ...] = ()  # the inputs whose values, too, choose the plan
        self._latest: Compiled | None = None

    @property
    def inputs(self) -> Mapping[str, TensorSpec]:
        """The model's inputs as it declares them, each with a `dtype` and `dims`."""
        return MappingProxyType(self._model.inputs)

    @property
    def outputs(self) -> Mapping[str, TensorSpec]:
        """The model's outputs as it declares them."""
        return MappingProxyType(self._model.outputs)

    @property
    def report(self) -> dict[str, Any]:
        """The plan that was used last, and what the flags did. It has no nodes until shapes are bound."""
        with self._compiling:
            return report_on(self._latest, self._device, self._config, self._journal)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """The outputs by name, as new arrays. A shape that is new is compiled first."""
        arrays = gate.admit(self._specs, inputs)
        try:
            return self._plan_for(arrays).run(arrays)
        except MemoryError:
            raise ModelError("this machine has too little free memory to run the model.") from None

    def prepare(self, inputs: Mapping[str, Any]) -> None:
        """Compiles what `run` would need for these inputs, without running it."""
        self._plan_for(gate.admit(self._specs, inputs))

    def seeded_inputs(self, dims: Mapping[str, int] | None = None, seed: int = 0) -> dict[str, Array]:
        """Valid made-up inputs, given a size for each symbolic dimension."""
        with self._compiling:
            function = self._model.import_function(gate.bind(self._specs, dims or {}), {}).function
        self._device.require_room_for_tensors(function)
        return seeded_inputs(function, seed)

    def _compile_ahead(self, dims: Mapping[str, int] | None) -> None:
        """Compiles for the given sizes or, given none, if the model leaves nothing open."""
        if dims is None and not gate.is_static(self._specs):
            return
        try:
            self._compile(gate.bind(self._specs, dims or {}), {})
        except ValuesNeeded:
            if dims is not None:
                raise

    def _plan_for(self, arrays: Mapping[str, Array]) -> Compiled:
        key = self._key(arrays, arrays)
        plan = self._plans.get(key)
        if plan is None:
            gate.check_shapes(self._specs, {name: array.shape for name, array in arrays.items()})
            return self._compile({name: ir.Type.of(array) for name, array in arrays.items()}, arrays)
        self._latest = plan
        return plan

    def _key(self, shaped: Mapping[str, Array | ir.Type], values: Mapping[str, Array]) -> Hashable:
        shapes = [each.dims if isinstance(each, ir.Type) else each.shape for each in shaped.values()]
        decided = [(name, values[name].tobytes()) for name in self._deciding if name in values]
        return *shaped, *shapes, *decided

    def _compile(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Compiled:
        with self._compiling:
            plan = self._plans.get(self._key(types, values))  # another thread may have been first
            if plan is None:
                function, deciding = self._model.import_function(types, values)
                plan = compile_function(function, self._device, self._config, self._journal)
                self._deciding = tuple(dict.fromkeys([*self._deciding, *deciding]))
                self._plans[self._key(types, values)] = plan
                if len(self._plans) > MAX_PLANS:
                    self._plans.popitem(last=False)
            self._latest = plan
            return plan
