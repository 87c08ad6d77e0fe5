"""OptimizeQuantization: fewer steps between quantized values. One that saturates is never dropped."""

from glowcfg.engine import ir, reference
from glowcfg.engine.flags import flag_key
from glowcfg.engine.ir import Node
from glowcfg.engine.passes.builders import emitting, reading, rescaled
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.patterns import covers, either_way, if_same_type, uniform_value
from glowcfg.engine.passes.rules.conversions import dequantizes_whole
from glowcfg.engine.reference.quantization import real_range

_ENABLE_QUANT_PARAM_CHANGES = flag_key("generic.enable_quant_param_changes")

_ARITHMETIC = (ir.Add, ir.Sub, ir.Mul, ir.Div, ir.Min, ir.MatMul, ir.Convolving, ir.FullyConnected)


def may_change_scales(context: Context) -> bool:
    """Whether a rounding may be moved or dropped. A model's own never may: they are its meaning.

    Ask last, when all else is in order, since a no is reported as the flag's effect.
    """
    if not context.function.has_chosen_scales:
        return False
    if not context.config.generic.enable_quant_param_changes:
        context.journal.acted(_ENABLE_QUANT_PARAM_CHANGES, "kept scales that passes would change")
    return context.config.generic.enable_quant_param_changes


def ranges_are_real(context: Context) -> bool:
    """False while the scales are stand-ins, from which nothing may be concluded."""
    return not context.config.generic.use_tracked_dummy_quant_params


@rewrite("OptimizeQuantization")
def requantize_directly(node: ir.Quantize, context: Context) -> Node | None:
    """Quantizing what was just dequantized is a rescale, or nothing. The reverse rounds, and so must stay."""
    match node.input:
        case ir.Dequantize(source, between) if dequantizes_whole(source.type, between):
            return rescaled(source, node.type)
    return None


@rewrite("OptimizeQuantization")
def convert_splat(node: ir.Quantize | ir.Dequantize | ir.RescaleQuantized, context: Context) -> Node | None:
    """A Splat is quantized, dequantized or rescaled at compile time."""
    if not isinstance(node.input, ir.Splat):
        return None
    one_element = node.with_operands(ir.Splat(node.input.type.with_dims(), node.input.value))
    return ir.Splat(node.type, uniform_value(reference.fold(one_element)))


@rewrite("OptimizeQuantization")
def drop_needless_rescale(node: ir.RescaleQuantized, context: Context) -> Node | None:
    """A rescale to the type that a value has is that value."""
    return if_same_type(node, node.input)


@rewrite("OptimizeQuantization")
def rescale_in_producer(node: ir.RescaleQuantized, context: Context) -> Node | None:
    """A node that is only rescaled gives that type itself, if it saturates no sooner than the rescale."""
    producer = node.input
    can_emit = isinstance(producer, (*_ARITHMETIC, ir.Fmod, ir.Max, ir.RescaleQuantized, ir.Quantize))
    if not can_emit or not context.has_one_use(producer) or not covers(producer.type, node.type):
        return None
    if not (ranges_are_real(context) and may_change_scales(context)):
        return None
    if isinstance(producer, ir.Max):
        return ir.Max(rescaled(producer.lhs, node.type), rescaled(producer.rhs, node.type))
    if isinstance(producer, ir.Computation):
        return emitting(producer, node.type)
    return ir.Quantize(producer.operands[0], node.quantization) if node.quantization else None


@rewrite("OptimizeQuantization")
def read_before_rescale(node: ir.Computation | ir.Dequantize, context: Context) -> Node | None:
    """A node that takes any scale reads a value as it was before a rescale that does not saturate."""
    if not isinstance(node, (*_ARITHMETIC, ir.Max, ir.Relu, ir.Dequantize)):
        return None
    for operand in node.operands:
        if not isinstance(operand, ir.RescaleQuantized) or not covers(operand.type, operand.input.type):
            continue
        if isinstance(node, ir.Dequantize):  # nothing rounds after it, so a coarser step would be missed
            can_read = operand.type.scale <= operand.input.type.scale
        else:
            can_read = operand.type.kind is operand.input.type.kind
        if can_read and ranges_are_real(context) and may_change_scales(context):
            return reading(node, operand, operand.input)
    return None


@rewrite("OptimizeQuantization")
def sink_rescale(
    node: ir.Reshape | ir.Slice | ir.Transpose | ir.MaxPool | ir.AvgPool, context: Context
) -> Node | None:
    """A rescale comes after a node that moves or pools its values, nearer to one that can take it in."""
    rescale = node.input
    if not isinstance(rescale, ir.RescaleQuantized) or not context.has_one_use(rescale):
        return None
    if not isinstance(node, ir.Pool):
        return rescaled(node.with_operands(rescale.input), node.type)
    if node.type.quantization != rescale.type.quantization:
        return None
    if isinstance(node, ir.AvgPool):  # it rounds, so it goes straight to the final scale
        may_skip = covers(rescale.type, rescale.input.type) and ranges_are_real(context)
        return reading(node, rescale, rescale.input) if may_skip and may_change_scales(context) else None
    if any(node.window.pads):
        return None  # a window of nothing but padding gives the lowest value of the pool's own type
    return rescaled(ir.MaxPool(rescale.input, node.window), node.type)


@rewrite("OptimizeQuantization")
def drop_unreachable_floor(node: ir.Max | ir.Relu, context: Context) -> Node | None:
    """A lower bound that a quantized type cannot go beneath does nothing."""
    if not node.type.kind.is_quantized or not ranges_are_real(context):
        return None
    bounds = (
        [(node.input, 0)]
        if isinstance(node, ir.Relu)
        else [(x, uniform_value(c)) for x, c in either_way(node)]
    )
    for x, floor in bounds:
        if floor is not None and x.type == node.type and floor < real_range(x.type)[0] + x.type.scale / 2:
            return x
    return None
