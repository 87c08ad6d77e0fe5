"""Weights in blocks of 4 or 8 bits: making them from floats, and keeping a model's own packed."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.flags import flag_key
from glowcfg.engine.flags.quantization import QuantizationFlags
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import Target
from glowcfg.engine.precision.rebuilder import serving, succeeding
from glowcfg.engine.precision.weights import Weights
from glowcfg.engine.reference.quantized import in_blocks, pack_steps
from glowcfg.engine.symbolic import ceil_div
from glowcfg.phrases import counted

_BLOCK_SIZE = flag_key("quantization.block_size")
_QUANTIZATION_DYNAMIC = flag_key("quantization.dynamic")
_KEEP_FLOAT = flag_key("quantization.keep_float")
_QUANTIZATION_WEIGHTS = flag_key("quantization.weights")

_BITS = {"int4": 4, "int8": 8}
_REAL_KINDS = (ElemKind.FLOAT, ElemKind.FLOAT16, ElemKind.BFLOAT16)
_SLAB = 2**17  # values that are quantized at a time, which then stay in the cache


def keep_packed(function: ir.Function, target: Target) -> None:
    """Products and lookups read a dequantized matrix's blocks, before the passes can fold it into floats."""
    matrices = function.of_kind(ir.BlockDequantize)
    if not matrices or target.lowers(matrices[0]):
        return
    for product in function.of_kind(ir.MatMul, ir.FullyConnected):
        matrix, is_transposed = _beneath_transposes(product.operands[1])
        if isinstance(matrix, ir.BlockDequantize) and is_transposed:
            _multiply_by_blocks(function, product, matrix)
    for lookup in function.of_kind(ir.Gather):
        if isinstance(matrix := lookup.data, ir.BlockDequantize) and lookup.axis == 0:
            indices = ir.Reshape(lookup.indices, (lookup.indices.type.size,))
            rows = matrix.with_operands(
                *(serving(lookup, ir.Gather(each, indices)) for each in matrix.operands)
            )
            function.replace(lookup, ir.Reshape(serving(lookup, rows), lookup.dims))


def _beneath_transposes(matrix: Node) -> tuple[Node, bool]:
    is_transposed = False
    while isinstance(matrix, ir.Transpose):
        is_transposed ^= matrix.shuffle == (1, 0)
        matrix = matrix.input
    return matrix, is_transposed


def _multiply_by_blocks(function: ir.Function, product: Node, matrix: ir.BlockDequantize) -> None:
    steps, scales, offsets = matrix.operands
    blocked = ir.BlockQuantizedMatMul(product.operands[0], steps, scales, offsets, bits=matrix.bits)
    result: Node = succeeding(product, blocked)
    if isinstance(product, ir.FullyConnected):
        result = serving(product, ir.Add(result, serving(product, ir.Broadcast(product.bias, product.dims))))
    _replace(function, product, result, blocked)


def _replace(function: ir.Function, old: Node, new: Node, heir: Node) -> None:
    function.replace(old, new)
    if not function.find(old.name):
        function.rename(heir, old.name)


def quantize_weights(
    function: ir.Function,
    flags: QuantizationFlags,
    kept: Collection[Node],
    exact: Collection[Node],
    known: Weights,
    journal: Journal,
) -> None:
    """Store the constant right factor of each product in blocks, where that is smaller.

    The user asks for the `kept` products to stay as they are, and the `exact` ones always do.
    """
    bits, size = _BITS[flags.weights], flags.block_size
    matrices: dict[Node, ir.BlockDequantize] = {}
    for product in function.of_kind(ir.MatMul, ir.FullyConnected):
        source, is_transposed = _beneath_transposes(factor := product.operands[1])
        if product in exact or factor.type.kind not in _REAL_KINDS or not isinstance(source, ir.Constant):
            continue
        if _row_bytes(factor.dims[0], size, bits) >= factor.dims[0] * factor.type.dtype.itemsize:
            continue
        if product in kept:
            journal.acted(_KEEP_FLOAT, "left weights unquantized")
        elif known.are_finite(source):
            if factor not in matrices:
                rows = source if is_transposed else reference.fold(ir.Transpose(source, (1, 0)))
                matrices[factor] = _quantized(source, rows.payload, rows.type, size, bits)
            _multiply_by_blocks(function, product, matrices[factor])
    if matrices:
        before = sum(each.type.nbytes for each in matrices)
        after = sum(each.steps.type.nbytes + each.scales.type.nbytes for each in matrices.values())
        effect = f"quantized {counted(len(matrices), 'weight')} from {before:,} to {after:,} bytes"
        journal.acted(_QUANTIZATION_WEIGHTS, effect)
        journal.acted(_BLOCK_SIZE, f"gave each {size} weights a scale")


def round_inputs(function: ir.Function, kept: Collection[Node], journal: Journal) -> None:
    exact = [each for each in function.of_kind(ir.BlockQuantizedMatMul) if not each.rounds_input]
    products = [each for each in exact if each not in kept]
    for product in products:
        rounding = succeeding(product, replace(product, rounds_input=True))
        _replace(function, product, rounding, rounding)
    if len(products) < len(exact):
        journal.acted(_KEEP_FLOAT, "left inputs unrounded")
    if products:
        journal.acted(
            _QUANTIZATION_DYNAMIC, f"rounded the input of {counted(len(products), 'product')} to int8"
        )


def _row_bytes(width: int, size: int, bits: int) -> int:
    return ceil_div(width, size) * (size * bits // 8 + 4)


def _quantized(weight: Node, rows: ir.Payload, type: ir.Type, size: int, bits: int) -> ir.BlockDequantize:
    """The steps and scales stay recipes, which the plans for all shapes share."""
    count, width = type.dims
    scales_type = type.with_dims(count, ceil_div(width, size))
    steps_type = ir.Type(ElemKind.UINT8, (*scales_type.dims, size * bits // 8))
    form = f"blocks of {size} in {bits} bits"
    scales = ir.Payload.derive(
        f"scales of {form}", partial(block_scales, size, bits), [rows], scales_type.nbytes
    )
    steps = ir.Payload.derive(f"steps of {form}", partial(block_steps, size, bits), [rows], steps_type.nbytes)
    return ir.BlockDequantize(
        ir.Constant(steps_type, steps).named(f"{weight.name}.steps", weight.origins),
        ir.Constant(scales_type, scales).named(f"{weight.name}.scales", weight.origins),
        ir.Splat(scales_type.with_kind(ElemKind.UINT8), 2 ** (bits - 1)),
        width,
        bits=bits,
    )


def _slabs(rows: Array) -> list[Array]:
    height = max(_SLAB // rows.shape[1], 1)
    return [rows[start : start + height] for start in range(0, len(rows), height)]


def _scales_of(blocks: Array, bits: int, dtype: np.dtype[np.generic]) -> Array:
    """There is one more step below the offset than above. The scale's sign gives it to the largest value."""
    low, high = blocks.min(axis=2), blocks.max(axis=2)
    scales: Array = np.where(high > -low, high, low) / np.float32(-(2 ** (bits - 1)))
    return scales.astype(dtype)


def block_scales(size: int, bits: int, rows: Array) -> Array:
    slabs = (in_blocks(slab.astype(np.float32, copy=False), size) for slab in _slabs(rows))
    return np.concatenate([_scales_of(blocks, bits, rows.dtype) for blocks in slabs])


def block_steps(size: int, bits: int, rows: Array) -> Array:
    packed = []
    for slab in _slabs(rows):
        blocks = in_blocks(slab.astype(np.float32, copy=False), size)
        scales = _scales_of(blocks, bits, rows.dtype).astype(np.float32)[..., None]
        steps = np.rint(blocks / np.where(scales == 0, 1, scales)) + 2 ** (bits - 1)
        packed.append(pack_steps(steps.clip(0, 2**bits - 1).astype(np.uint8), bits))
    return np.concatenate(packed)
