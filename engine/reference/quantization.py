"""Between real numbers and the integers that stand for them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from glowcfg.engine.ir import Array, ElemKind, Quantization, Type


def quantize(values: ArrayLike, type: Type) -> Array:
    """As in ONNX. Glow adds the offset before rounding, so that an odd one sends ties the other way."""
    steps = np.rint(np.asarray(values, np.float32) / np.float32(type.scale)) + np.float32(type.offset)
    limits = np.iinfo(type.dtype)
    # float64 rounds the top of int64 upward, out of the range.
    top = min(limits.max, int(np.nextafter(2.0**63, 0)))
    steps = np.nan_to_num(steps.astype(np.float64), nan=type.offset)
    return np.asarray(np.clip(steps, limits.min, top), type.dtype)


def dequantize(steps: Array, type: Type) -> Array:
    return np.asarray((steps.astype(np.int64) - type.offset).astype(np.float32) * np.float32(type.scale))


def stored(values: ArrayLike, type: Type) -> Array:
    """Real numbers, as the elements of `type` hold them."""
    if type.kind.is_quantized:
        return quantize(values, type)
    return np.asarray(values).astype(type.dtype, copy=False)


def real(elements: Array, type: Type) -> Array:
    """The numbers that elements of `type` stand for. Short floats widen, so that sums are kept in float32."""
    if type.kind.is_quantized:
        return dequantize(elements, type)
    if type.kind.is_float and type.dtype.itemsize < 4:
        return elements.astype(np.float32)
    return elements


def real_range(type: Type) -> tuple[float, float]:
    """The lowest and highest real numbers that a quantized type holds."""
    limits = np.iinfo(type.dtype)
    return type.scale * (limits.min - type.offset), type.scale * (limits.max - type.offset)


def choose_quantization(kind: ElemKind, low: float, high: float) -> Quantization:
    """Glow's asymmetric schema: spreads the range, widened to hold 0, over all the integers of `kind`."""
    limits = np.iinfo(kind.dtype)
    bottom, top = (-(2**29), 2**29 - 1) if kind is ElemKind.INT32Q else (limits.min, limits.max)
    low, high = min(low, 0), max(high, 0)
    scale = (high - low) / (top - bottom) or 0.1
    offset = 0 if abs(high + low) <= np.finfo(np.float32).eps and bottom else bottom - low / scale
    return Quantization(kind, float(np.float32(scale)), int(offset + math.copysign(0.5, offset)))
