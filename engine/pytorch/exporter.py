"""Calling torch's ONNX exporter."""

import logging
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from onnx import ModelProto

from glowcfg.errors import ModelError

# Opset 22 brought bfloat16 to the convolutions and pools. Our own passes do what torch's optimizer would.
_SETTINGS: dict[str, Any] = {"dynamo": True, "opset_version": 22, "optimize": False, "verbose": False}
_REGISTRY_LOG = logging.getLogger("torch.onnx._internal.exporter._registration")


class Exported(NamedTuple):
    model: ModelProto
    #: The inputs and buffers that the module writes to, which the ONNX model does not.
    written: list[str]


def exported(module: Any, *arguments: torch.Tensor, **options: Any) -> Exported:
    if not find_spec("onnxscript"):
        raise ModelError("torch's ONNX exporter needs onnxscript: pip install 'glowcfg[torch]'")
    _REGISTRY_LOG.addFilter(_is_news)
    try:
        program = torch.onnx.export(module, arguments, **_SETTINGS, **options)
    except torch.onnx.OnnxExporterError as error:
        raise ModelError(f"torch cannot export the module to ONNX: {_first_cause(error)}") from error
    finally:
        _REGISTRY_LOG.removeFilter(_is_news)
    assert program and program.exported_program
    signature = program.exported_program.graph_signature
    changes = signature.user_inputs_to_mutate, signature.buffers_to_mutate, signature.parameters_to_mutate
    return Exported(program.model_proto, [name for each in changes for name in each.values()])


def _is_news(record: logging.LogRecord) -> bool:
    """The exporter would say four times for each graph that torchvision is not installed."""
    return not record.getMessage().startswith("torchvision is not installed")


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0]
