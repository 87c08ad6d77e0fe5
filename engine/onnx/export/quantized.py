"""Products with a scale for each channel, and products of plain integers, in standard operators."""

from glowcfg.engine import ir
from glowcfg.engine.onnx.export.standard import Writer, emit
from glowcfg.engine.onnx.export.structured import convolution


def _real_weights(out: Writer, steps: str, scales: str, offsets: str, rank: int) -> str:
    column = (-1, *[1] * (rank - 1))
    centred = out.op("Sub", steps, out.reshape(out.cast(offsets, ir.ElemKind.FLOAT), *column))
    return out.op("Mul", centred, out.reshape(scales, *column))


@emit.register
def _convolution(
    node: ir.ChannelwiseQuantizedConvolution,
    out: Writer,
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
    out: Writer,
    x: str,
    steps: str,
    scales: str,
    offsets: str,
    bias: str,
) -> str:
    return out.op("Gemm", x, _real_weights(out, steps, scales, offsets, rank=2), bias, transB=1)


@emit.register
def _integer_product(
    node: ir.IntegerMatMul, out: Writer, lhs: str, rhs: str, lhs_offset: str, rhs_offset: str
) -> str:
    if node.type.rank == 3 and node.rhs_offset.dims:  # ONNX then wants the offsets for each matrix
        rhs_offset = out.op("Expand", rhs_offset, out.constant(ir.with_axis(node.dims, 1, 1)))
    return out.op("MatMulInteger", lhs, rhs, lhs_offset, rhs_offset)
