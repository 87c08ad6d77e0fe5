"""Products with a scale for each channel or block, and products of plain integers."""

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


def unpack_steps(packed: Array, bits: int) -> Array:
    """A byte for each step of the last axis. Within a packed byte, the first step has the lowest bits."""
    if bits == 8:
        return packed
    per_byte = 8 // bits
    steps = np.empty((*packed.shape[:-1], packed.shape[-1] * per_byte), np.uint8)
    for place in range(per_byte):
        steps[..., place::per_byte] = packed >> (place * bits) & (2**bits - 1)
    return steps


def pack_steps(steps: Array, bits: int) -> Array:
    """The reverse, for 4 or 8 bits. The last axis must fill whole bytes."""
    return steps if bits == 8 else steps[..., 0::2] | steps[..., 1::2] << 4


def in_blocks(rows: Array, size: int) -> Array:
    """[rows, blocks, size], with zeros after the end of each row."""
    count, width = rows.shape
    padded = np.pad(rows, ((0, 0), (0, -width % size))) if width % size else rows
    return padded.reshape(count, padded.shape[1] // size, size)


def _joined(blocks: Array, width: int) -> Array:
    rows, count, size = blocks.shape
    return blocks.reshape(rows, count * size)[:, :width]


def _block_values(bits: int, width: int, steps: Array, scales: Array, offsets: Array) -> Array:
    values = unpack_steps(steps, bits).astype(np.float32)
    values -= offsets[..., None]
    values *= scales[..., None]
    return _joined(values, width)


@semantics.register
def _dequantize_blocks(node: ir.BlockDequantize, *weights: Array) -> Array:
    return _block_values(node.bits, node.width, *weights)


@semantics.register
def _block_product(node: ir.BlockQuantizedMatMul, x: Array, *weights: Array) -> Any:
    width = x.shape[1]
    if node.rounds_input:
        blocks = in_blocks(x, node.block_size)
        step = np.abs(blocks).max(axis=2, keepdims=True) / np.float32(127)
        x = _joined(np.rint(blocks / np.where(step == 0, 1, step)).clip(-127, 127) * step, width)
    return x @ _block_values(node.bits, width, *weights).T
