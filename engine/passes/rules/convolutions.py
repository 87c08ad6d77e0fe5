"""Passes that let a convolution take in the nodes around it."""

from dataclasses import replace

from glowcfg.engine import ir
from glowcfg.engine.ir import FusedActivation, Node
from glowcfg.engine.passes.builders import folded
from glowcfg.engine.passes.driver import Context, rewrite
from glowcfg.engine.passes.names import FUSE_ACTIVATIONS
from glowcfg.engine.passes.patterns import covers, either_way, uniform_value, values_along
from glowcfg.engine.passes.rules.rescales import may_change_scales

_PLAIN_ACTIVATIONS: dict[type[Node], FusedActivation] = {
    ir.Relu: FusedActivation.RELU,
    ir.Tanh: FusedActivation.TANH,
    ir.Sigmoid: FusedActivation.SIGMOID,
}


@rewrite("MergePadIntoConvolution")
def pad_in_convolution(node: ir.Convolving, context: Context) -> Node | None:
    """Zeros around an image are the convolution's own padding. A Pad that crops cannot be added to that."""
    pad = node.input
    if not isinstance(pad, ir.Pad) or pad.mode is not ir.PaddingMode.CONSTANT or pad.value != 0:
        return None
    batch, *spatial, channels = pad.margins
    if any(batch + channels) or any(each < 0 for each in pad.pads) or not context.has_one_use(pad):
        return None
    added = (margin[side] for side in (0, 1) for margin in spatial)
    pads = tuple(own + more for own, more in zip(node.window.pads, added, strict=True))
    return replace(node, input=pad.input, window=replace(node.window, pads=pads))


@rewrite("OptimizeSmallConv")
def simplify_single_position(node: ir.Convolution, context: Context) -> Node | None:
    """A kernel that fits exactly once needs no stride, and no taps over the padding."""
    window, image = node.window, node.input.dims[1:3]
    padded = tuple(size + sum(margin) for size, margin in zip(image, window.margins, strict=True))
    if window.kernels != padded or window.dilations != (1, 1) or not all(image):
        return None
    if any(window.pads) and isinstance(node.filter, ir.Constant):
        shape = (node.filter.dims[0], *image, node.filter.dims[3])
        filter = folded(ir.Slice(node.filter, (0, *window.pads[:2], 0), shape))
        return replace(node, filter=filter, window=ir.Window.of(image))
    return None if window.strides == (1, 1) else replace(node, window=replace(window, strides=(1, 1)))


@rewrite("FoldDilatedConv")
def recognise_dilation(node: ir.Transpose, context: Context) -> Node | None:
    """A convolution between space-to-batch and batch-to-space is a dilated convolution."""
    swap = (3, 1, 2, 0)
    match node:
        case ir.Transpose(
            ir.Reshape(
                ir.Transpose(
                    ir.Convolving(ir.Transpose(ir.SpaceToDepth(source, block), (3, 1, 2, 0))) as conv,
                    (3, 1, 2, 0),
                ) as back
            ) as split,
            (0, 1, 3, 2, 4, 5),
        ):
            is_plain = conv.window == ir.Window.of(conv.window.kernels)
            undoes_blocks = split.dims == (*back.dims[:3], block, block, source.dims[3])
            if is_plain and undoes_blocks and context.has_one_use(conv, back, split):
                window = replace(conv.window, dilations=(block, block))
                dilated = replace(conv, input=ir.Transpose(source, swap), window=window)
                return ir.Reshape(ir.Transpose(dilated, swap), node.dims)
    return None


@rewrite("ConvTransposeBiasAddFold")
def add_to_bias(node: ir.Add, context: Context) -> Node | None:
    """A constant for each channel, added to a ConvTranspose that nothing else reads, joins its bias."""
    for conv, addend in either_way(node):
        if isinstance(conv, ir.ConvTranspose) and node.type.kind.is_float and context.has_one_use(conv):
            values = values_along(addend, node.type.rank - 1)
            if values is not None:
                return replace(
                    conv, bias=folded(ir.Add(conv.bias, ir.Constant.of(values, conv.bias.type.dtype)))
                )
    return None


@rewrite(FUSE_ACTIVATIONS)
def activate_in_convolution(
    node: ir.Relu | ir.Clip | ir.Tanh | ir.Sigmoid | ir.LeakyRelu | ir.PRelu, context: Context
) -> Node | None:
    """A convolution applies the activation that alone reads it, where the backend can."""
    conv = node.operands[0]
    if not isinstance(conv, ir.Convolving) or conv.activation is not FusedActivation.NONE:
        return None
    if isinstance(node, ir.PRelu):
        if (slope := uniform_value(node.rhs)) is None:
            return None
        node = ir.LeakyRelu(conv, slope, quantization=node.quantization)
    # A quantized convolution saturates before its activation, and must still do so.
    keeps_limits = (
        isinstance(node, ir.Relu | ir.Clip) and conv.type.quantization and covers(conv.type, node.type)
    )
    if not (conv.type.kind.is_float or keeps_limits) or not context.has_one_use(conv):
        return None
    if not context.target.fuses_activation(conv, node):
        return None
    if conv.type != node.type and not may_change_scales(context):  # the convolution's own rounding would go
        return None
    activation, arguments = _as_fused(node)
    return replace(
        conv, activation=activation, activation_args=arguments, quantization=node.type.quantization
    )


def _as_fused(node: Node) -> tuple[FusedActivation, tuple[float, ...]]:
    match node:
        case ir.Clip():
            return FusedActivation.CLIP, (node.low, node.high)
        case ir.LeakyRelu():
            return FusedActivation.LEAKY_RELU, (node.alpha,)
    return _PLAIN_ACTIVATIONS[type(node)], ()
