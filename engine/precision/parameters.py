"""Choosing a scale and an offset for a range of real numbers, by Glow's four schemas."""

import math

import numpy as np

from glowcfg.engine.flags.quantization import Schema
from glowcfg.engine.ir import Array, ElemKind, Quantization
from glowcfg.engine.reference.quantization import choose_quantization

_SMALLEST_SCALE = float(np.finfo(np.float32).tiny)
_BIAS_STEPS = 2**29 - 1  # which leaves room in int32 for the sum that the bias is added to


def choose(schema: Schema, low: float, high: float) -> Quantization:
    """The int8 type for a range, which is first widened to hold 0."""
    if schema == "asymmetric" or (schema == "symmetric_with_uint8" and low >= 0):
        kind, scale, offset = choose_quantization(ElemKind.INT8Q, low, high)
        return Quantization(kind, max(scale, _SMALLEST_SCALE), offset)
    return Quantization(ElemKind.INT8Q, symmetric_scales(schema, np.array(low), np.array(high)).item(), 0)


def symmetric_scales(schema: Schema, lows: Array, highs: Array) -> Array:
    """The int8 scales that reach each range with an offset of 0."""
    scales = np.maximum(lows.astype(np.float64) / -128, highs.astype(np.float64) / 127)
    scales = np.where(scales > 0, np.maximum(scales, _SMALLEST_SCALE), 0.1)
    if schema == "symmetric_with_power2_scale":
        scales = 2 ** np.ceil(np.log2(scales))
    return np.asarray(scales, np.float32)


def choose_for_bias(schema: Schema, product_scale: float, magnitude: float) -> Quantization:
    """A bias counts in the steps of the products that it joins, unless it is too large for them."""
    own = max(magnitude / _BIAS_STEPS, _SMALLEST_SCALE)
    if schema == "symmetric_with_power2_scale":
        own = 2 ** math.ceil(math.log2(own))
    return Quantization(ElemKind.INT32Q, max(product_scale, own), 0)
