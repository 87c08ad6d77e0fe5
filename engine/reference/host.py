"""The conversions at a function's boundary that passes have left to the host."""

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.evaluation import evaluate


def from_host(input: ir.Placeholder, array: Array) -> Array:
    """The caller's array, as the function takes it."""
    return array if input.host_type is None else _converted(array, input.host_type, input.type)


def to_host(output: ir.Placeholder, array: Array) -> Array:
    """The function's result, as the caller expects it."""
    return array if output.host_type is None else _converted(array, output.type, output.host_type)


def _converted(array: Array, source: ir.Type, target: ir.Type) -> Array:
    value = ir.Touch(source)
    node: ir.Node
    if target.quantization:
        node = ir.Quantize(value, target.quantization)
    else:
        node = (ir.Dequantize if source.quantization else ir.ConvertTo)(value, target.kind)
    result: Array = evaluate(node, array)
    return result
