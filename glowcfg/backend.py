"""ONNX's backend interface over `glowcfg.compile`, for onnx's test runner and for code written against it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper
from onnx.backend import base

from glowcfg.engine.api import Network, compile
from glowcfg.engine.flags import GlowConfig
from glowcfg.errors import Error, InputError, SettingsError
from glowcfg.phrases import counted

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    def __init__(self, network: Network) -> None:
        self.network = network
        self._outputs = base.namedtupledict("Outputs", list(network.outputs))

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Takes a mapping, a list in the order of the model's required inputs, or one array.

        The result is a tuple in the order of the outputs, which their names also index.
        """
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [name for name, spec in self.network.inputs.items() if not spec.optional]
            if len(arrays) != len(names):
                raise InputError(
                    f"expected {counted(len(names), 'input')} ({', '.join(names)}), but got {len(arrays)}."
                )
            inputs = dict(zip(names, arrays, strict=True))
        outputs = self.network.run(inputs)
        return self._outputs(*(outputs[name] for name in self.network.outputs))


class Backend(base.Backend):
    """Other keyword arguments than `config` are the test runner's own, such as its tolerances."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device in ("CPU", "CPU:0")

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **options: Any) -> bool:
        try:
            cls.prepare(model, device, **options)
        except Error:
            return False
        return True

    @classmethod
    def prepare(
        cls,
        model: ModelProto | str | os.PathLike[str],
        device: str = "CPU",
        config: GlowConfig | None = None,
        **_: Any,
    ) -> BackendRep:
        if not cls.supports_device(device):
            raise SettingsError(
                f"the device is '{device}'; expected CPU. Choose an emulated device with "
                "config=glowcfg.compose(['onnxifi.backend_name=...'])."
            )
        return BackendRep(compile(model, config))

    @classmethod
    def run_model(
        cls, model: ModelProto, inputs: Any, device: str = "CPU", **options: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Sequence[Any],
        device: str = "CPU",
        outputs_info: object = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Runs one node, in `opset_version` or else the newest opset."""
        names = list(filter(None, node.input))
        if len(inputs) != len(names):
            raise InputError(
                f"expected {counted(len(names), 'input')} ({', '.join(names)}), but got {len(inputs)}."
            )
        arrays = dict(zip(names, map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(node.domain, options.pop("opset_version", defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.run_model(model, arrays, device, **options)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
