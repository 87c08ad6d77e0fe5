"""The converters, which say in the typed graph's nodes what each ONNX operator means."""

from glowcfg.engine.onnx.operators import (
    elementwise,
    indexing,
    normalization,
    products,
    reductions,
    shapes,
    windows,
)
from glowcfg.engine.onnx.operators.registry import Call, Converter, Value, converter_for

__all__ = [
    "Call",
    "Converter",
    "Value",
    "converter_for",
    "elementwise",
    "indexing",
    "normalization",
    "products",
    "reductions",
    "shapes",
    "windows",
]
