"""Passes that use what a quantized type says about the range of its values."""

from dataclasses import replace

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import FusedActivation, Node
from glowcfg.engine.passes.builders import emitting, reading, rescaled
from glowcfg.engine.passes.driver import Context, Rewrite, rewrite
from glowcfg.engine.passes.patterns import if_same_type
from glowcfg.engine.passes.rules.conversions import dequantizes_whole
from glowcfg.engine.passes.rules.rescales import may_change_scales, ranges_are_real
from glowcfg.engine.reference.quantization import choose_quantization, quantize, real_range

FLOAT16_MAX = 65504


def _clips_nothing(type: ir.Type, low: float, high: float) -> bool:
    """Whether the bounds round to the ends of a quantized type, or lie beyond them."""
    limits = np.iinfo(type.dtype)
    with np.errstate(all="ignore"):
        return bool(quantize([low, high], type).tolist() == [limits.min, limits.max]) and low <= high


def _is_exact_without(clip: ir.Clip, unclipped: Node) -> bool:
    """Whether the Clip changes neither end of the range. After a Dequantize, part of a step is a change."""
    if isinstance(unclipped, ir.Quantize):
        ends = reference.evaluate(clip, np.array([-np.inf, np.inf], clip.type.dtype))
        return _clips_nothing(unclipped.type, *ends.tolist())
    limits = np.iinfo(unclipped.operands[0].type.dtype)
    ends = reference.evaluate(unclipped, np.array([limits.min, limits.max], limits.dtype))
    return np.array_equal(reference.evaluate(clip, ends), ends)


def _narrowed(type: ir.Type, clip: ir.Clip) -> ir.Type | None:
    """The type that holds just what is in both ranges. There is none without 0, which every type holds."""
    bottom, top = real_range(type)
    low, high = max(bottom, clip.low), min(top, clip.high)
    if not (clip.low <= 0 <= clip.high and low <= 0 <= high and low < high):
        return None
    return type.with_quantization(choose_quantization(type.kind, low, high))


def _quantized_side(node: ir.Clip | ir.Quantize) -> tuple[ir.Clip, ir.Type, Node] | None:
    """For a Clip next to a quantized value: the Clip, that value's type, and `node` without the Clip."""
    match node:
        case ir.Clip(ir.Dequantize(source) as unclipped):
            return node, source.type, unclipped
        case ir.Quantize(ir.Clip(source) as clip, to):
            return clip, node.type, ir.Quantize(source, to)
    return None


@rewrite("EliminateClipsOutsideFP16Range")
def drop_float16_clip(node: ir.Clip | ir.Quantize, context: Context) -> Node | None:
    """Under `fp16.clip_quant_range_to_fp16` a quantized value fits float16, and needs no Clip to make it."""
    if not context.config.fp16.clip_quant_range_to_fp16 or not (found := _quantized_side(node)):
        return None
    clip, type, unclipped = found
    is_wide = clip.low <= -FLOAT16_MAX and clip.high >= FLOAT16_MAX
    in_range = not ranges_are_real(context) or _clips_nothing(type, clip.low, clip.high)
    return unclipped if is_wide and in_range else None


@rewrite("OptimizeQuantizeClip")
def drop_clip_beyond_range(node: ir.Clip | ir.Quantize, context: Context) -> Node | None:
    """A Clip that a quantized value cannot reach does nothing."""
    if not ranges_are_real(context) or not (found := _quantized_side(node)):
        return None
    clip, type, unclipped = found
    if not _clips_nothing(type, clip.low, clip.high):
        return None
    return unclipped if _is_exact_without(clip, unclipped) or may_change_scales(context) else None


@rewrite("OptimizeQuantizeClip")
def saturate_before_dequantizing(node: ir.Clip, context: Context) -> Node | None:
    """A node whose result is only dequantized and clipped saturates at the Clip's bounds instead."""
    match node.input:
        case ir.Dequantize(ir.Computation() as producer, to) if context.has_one_use(node.input, producer):
            narrow = _narrowed(producer.type, node)
            if narrow and ranges_are_real(context) and may_change_scales(context):
                return ir.Dequantize(emitting(producer, narrow), to)
    return None


@rewrite("OptimizeQuantizeClip")
def saturate_in_quantizing(node: ir.Quantize, context: Context) -> Rewrite:
    """A Quantize saturates at the bounds of the Clip before it, if all its readers take any scale."""
    clip, users = node.input, context.users(node)
    if not isinstance(clip, ir.Clip) or not (narrow := _narrowed(node.type, clip)) or not narrow.quantization:
        return None
    takes_any_scale = (ir.Dequantize, ir.Unary, ir.Binary, ir.MatMul, ir.FullyConnected, ir.Windowed)
    if not all(isinstance(user, takes_any_scale) for user in users):
        return None
    if not (ranges_are_real(context) and may_change_scales(context)):
        return None
    saturating = ir.Quantize(clip.input, narrow.quantization)
    return {user: reading(user, node, saturating) for user in users}


@rewrite("OptimizeQuantFCFloatRelu")
def rectify_before_dequantizing(node: ir.Relu, context: Context) -> Node | None:
    """A Relu of dequantized FullyConnected results, joined or not, is a quantized Relu on each."""
    parts = node.input.inputs if isinstance(node.input, ir.Concat) else (node.input,)
    products = [each.input for each in parts if isinstance(each, ir.Dequantize)]
    if len(products) < len(parts) or not all(isinstance(each, ir.FullyConnected) for each in products):
        return None
    if not context.has_one_use(node.input, *parts, *products):
        return None
    rectified = [ir.Dequantize(_quantized_relu(each, context), node.type.kind) for each in products]
    return node.input.with_operands(*rectified) if isinstance(node.input, ir.Concat) else rectified[0]


def _quantized_relu(node: Node, context: Context) -> Node:
    top = real_range(node.type)[1]
    narrows = ranges_are_real(context) and top > 0 and may_change_scales(context)
    return ir.Relu(node, quantization=choose_quantization(node.type.kind, 0, top) if narrows else None)


@rewrite("OptimizeConcatQuantization")
def concat_without_dequantizing(node: ir.Quantize, context: Context) -> Node | None:
    """Values that are dequantized, joined and quantized again are joined as they are, rescaled if need be."""
    concat = node.input
    if not isinstance(concat, ir.Concat) or not context.has_one_use(concat, *concat.inputs):
        return None
    sources = [each.input for each in concat.inputs if isinstance(each, ir.Dequantize)]
    are_whole = all(dequantizes_whole(each.type, concat.type.kind) for each in sources)
    if len(sources) < len(concat.inputs) or not are_whole:
        return None
    return ir.Concat(tuple(rescaled(source, node.type) for source in sources), concat.axis)


def _without_idle_activation(
    node: ir.Unary | ir.Convolving, low: float, high: float, context: Context
) -> Node | None:
    if (
        not node.type.kind.is_quantized
        or not ranges_are_real(context)
        or not _clips_nothing(node.type, low, high)
    ):
        return None
    if isinstance(node, ir.Convolving):
        return replace(node, activation=FusedActivation.NONE, activation_args=())
    return if_same_type(node, node.input)


@rewrite("RemoveIdentityRelu")
def drop_relu_of_unsigned_range(node: ir.Relu | ir.Convolving, context: Context) -> Node | None:
    """A Relu, fused or not, does nothing for a quantized type that holds no negative number."""
    is_relu = isinstance(node, ir.Relu) or node.activation is FusedActivation.RELU
    return _without_idle_activation(node, 0, np.inf, context) if is_relu else None


@rewrite("RemoveIdentityClip")
def drop_clip_to_own_range(node: ir.Clip | ir.Convolving, context: Context) -> Node | None:
    """A Clip, fused or not, does nothing for a quantized type that saturates at its bounds anyway."""
    if isinstance(node, ir.Clip):
        return _without_idle_activation(node, node.low, node.high, context)
    if node.activation is FusedActivation.CLIP:
        return _without_idle_activation(node, node.activation_args[0], node.activation_args[1], context)
    return None


@rewrite("QuantizeSwish")
def swish_without_dequantizing(node: ir.Quantize, context: Context) -> Node | None:
    """A Swish between a Dequantize and a Quantize is a quantized Swish."""
    match node.input:
        case ir.Swish(ir.Dequantize(source, between)) if context.has_one_use(node.input):
            if dequantizes_whole(source.type, between):
                return ir.Swish(source, quantization=node.to)
    return None


@rewrite("ReplaceQuantizedHardSwishWithLookupTable")
def tabulate_hard_swish(node: ir.HardSwish, context: Context) -> Node | None:
    """A HardSwish of 8 quantized bits is a table of its 256 results."""
    given = node.input.type
    if not given.kind.is_quantized or given.dtype.itemsize != 1 or not ranges_are_real(context):
        return None
    steps = (np.arange(256) + np.iinfo(given.dtype).min).astype(given.dtype)
    every_input = ir.Constant(given.with_dims(256), ir.Payload(steps))
    return ir.LookupTable(node.input, reference.fold(node.with_operands(every_input)))


@rewrite("ReplaceZeroScaleFP16QuantNodes")
def flush_tiny_scale(node: ir.Computation | ir.Quantize | ir.Constant, context: Context) -> Node | None:
    """Under `fp16.convert_to_fp16`, 8-bit values whose scale has no float16 reciprocal are zeros."""
    type = node.type
    is_tiny = type.kind.is_quantized and type.dtype.itemsize == 1 and type.scale < 1 / FLOAT16_MAX
    return ir.Splat(type, 0) if is_tiny and context.config.fp16.convert_to_fp16 else None
