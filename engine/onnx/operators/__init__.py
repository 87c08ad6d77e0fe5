"""The converters, which say in the typed graph's nodes what each ONNX operator means."""

from glowcfg.engine.onnx.operators import (
    control,
    elementwise,
    indexing,
    normalization,
    products,
    quantization,
    recurrent,
    reductions,
    resizing,
    sampling,
    selection,
    sequences,
    shapes,
    signals,
    vendor,
    windows,
)
from glowcfg.engine.onnx.operators.registry import (
    CONVERTERS,
    Converter,
    OperatorCall,
    Value,
    converter_for,
)

__all__ = [
    "Converter",
    "OperatorCall",
    "Value",
    "control",
    "converter_for",
    "elementwise",
    "indexing",
    "normalization",
    "products",
    "quantization",
    "recurrent",
    "reductions",
    "resizing",
    "sampling",
    "selection",
    "sequences",
    "shapes",
    "signals",
    "vendor_converter",
    "windows",
]


def vendor_converter(domain: str, op_type: str) -> Converter | None:
    """For an operator that onnx has no schema for. It gets only the attributes that the node has."""
    if domain != vendor.DOMAIN:
        return None
    from glowcfg.engine.onnx.operators import microsoft  # noqa: F401  (late, since few models need them)

    return CONVERTERS.get(f"{domain}.{op_type}")
