"""The operators whose weights are quantized in blocks. Wherever they can, the weights stay packed."""

from functools import partial

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.build import cast, reshape
from glowcfg.engine.onnx.operators.registry import OperatorCall, require
from glowcfg.engine.onnx.operators.vendor import converts_microsoft, require_dims, unsupported
from glowcfg.engine.onnx.storage.nibbles import holds_nibbles
from glowcfg.engine.reference.quantized import in_blocks, pack_steps
from glowcfg.engine.symbolic import ceil_div

_REAL_KINDS = (ElemKind.FLOAT, ElemKind.FLOAT16, ElemKind.BFLOAT16)
_INT8_ACCURACY = 4  # the levels below it allow floats of 32 or 16 bits, and get 32


def _folded(result: Node, source: Node) -> Node:
    """`result` is made from `source` alone. If that is a weight, it becomes one too."""
    if result is source or not isinstance(source, ir.Constant):
        return result
    return reference.fold(result).named("", source.origins)


def _unpacked(packed: Node, bits: int, count: int) -> Node:
    """A byte for each of the first `count` steps along the last axis."""
    if bits == 8:
        return packed
    wide, last = cast(packed, ElemKind.INT16), packed.type.rank - 1
    places = (build.binary(ir.FloorDiv, wide, 2**shift) for shift in range(0, 8, bits))
    steps = build.stack(
        [cast(build.binary(ir.Modulo, each, 2**bits), ElemKind.UINT8) for each in places], last + 1
    )
    steps = reshape(steps, *packed.dims[:-1], packed.dims[-1] * 8 // bits)
    return _folded(build.take_range(steps, last, 0, count), packed)


def _in_four_bits(packed: Node) -> Node:
    """Steps of 2 bits, widened to the 4 that the kernels take."""
    *outer, size = packed.dims
    pairs = reshape(_unpacked(packed, 2, size * 4), *outer, size * 2, 2)
    low, high = (build.take_one(pairs, len(outer) + 1, index) for index in (0, 1))
    return _folded(build.add(low, build.mul(high, 16)), packed)


def _packed_rows(shift: int, size: int, bits: int, rows: Array) -> Array:
    return pack_steps(in_blocks(rows.view(np.uint8) + np.uint8(shift), size), bits)


def _as_floats(x: Node, scales: Node, offsets: Node, blocks: Node, axis: int) -> Node:
    """Any tensor of whole steps, where `blocks` gives the block of each position along the axis."""
    scale, offset = (ir.Gather(build.widened(each), blocks, axis) for each in (scales, offsets))
    return cast(build.mul(build.sub(cast(x, ElemKind.FLOAT), offset), scale), scales.type.kind)


def packed_matrix(x: Node, scales: Node, zero: Node, axis: int, size: int) -> Node | None:
    """What DequantizeLinear gives for a constant matrix in blocks, if it is of a form that stays packed."""
    is_matrix = isinstance(x, ir.Constant) and x.type.rank == 2 and x.type.size > 0
    is_blocked = size > 0 and size % ir.SMALLEST_BLOCK == 0 and scales.type.kind in _REAL_KINDS
    if not (is_matrix and is_blocked and x.type.kind in (ElemKind.INT8, ElemKind.UINT8)):
        return None
    axis = build.axis_of(axis, 2)
    count, width = x.dims[1 - axis], x.dims[axis]
    if (
        scales.dims != ir.with_axis(x.dims, axis, ceil_div(width, size))
        or size > 2 * width + ir.SMALLEST_BLOCK
    ):
        return None
    if zero.dims != scales.dims and (zero.dims or not isinstance(zero, ir.Splat)):
        return None

    def by_row(matrix: Node) -> Node:
        return _folded(build.move_axis(matrix, axis, 1), matrix)

    bits = 4 if holds_nibbles(x) else 8
    shift = 2 ** (bits - 1) if x.type.kind is ElemKind.INT8 else 0  # which makes the steps unsigned
    scales = by_row(scales)
    type = ir.Type(ElemKind.UINT8, (count, scales.dims[1], size * bits // 8))
    sources = [reference.fold(by_row(x)).payload]
    payload = ir.Payload.derive(
        f"{type} of {bits} bits", partial(_packed_rows, shift, size, bits), sources, type.nbytes
    )
    offsets: Node
    if isinstance(zero, ir.Splat):
        offsets = ir.Splat(scales.type.with_kind(ElemKind.UINT8), zero.value + shift)
    else:
        offsets = _folded(cast(build.add(cast(by_row(zero), ElemKind.INT16), shift), ElemKind.UINT8), zero)
    rows = ir.BlockDequantize(ir.Constant(type, payload), scales, offsets, width, bits=bits)
    return build.move_axis(rows, 1, axis)


def _require_format(bits: int, block_size: int, scales: Node) -> None:
    require(bits in (2, 4, 8), f"bits is {bits}; expected 2, 4 or 8")
    is_power = block_size >= ir.SMALLEST_BLOCK and block_size.bit_count() == 1
    require(is_power, f"block_size is {block_size}; expected a power of two, from {ir.SMALLEST_BLOCK} up")
    require(scales.type.kind in _REAL_KINDS, "scales must be floats of 16 or 32 bits")


def _shaped(name: str, operand: Node, *dims: int) -> Node:
    """Older models hold these flat."""
    require_dims(name, operand, dims, (operand.type.with_dims(*dims).size,))
    return _folded(reshape(operand, *dims), operand)


def _product_offsets(zero_points: Node | None, scales: Node, bits: int) -> Node:
    rows, blocks = scales.dims
    if zero_points is None:
        return ir.Splat(scales.type.with_kind(ElemKind.UINT8), 2 ** (bits - 1))
    if zero_points.type.kind is ElemKind.UINT8:
        return _unpacked(_shaped("zero_points", zero_points, rows, ceil_div(blocks * bits, 8)), bits, blocks)
    require(zero_points.type.kind is scales.type.kind, "zero_points must be uint8, or have the type of A")
    return _shaped("zero_points", zero_points, rows, blocks)


@converts_microsoft("MatMulNBits")
def block_matmul(
    call: OperatorCall,
    A: Node,
    B: Node,
    scales: Node,
    zero_points: Node | None = None,
    g_idx: Node | None = None,
    bias: Node | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Node:
    unsupported(weight_prepacked=weight_prepacked)
    _require_format(bits, block_size, scales)
    require(0 <= accuracy_level <= _INT8_ACCURACY, f"accuracy_level is {accuracy_level}; expected 0 to 4")
    require(K > 0 and N > 0, f"K is {K} and N is {N}; expected positive sizes")
    require(A.dims and A.dims[-1] == K, f"the last axis of A must have K elements, which is {K}")
    require(B.type.kind is ElemKind.UINT8, "B must be uint8")
    require(scales.type.kind is A.type.kind, "scales must have the type of A")
    require_dims("bias", bias, (N,))
    x, packed_dims = build.flatten(A, -1), (N, ceil_div(K, block_size), block_size * bits // 8)

    y: Node
    if (
        B.type.rank == 3
        and 0 in B.dims
        and all(each in (0, full) for each, full in zip(B.dims, packed_dims, strict=True))
    ):
        y = build.full(x, 0, (x.dims[0], N))  # this is how a model leaves an optional projection out
    else:
        steps, scales = _shaped("B", B, *packed_dims), _shaped("scales", scales, *packed_dims[:2])
        offsets = _product_offsets(zero_points, scales, bits)
        if g_idx and (blocks := _reordered_blocks(call, g_idx, K, block_size)):
            whole = _unpacked(build.flatten(steps, 1), bits, K)
            y = ir.MatMul(x, ir.Transpose(_as_floats(whole, scales, offsets, blocks, 1), (1, 0)))
        else:
            steps = _in_four_bits(steps) if bits == 2 else steps
            rounds = accuracy_level == _INT8_ACCURACY
            y = ir.BlockQuantizedMatMul(x, steps, scales, offsets, rounds, bits=max(bits, 4))
    return reshape(build.add(y, bias) if bias else y, *A.dims[:-1], N)


def _reordered_blocks(call: OperatorCall, g_idx: Node, depth: int, size: int) -> Node | None:
    """The block of each position, unless the blocks are in order after all."""
    count = ceil_div(depth, size)
    require_dims("g_idx", g_idx, (depth,), (count * size,))
    blocks = call.array(g_idx)[:depth]
    is_valid = g_idx.type.kind.is_integer and blocks.min() >= 0 and blocks.max() < count
    require(is_valid, f"g_idx must hold the numbers of blocks, from 0 to {count - 1}")
    return None if (blocks == build.arange(depth) // size).all() else ir.Constant.of(blocks, np.int64)


@converts_microsoft("GatherBlockQuantized")
def gather_blocks(
    call: OperatorCall,
    data: Node,
    indices: Node,
    scales: Node,
    zero_points: Node | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Node:
    _require_format(bits, block_size, scales)
    is_packed = not holds_nibbles(data)
    require(data.type.kind is ElemKind.UINT8 or not is_packed, "data must be int4, uint4 or uint8")
    require(is_packed or bits == 4, f"bits is {bits}, but data has 4")
    require(indices.type.kind in (ElemKind.INT32, ElemKind.INT64), "indices must be int32 or int64")
    gather_axis, axis = (build.axis_of(each, data.type.rank) for each in (gather_axis, quantize_axis))
    per_byte = 8 // bits if is_packed else 1
    dims = (*data.dims[:-1], data.dims[-1] * per_byte)
    block_dims = ir.with_axis(dims, axis, ceil_div(dims[axis], block_size))
    require_dims("scales", scales, block_dims)

    zero: Node = ir.Splat(data.type.with_dims(*block_dims), 2 ** (bits - 1) if is_packed else 0)
    if zero_points:
        is_alike = zero_points.type.kind is data.type.kind and holds_nibbles(zero_points) != is_packed
        require(is_alike, "zero_points must have the type of data")
        require_dims("zero_points", zero_points, (*block_dims[:-1], ceil_div(block_dims[-1], per_byte)))
        zero = _unpacked(zero_points, bits, block_dims[-1]) if is_packed else zero_points

    table = None
    if not is_packed:
        table = packed_matrix(data, scales, zero, axis, block_size)
    elif (len(dims), axis) == (2, 1) and data.type.size and block_size <= 2 * dims[1] + ir.SMALLEST_BLOCK:
        table = _packed_table(data, scales, zero, bits, block_size)
    if table is None:
        steps = _unpacked(data, bits, dims[-1]) if is_packed else data
        table = _as_floats(steps, scales, zero, ir.Constant.of(build.arange(dims[axis]) // block_size), axis)
    return _slices_or_zeros(table, indices, gather_axis)


def _packed_table(data: Node, scales: Node, offsets: Node, bits: int, size: int) -> Node:
    (rows, blocks), used, block_bytes = scales.dims, data.dims[1], size * bits // 8
    padded = build.pad_axis(data, 1, 0, blocks * block_bytes - used)
    steps = _folded(reshape(padded, rows, blocks, block_bytes), data)
    steps = _in_four_bits(steps) if bits == 2 else steps
    return ir.BlockDequantize(steps, scales, offsets, used * 8 // bits, bits=max(bits, 4))


def _slices_or_zeros(table: Node, indices: Node, axis: int) -> Node:
    """Unlike Gather, this operator is defined to give zeros for an index that is out of range."""
    size = table.dims[axis]
    is_inside = ir.And(build.less_equal(-size, indices), build.less(indices, size))
    slices = ir.Gather(table, build.where(is_inside, indices, 0), axis)
    return build.where(reshape(is_inside, *indices.dims, *(1,) * (table.type.rank - axis - 1)), slices, 0)
