"""Products with a scale for each channel or block, and products of plain integers, in standard operators."""

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from glowcfg.engine import ir, reference
from glowcfg.engine.onnx.export.standard import OnnxWriter, emit, working_kind
from glowcfg.engine.onnx.export.structured import convolution
from glowcfg.engine.reference.quantized import unpack_steps


def _real_weights(out: OnnxWriter, steps: str, scales: str, offsets: str, rank: int) -> str:
    column = (-1, *[1] * (rank - 1))
    centred = out.op("Sub", steps, out.reshape(out.cast(offsets, ir.ElemKind.FLOAT), *column))
    return out.op("Mul", centred, out.reshape(scales, *column))


@emit.register
def _convolution(
    node: ir.ChannelwiseQuantizedConvolution,
    out: OnnxWriter,
    x: str,
    steps: str,
    bias: str,
    scales: str,
    offsets: str,
) -> str:
    return convolution(node, out, x, _real_weights(out, steps, scales, offsets, rank=4), bias)


@emit.register
def _fully_connected(
    node: ir.RowwiseQuantizedFullyConnected,
    out: OnnxWriter,
    x: str,
    steps: str,
    scales: str,
    offsets: str,
    bias: str,
) -> str:
    return out.op("Gemm", x, _real_weights(out, steps, scales, offsets, rank=2), bias, transB=1)


@emit.register
def _integer_product(
    node: ir.IntegerMatMul, out: OnnxWriter, lhs: str, rhs: str, lhs_offset: str, rhs_offset: str
) -> str:
    if node.type.rank == 3 and node.rhs_offset.dims:  # ONNX then wants the offsets for each matrix
        rhs_offset = out.op("Expand", rhs_offset, out.constant(ir.with_axis(node.dims, 1, 1)))
    return out.op("MatMulInteger", lhs, rhs, lhs_offset, rhs_offset)


def _stored_blocks(node: ir.Blocked, out: OnnxWriter, width: int, axis: int) -> str | None:
    """A DequantizeLinear whose blocks run along `axis`, if the weights are constants that it can take."""
    weights = node.operands[-3:]
    if not all(isinstance(each, ir.Constant | ir.Splat) for each in weights):
        return None
    packed, scales, offsets = (reference.fold(each).array for each in weights)
    if offsets.dtype != np.uint8 or offsets.max(initial=0) >= 2**node.bits:
        return None

    def constant(rows: ir.Array, dtype: DTypeLike) -> str:
        return out.constant(np.ascontiguousarray(rows if axis else rows.T), dtype)

    rows, blocks, size = packed.shape
    steps = unpack_steps(packed.reshape(rows, blocks * size), node.bits)[:, :width]
    dtype = ml_dtypes.uint4 if node.bits == 4 else np.uint8
    operands = (
        constant(steps, dtype),
        constant(scales, working_kind(node.type).dtype),
        constant(offsets, dtype),
    )
    return out.op("DequantizeLinear", *operands, axis=axis, block_size=node.block_size)


def _spelt_out(node: ir.Blocked, out: OnnxWriter, width: int, steps: str, scales: str, offsets: str) -> str:
    """The [rows, width] real numbers of any weights, by arithmetic."""
    (rows, blocks, _), kind = node.operands[-3].dims, working_kind(node.type)
    if node.bits == 4:
        column = out.op("Unsqueeze", steps, out.constant([3]))
        low = out.op("BitwiseAnd", column, out.constant(15, np.uint8))
        high = out.op("BitShift", column, out.constant(4, np.uint8), direction="RIGHT")
        steps = out.reshape(out.op("Concat", low, high, axis=3), rows, blocks, node.block_size)
    centred = out.op("Sub", out.cast(steps, kind), out.reshape(out.cast(offsets, kind), rows, blocks, 1))
    return _joined(node, out, out.op("Mul", centred, out.reshape(scales, rows, blocks, 1)), width)


def _joined(node: ir.Blocked, out: OnnxWriter, blocks: str, width: int) -> str:
    rows = out.op("Flatten", blocks, axis=1)
    if width % node.block_size == 0:
        return rows
    return out.op("Slice", rows, out.constant([0]), out.constant([width]), out.constant([1]))


def _rounded_input(node: ir.BlockQuantizedMatMul, out: OnnxWriter, x: str) -> str:
    width, size = node.input.dims[1], node.block_size
    x = out.cast(x, ir.ElemKind.FLOAT)
    if width % size:
        x = out.op("Pad", x, out.constant([0, 0, 0, -width % size]))
    blocks = out.op("Reshape", x, out.constant([0, node.steps.dims[1], size]))
    zero, one, low, high = (out.constant(each, np.float32) for each in (0, 1, -127, 127))
    step = out.op("Div", out.op("ReduceMax", out.op("Abs", blocks), out.constant([2])), high)
    divisor = out.op("Where", out.op("Equal", step, zero), one, step)
    steps = out.op("Clip", out.op("Round", out.op("Div", blocks, divisor)), low, high)
    return out.cast(_joined(node, out, out.op("Mul", steps, step), width), working_kind(node.type))


@emit.register
def _dequantize_blocks(node: ir.BlockDequantize, out: OnnxWriter, *weights: str) -> str:
    return _stored_blocks(node, out, node.width, axis=1) or _spelt_out(node, out, node.width, *weights)


@emit.register
def _block_product(node: ir.BlockQuantizedMatMul, out: OnnxWriter, x: str, *weights: str) -> str:
    """A MatMul of a DequantizeLinear is the form that other runtimes keep packed."""
    width = node.input.dims[1]
    matrix = _stored_blocks(node, out, width, axis=0) or out.op(
        "Transpose", _spelt_out(node, out, width, *weights)
    )
    return out.op("MatMul", _rounded_input(node, out, x) if node.rounds_input else x, matrix)
