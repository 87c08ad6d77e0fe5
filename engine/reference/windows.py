"""Convolutions and pools, each as a loop over the kernel's taps."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.reference.elementwise import clip, leaky_relu, sigmoid
from glowcfg.engine.reference.evaluation import semantics
from glowcfg.engine.reference.reductions import extremes

_ACTIVATIONS: dict[ir.FusedActivation, Callable[..., Any]] = {
    ir.FusedActivation.NONE: lambda x: x,
    ir.FusedActivation.RELU: lambda x: np.maximum(x, 0),
    ir.FusedActivation.CLIP: clip,
    ir.FusedActivation.TANH: np.tanh,
    ir.FusedActivation.SIGMOID: sigmoid,
    ir.FusedActivation.LEAKY_RELU: leaky_relu,
}


def _taps(image: Array, window: ir.Window, positions: Dims) -> Iterator[tuple[Any, Array]]:
    """Each tap of the kernel, with a view of what it touches as the window takes its positions."""
    for tap in np.ndindex(*window.kernels):
        axes = zip(tap, window.dilations, window.strides, positions, strict=True)
        box = (
            slice(at * gap, at * gap + (count - 1) * stride + 1, stride) for at, gap, stride, count in axes
        )
        yield tap, image[:, *box]


def _padded(image: Array, margins: list[tuple[int, int]]) -> Array:
    return np.pad(image, [(0, 0), *margins, (0, 0)])


def _mix_channels(pixels: Array, weights: Array, group: int) -> Any:
    """[..., C] through one tap's [O, C / group] weights, giving [..., O]."""
    outputs, inputs = weights.shape
    rows = pixels.reshape(int(np.prod(pixels.shape[:-1])), group, inputs).swapaxes(0, 1)
    mixed = rows @ np.ascontiguousarray(weights).reshape(group, outputs // group, inputs).swapaxes(1, 2)
    return mixed.swapaxes(0, 1).reshape(*pixels.shape[:-1], outputs)


@semantics.register
def _convolution(node: ir.Convolving, image: Array, filter: Array, bias: Array) -> Any:
    taps = _taps(_padded(image, node.window.margins), node.window, node.dims[1:-1])
    total = sum(_mix_channels(pixels, filter[:, *tap], node.group) for tap, pixels in taps)
    return _ACTIVATIONS[node.activation](total + bias, *node.activation_args)


@semantics.register
def _conv_transpose(node: ir.ConvTranspose, image: Array, filter: Array, bias: Array) -> Any:
    margins = node.window.margins
    uncropped = (size + sum(margin) for size, margin in zip(node.dims[1:-1], margins, strict=True))
    total = np.zeros((len(image), *uncropped, len(filter)), image.dtype)
    for tap, pixels in _taps(total, node.window, image.shape[1:-1]):
        pixels += _mix_channels(image, filter[:, *tap], node.group)
    extended = _padded(total, [(max(-before, 0), max(-after, 0)) for before, after in margins])
    starts = (max(before, 0) for before, _ in margins)
    box = (slice(start, start + size) for start, size in zip(starts, node.dims[1:-1], strict=True))
    return extended[:, *box] + bias


def _pooled(node: ir.Pool, combine: np.ufunc, image: Array, neutral: float) -> Array:
    """Pools one axis at a time, and visits no padding, of which some models have gigabytes."""
    window, sizes, positions = node.window, image.shape[1:-1], node.dims[1:-1]
    shrinking_first = sorted(range(window.rank), key=lambda axis: positions[axis] - sizes[axis])
    for axis in shrinking_first:
        lines = np.moveaxis(image, axis + 1, 0)
        starts = window.starts(axis, positions[axis])
        first, end = window.taps_inside(axis, positions[axis], sizes[axis])
        pooled = np.full((positions[axis], *lines.shape[1:]), neutral, image.dtype)
        for step in range(np.max(end - first, initial=0)):
            inside = first + step < end
            touched = (starts + (first + step) * window.dilations[axis])[inside]
            pooled[inside] = combine(pooled[inside], lines[touched])
        image = np.moveaxis(pooled, 0, axis + 1)
    return image


@semantics.register
def _max_pool(node: ir.MaxPool, image: Array) -> Array:
    return _pooled(node, np.maximum, image, extremes(image.dtype)[0])


def averaged_counts(node: ir.AvgPool) -> Array:
    """How many elements each mean is over, as [1, *spatial axes, 1]."""
    if node.count_pads:
        return np.full((1, *node.dims[1:-1], 1), node.window.taps, np.float32)
    return _pooled(node, np.add, np.ones((1, *node.input.dims[1:-1], 1), np.float32), 0)


@semantics.register
def _average_pool(node: ir.AvgPool, image: Array) -> Any:
    return _pooled(node, np.add, image.astype(np.float64), 0) / averaged_counts(node)
