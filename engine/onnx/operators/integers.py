"""Between ONNX's plain integers, whose scale is another tensor, and the typed graph's quantized values.

`quantize` and `dequantize` build what ONNX defines. Where one undoes the other, or a node lies between
them, they hand on the quantized value itself, so that the plain form is only computed if something needs it.
Quantized values are always int8: a uint8 is 128 lower, and so is its zero point.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from math import inf
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array, ElemKind, Node, Quantization
from glowcfg.engine.onnx.operators import build

_BYTES = (ElemKind.INT8, ElemKind.UINT8)
_VIEWS = (ir.Reshape, ir.Transpose, ir.Broadcast, ir.Tile, ir.Slice, ir.StridedSlice)
_ARITHMETIC = (ir.Add, ir.Sub, ir.Mul, ir.Pool, ir.BatchedReduceMean, ir.MatMul, ir.BatchMatMul)
_DEPTH = 12  # how far back a value is traced

_Tracer: TypeAlias = Callable[[Node, Quantization, int], Node | None]


def quantize(x: Node, scale: Node, zero: Node) -> Node:
    """round(x / scale) + zero, saturated to the kind of `zero`."""
    limits = np.iinfo(zero.type.dtype)
    steps = build.widened(ir.Round(build.div(x, scale)))
    shifted = build.add(steps, _as_float(zero, steps.type.kind))
    return ir.ConvertTo(ir.Clip(shifted, limits.min, limits.max), zero.type.kind)


def dequantize(x: Node, scale: Node, zero: Node) -> Node:
    """(x - zero) * scale, in float32."""
    if _is_constant(x):
        x = _succeeding(_beneath_views(x), reference.fold(x))
    reals = build.mul(build.sub(ir.ConvertTo(x, ElemKind.FLOAT), _as_float(zero)), _as_float(scale))
    step, offset = build.uniform_value(scale), build.uniform_value(zero)
    if x.type.kind not in _BYTES or offset is None or step is None or not 0 < step < inf:
        return reals
    quantization = Quantization(ElemKind.INT8Q, float(step), int(offset) - _shift(x))
    return ir.Dequantize(_reinterpreted(x, quantization, _DEPTH) or ir.Quantize(reals, quantization))


def _as_float(x: Node, kind: ElemKind = ElemKind.FLOAT) -> Node:
    value = build.uniform_value(x)
    return build.cast(x, kind) if value is None else ir.Splat(x.type.with_kind(kind), float(value))


def _shift(plain: Node) -> int:
    return 128 if plain.type.kind is ElemKind.UINT8 else 0


def _succeeding(old: Node, new: Node) -> Node:
    return new if new is old else new.named(old.name, old.origins)


def _beneath_views(x: Node) -> Node:
    for _ in range(_DEPTH):
        x = x.input if isinstance(x, _VIEWS) else x
    return x


def _is_constant(x: Node, depth: int = _DEPTH) -> bool:
    if isinstance(x, ir.Constant | ir.Splat):
        return True
    is_simple = depth > 0 and isinstance(x, (*_VIEWS, ir.Elementwise))
    return is_simple and all(_is_constant(each, depth - 1) for each in dict.fromkeys(x.operands))


def _signed(steps: Array) -> Array:
    return (steps ^ np.uint8(128)).view(np.int8)


def _stored(plain: ir.Constant, quantization: Quantization) -> Node:
    payload = plain.payload
    if _shift(plain):
        payload = ir.Payload.derive("as int8", _signed, [payload], plain.type.nbytes)
    return _succeeding(plain, ir.Constant(plain.type.with_quantization(quantization), payload))


def _remembered(trace: _Tracer) -> _Tracer:
    """So that a value with several readers is traced once, and becomes one node."""
    known: WeakKeyDictionary[Node, dict[Quantization, Node | None]] = WeakKeyDictionary()

    @wraps(trace)
    def remembering(node: Node, to: Quantization, depth: int) -> Node | None:
        results = known.setdefault(node, {})
        if to not in results:
            results[to] = trace(node, to, depth)
        return results[to]

    return remembering


@_remembered
def _reinterpreted(plain: Node, to: Quantization, depth: int) -> Node | None:
    """The same integers as a quantized value, if they come from a weight or from `quantize`."""
    match plain:
        case ir.Constant():
            return _stored(plain, to)
        case ir.ConvertTo(
            ir.Clip(ir.Add(ir.Round(ir.Div(x, ir.Splat(_, scale))), ir.Splat(_, zero)), low, high)
        ) if x.type.kind is ElemKind.FLOAT:
            shift = _shift(plain)
            if (scale, zero - shift, low - shift, high - shift) == (to.scale, to.offset, -128, 127):
                return _fused(x, to, _DEPTH) or ir.Quantize(x, to).named("", plain.origins)
    moves = isinstance(plain, (*_VIEWS, ir.MaxPool, ir.Concat))
    if not moves or not depth:
        return None
    operands = _all([_reinterpreted(each, to, depth - 1) for each in plain.operands])
    return _succeeding(plain, plain.with_operands(*operands)) if operands else None


def _all(nodes: Sequence[Node | None]) -> list[Node]:
    """The nodes, or none if any is missing."""
    return list(filter(None, nodes)) if all(nodes) else []


def _source(x: Node) -> Node | None:
    """The quantized value that `x` is the real numbers of."""
    if isinstance(x, ir.Dequantize):
        return x.input
    is_moved = isinstance(_beneath_views(x), ir.Dequantize)
    source = _source(x.operands[0]) if is_moved else None
    if source is None:
        return None
    moved = x.with_operands(source)
    if isinstance(source, ir.Constant) and not isinstance(x, ir.Broadcast | ir.Tile):
        return _succeeding(source, reference.fold(moved))
    return _succeeding(x, moved)


@_remembered
def _fused(x: Node, to: Quantization, depth: int) -> Node | None:
    """`x`, quantized, without ever being held in floating point. None if it is not made from integers."""
    if source := _source(x):
        if source.type.quantization == to:
            return source
        return ir.RescaleQuantized(source, quantization=to).named("", x.origins)
    fused: Node | None = None
    if isinstance(x, ir.Convolution | ir.FullyConnected | ir.MatMul):
        fused = _product(x, to)
    if not fused and isinstance(x, _ARITHMETIC) and (sources := _all(list(map(_source, x.operands)))):
        fused = replace(x.with_operands(*sources), quantization=to)
    # These never change the order of values, so rounding may as well come before them.
    elif not fused and depth and isinstance(x, (*_VIEWS, ir.Concat, ir.Relu, ir.Clip)):
        operands = _all([_fused(each, to, depth - 1) for each in x.operands])
        fused = x.with_operands(*operands) if operands else None
    return _succeeding(x, fused) if fused else None


def _product(x: ir.Convolution | ir.FullyConnected | ir.MatMul, to: Quantization) -> Node | None:
    if not (input := _source(x.operands[0])):
        return None
    bias = x.bias if not isinstance(x, ir.MatMul) else build.full(x, 0, x.dims[-1:])
    if _is_constant(bias) and not isinstance(bias, ir.Constant):
        bias = reference.fold(bias).named("", x.origins)
    if weights := _source(x.operands[1]):
        operands = (input, weights) if isinstance(x, ir.MatMul) else (input, weights, bias)
        return replace(x.with_operands(*operands), quantization=to)
    if isinstance(x, ir.Convolution):
        if not (channels := _by_channel(x.filter)):
            return None
        steps, scales, offsets = channels
        attributes: dict[str, Any] = x.attributes | {"quantization": to}
        return ir.ChannelwiseQuantizedConvolution(
            input, steps, bias, scales=scales, offsets=offsets, **attributes
        )
    channels = _by_channel(ir.Transpose(x.operands[1], (1, 0)))
    return ir.RowwiseQuantizedFullyConnected(input, *channels, bias, quantization=to) if channels else None


def _by_channel(weights: Node) -> tuple[Node, Node, Node] | None:
    """Integers, scales and offsets, if `weights` have one scale for each entry of their first axis."""
    core = _beneath_views(weights)

    def laid_out(part: Node, view: Node = weights) -> Node:
        return part if view is core else view.with_operands(laid_out(part, view.operands[0]))

    def by_entry(part: Node) -> Array | None:
        (values,) = reference.evaluate_graph([laid_out(part)], {})
        firsts = values[(slice(None), *[slice(1)] * (values.ndim - 1))]
        return firsts.flatten() if (values == firsts).all() else None

    match core:
        case ir.Mul(ir.Sub(ir.ConvertTo(ir.Constant() as plain), zero), scale) if plain.type.kind in _BYTES:
            if not (weights.type.size and _is_constant(scale) and _is_constant(zero)):
                return None
            scales, zeros = by_entry(scale), by_entry(zero)
            if scales is None or zeros is None or not (0 < scales.min() <= scales.max() < inf):
                return None
            if not np.isin(offsets := zeros - _shift(plain), range(-128, 128)).all():
                return None
            steps = reference.fold(laid_out(_stored(plain, Quantization(ElemKind.INT8Q, 1, 0))))
            return _succeeding(plain, steps), ir.Constant.of(scales), ir.Constant.of(offsets, np.int32)
    return None
