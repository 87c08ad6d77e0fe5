"""Products with a scale for each channel, and products of plain integers."""

from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.evaluation import semantics


def channel_values(steps: Array, scales: Array, offsets: Array) -> Array:
    """The real numbers behind weights that have a scale and offset for each entry of their first axis."""
    column = (-1,) + (1,) * (steps.ndim - 1)
    return np.asarray((steps - offsets.astype(np.float32).reshape(column)) * scales.reshape(column))


@semantics.register
def _convolution(
    node: ir.ChannelwiseQuantizedConvolution, image: Array, steps: Array, bias: Array, *channels: Array
) -> Any:
    return semantics.dispatch(ir.Convolving)(node, image, channel_values(steps, *channels), bias)


@semantics.register
def _fully_connected(
    node: ir.RowwiseQuantizedFullyConnected,
    x: Array,
    steps: Array,
    scales: Array,
    offsets: Array,
    bias: Array,
) -> Any:
    return x @ channel_values(steps, scales, offsets).T + bias


@semantics.register
def _integer_product(
    node: ir.IntegerMatMul, lhs: Array, rhs: Array, lhs_offset: Array, rhs_offset: Array
) -> Any:
    # float64 holds these sums exactly, and NumPy has no fast product of integers.
    product = (lhs.astype(np.float64) - lhs_offset) @ (rhs.astype(np.float64) - rhs_offset)
    return product.astype(np.int64).astype(np.int32)
