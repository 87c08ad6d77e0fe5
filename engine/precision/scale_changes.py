"""Changing the scales and offsets of a function that is quantized already."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array, Node, Quantization
from glowcfg.engine.passes.builders import rescaled
from glowcfg.engine.precision.fp16 import FLOAT16_MAX
from glowcfg.engine.precision.rebuilder import copied, rebuild, serving, succeeding
from glowcfg.engine.reference.quantization import choose_quantization, real_range
from glowcfg.engine.reference.quantized import channel_values

Change: TypeAlias = Callable[[Quantization], Quantization]
_ByChannel: TypeAlias = ir.ChannelwiseQuantizedConvolution | ir.RowwiseQuantizedFullyConnected

SMALLEST_SCALE = float(np.float32(1 / FLOAT16_MAX))


def with_usable_scale(quantization: Quantization) -> Quantization:
    return quantization._replace(scale=max(quantization.scale, SMALLEST_SCALE))


def within_float16(quantization: Quantization) -> Quantization:
    kind, scale, offset = quantization
    low, high = real_range(ir.Type(kind, (), scale, offset))
    if max(-low, high) <= FLOAT16_MAX:
        return quantization
    chosen = choose_quantization(kind, max(low, -FLOAT16_MAX), min(high, FLOAT16_MAX))
    # Rounding the offset can push one end of the range back out, by up to half a step.
    steps = max(map(abs, real_range(ir.Type(kind, (), 1, chosen.offset))))
    largest = np.nextafter(np.float32(FLOAT16_MAX / steps), np.float32(0))
    return chosen._replace(scale=min(chosen.scale, float(largest)))


def retype(function: ir.Function, change: Change) -> int:
    """Keep the real numbers, as far as the new types can. Returns how many nodes had their types changed.

    The function's own inputs and outputs keep theirs.
    """
    count = 0

    def convert(node: Node, operands: Sequence[Node]) -> Node:
        nonlocal count
        if isinstance(node, ir.Save | ir.LookupTable | ir.BitCast):  # these depend on the very integers
            operands = [_rescaled(operands[0], node.operands[0].type), *operands[1:]]
        elif isinstance(node, ir.EmbeddingLookup):
            operands = [node.operands[0], *operands[1:]] if node.tables[0].type.quantization else operands
        result = copied(node, operands)
        if isinstance(result, _ByChannel) and (changed := _with_channels(result, change)):
            result, count = changed, count + 1
        old = None if isinstance(node, ir.Save) else node.type.quantization
        if not old or (new := change(old)) == result.type.quantization:
            return result
        count += 1
        return _with_type(result, node.type.with_quantization(new))

    if any(node.type.kind.is_quantized for node in function):
        rebuild(function, convert)
    return count


def _rescaled(node: Node, like: ir.Type) -> Node:
    return node if node.type == like else serving(node, rescaled(node, like))


def _with_type(node: Node, type: ir.Type) -> Node:
    match node:
        case ir.Constant():
            return succeeding(node, reference.fold(rescaled(node, type)))
        case ir.Splat() | ir.Touch():
            return copied(node, (), declared=type)
        case ir.Quantize():
            return copied(node, node.operands, to=type.quantization)
        case ir.Computation():
            return copied(node, node.operands, quantization=type.quantization)
    return _rescaled(node, type)


def _with_channels(node: _ByChannel, change: Change) -> _ByChannel | None:
    steps, scales, offsets = node.operands[1], node.scales, node.offsets
    if not (
        isinstance(steps, ir.Constant)
        and isinstance(scales, ir.Constant)
        and isinstance(offsets, ir.Constant)
    ):
        return None
    pairs = zip(scales.array.tolist(), offsets.array.tolist(), strict=True)
    old = [Quantization(steps.type.kind, *pair) for pair in pairs]
    if (new := list(map(change, old))) == old:
        return None
    new_scales = serving(node, ir.Constant.of([each.scale for each in new], np.float32))
    new_offsets = serving(node, ir.Constant.of([each.offset for each in new], np.int32))
    sources = [each.payload for each in (steps, scales, offsets, new_scales, new_offsets)]
    payload = ir.Payload.derive("requantized channels", _requantized, sources, steps.type.nbytes)
    changed = replace(node, scales=new_scales, offsets=new_offsets)
    requantized = succeeding(steps, ir.Constant(steps.type, payload))
    return succeeding(node, changed.with_operands(node.input, requantized, *changed.operands[2:]))


def _requantized(steps: Array, scales: Array, offsets: Array, new_scales: Array, new_offsets: Array) -> Array:
    limits = np.iinfo(steps.dtype)
    exact = channel_values(steps, scales, offsets).T / new_scales
    return np.asarray((np.rint(exact) + new_offsets).T.clip(limits.min, limits.max), steps.dtype)
