"""Lowering products to MatMul, and volume convolutions to image convolutions."""

from collections.abc import Callable
from functools import reduce

from glowcfg.engine import ir
from glowcfg.engine.ir import FusedActivation, Node
from glowcfg.engine.passes.building import folded, joined, reshaped, sliced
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
