"""Lowering products to MatMul, weights in blocks to floats, and volume convolutions to image convolutions."""

from collections.abc import Callable
from functools import reduce

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import FusedActivation, Node
from glowcfg.engine.passes.builders import broadcast, converted, folded, joined, reshaped, sliced
from glowcfg.engine.passes.lowering.registry import lowering

_ACTIVATIONS: dict[FusedActivation, Callable[..., Node]] = {
    FusedActivation.NONE: lambda x: x,
    FusedActivation.RELU: ir.Relu,
    FusedActivation.CLIP: ir.Clip,
    FusedActivation.TANH: ir.Tanh,
    FusedActivation.SIGMOID: ir.Sigmoid,
    FusedActivation.LEAKY_RELU: ir.LeakyRelu,
}


def _entry(node: Node, axis: int, index: int) -> Node:
    """One entry of an axis, without that axis."""
    part = sliced(node, axis, index, 1)
    return reshaped(part if part is node else folded(part), ir.with_axis(node.dims, axis))


@lowering
def lower_fully_connected(node: ir.FullyConnected) -> Node:
    return ir.BatchedAdd(ir.MatMul(node.input, node.weights), node.bias)


@lowering
def lower_batch_matmul(node: ir.BatchMatMul) -> Node:
    if not node.type.size:
        return ir.Splat(node.type, 0)
    products = [ir.MatMul(_entry(node.lhs, 0, at), _entry(node.rhs, 0, at)) for at in range(node.dims[0])]
    return ir.Reshape(joined(products, 0), node.dims)


def _for_each_step(per_block: Node, steps: Node) -> Node:
    return broadcast(reshaped(per_block, (*per_block.dims, 1)), steps.dims)


def _in_rows(blocks: Node, width: int) -> Node:
    count, *row = blocks.dims
    return sliced(reshaped(blocks, (count, row[0] * row[1])), 1, 0, width)


@lowering
def lower_block_dequantize(node: ir.BlockDequantize) -> Node:
    """Constant weights are folded at any size, since unpacking them on each run would take more memory."""
    if all(isinstance(each, ir.Constant | ir.Splat) for each in node.operands):
        return reference.fold(node)
    steps, offsets = (converted(each, node.type.kind) for each in (node.steps, node.offsets))
    if node.bits == 4:
        pairs = reshaped(steps, (*steps.dims, 1))
        base = ir.Splat(pairs.type, 16)
        high = ir.Floor(ir.Div(pairs, base))
        both = ir.Concat((ir.Sub(pairs, ir.Mul(high, base)), high), 3)
        steps = reshaped(both, (*offsets.dims, node.block_size))
    centred = ir.Sub(steps, _for_each_step(offsets, steps))
    return _in_rows(ir.Mul(centred, _for_each_step(node.scales, steps)), node.width)


@lowering
def lower_block_product(node: ir.BlockQuantizedMatMul) -> Node:
    x, (count, width) = node.input, node.input.dims
    if node.rounds_input:
        blocks, size = node.steps.dims[1], node.block_size
        padded = ir.Pad(x, (0, 0, 0, blocks * size - width)) if width % size else x
        values = reshaped(padded, (count, blocks, size))
        peaks = ir.BatchedReduceMax(ir.Abs(values), (2,))
        step = _for_each_step(ir.Div(peaks, ir.Splat(peaks.type, 127)), values)
        divisor = ir.Select(ir.CmpEQ(step, ir.Splat(step.type, 0)), ir.Splat(step.type, 1), step)
        x = _in_rows(ir.Mul(ir.Round(ir.Div(values, divisor)), step), width)
    rows = ir.BlockDequantize(node.steps, node.scales, node.offsets, width, bits=node.bits)
    return ir.MatMul(x, ir.Transpose(rows, (1, 0)))


@lowering
def lower_convolution_3d(node: ir.Convolution3D) -> Node:
    """The sum of an image convolution for each of the kernel's taps in time, with the frames as a batch."""
    window, (batch, frames, *_) = node.window, node.dims
    (before, after), *sides = window.margins
    volume = node.input
    if before or after:
        volume = ir.Pad(volume, (0, before, 0, 0, 0, 0, after, 0, 0, 0))
    pads = tuple(margin[side] for side in (0, 1) for margin in sides)
    flat = ir.Window(window.kernels[1:], window.strides[1:], pads, window.dilations[1:])
    terms: list[Node] = []
    for tap in range(window.kernels[0]):
        starts, steps = (0, tap * window.dilations[0], 0, 0, 0), (1, window.strides[0], 1, 1, 1)
        touched = ir.StridedSlice(volume, starts, steps, ir.with_axis(volume.dims, 1, frames))
        images = ir.Reshape(touched, (batch * frames, *volume.dims[2:]))
        bias = ir.Splat(node.bias.type, 0) if tap else node.bias
        terms.append(ir.Convolution(images, _entry(node.filter, 1, tap), bias, flat, node.group))
    return ir.Reshape(_ACTIVATIONS[node.activation](reduce(ir.Add, terms), *node.activation_args), node.dims)
