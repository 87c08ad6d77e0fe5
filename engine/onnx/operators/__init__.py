"""The converters, which say in the typed graph's nodes what each ONNX operator means."""

from glowcfg.engine.onnx.operators import (
    control,
    elementwise,
    indexing,
    microsoft,
    normalization,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    sampling,
    selection,
    shapes,
    signals,
    windows,
)
from glowcfg.engine.onnx.operators.registry import Call, Converter, Value, converter_for, vendor_converter

__all__ = [
    "Call",
    "Converter",
    "Value",
    "control",
    "converter_for",
    "elementwise",
    "indexing",
    "microsoft",
    "normalization",
    "products",
    "quantization",
    "recurrent",
    "reductions",
    "resizing",
    "sampling",
    "selection",
    "shapes",
    "signals",
    "vendor_converter",
    "windows",
]
