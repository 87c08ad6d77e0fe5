"""ONNX import and export. Nothing outside this package knows protobuf."""

from glowcfg.engine.ir import TensorSpec
from glowcfg.engine.onnx.checks import import_route
from glowcfg.engine.onnx.known_values import ValuesNeeded
from glowcfg.engine.onnx.loader import RoomCheck, load_model
from glowcfg.engine.onnx.model import Imported, Model
from glowcfg.engine.onnx.storage.weights import WeightBytes

__all__ = [
    "Imported",
    "Model",
    "RoomCheck",
    "TensorSpec",
    "ValuesNeeded",
    "WeightBytes",
    "import_route",
    "load_model",
]
