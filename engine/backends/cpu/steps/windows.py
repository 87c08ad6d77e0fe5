"""Convolutions and pools. Each reads the image through a view in which the windows overlap."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import gcd
from typing import NamedTuple

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, emit, literal
from glowcfg.engine.backends.cpu.instructions import own_activation
from glowcfg.engine.backends.cpu.steps.factors import Factors, flipped
from glowcfg.engine.backends.cpu.steps.folds import Taps, fold, has_too_many_sets, taps_along, taps_of_window
from glowcfg.engine.backends.cpu.steps.movement import padded
from glowcfg.engine.backends.cpu.steps.products import Epilogue, at_precision, emit_product, multiply
from glowcfg.engine.backends.cpu.steps.sliding import can_slide, is_depthwise, repays_copying, slide
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.backends.native import lib
from glowcfg.engine.symbolic import Deferred, deferred, varies


def channels_last(
    plan: Builder, image: View, margins: Sequence[tuple[int, int]] = (), value: int = 0
) -> View:
    """The padded image, with one stride for each axis and its channels adjacent."""
    if varies(*margins) or any(map(any, margins)):
        return padded(plan, image, [(0, 0), *margins, (0, 0)], literal(value, image.dtype))
    is_ready = image.is_strided and image.axes[-1] in ((), ((image.dims[-1], 1),))
    return image if is_ready else plan.dense(image)


def _windows(
    image: View, positions: Sequence[int], window: ir.Window, groups: int = 1, corner: Sequence[int] = ()
) -> View:
    """[groups, batch * positions, taps, channels / groups], with the first tap at `corner`."""
    spatial, channels = image.strides[1:-1], image.dims[-1] // groups
    rows = zip(positions, spatial, window.strides, strict=True)
    taps = zip(window.kernels, spatial, window.dilations, strict=True)
    return image.with_axes(
        [(groups, channels)],
        [*image.axes[0], *((count, stride * step) for count, stride, step in rows)],
        [(count, stride * gap) for count, stride, gap in taps],
        [(channels, 1)],
        shift=sum(at * stride for at, stride in zip(corner, spatial, strict=False)),
    )


def _factors(plan: Builder, windows: View, filter: View, result: View) -> Factors:
    groups, _, taps, channels = windows.dims
    outputs = filter.dims[0] // groups
    weights = flipped(plan.reshaped(filter, (groups, outputs, taps * channels)))
    pixels = [run for axis in result.axes[:-1] for run in axis]
    target = result.with_axes([(groups, outputs)], pixels, [(outputs, 1)])
    return Factors(windows.grouped([0], [1], [2, 3]), weights, target)


def convolution_factors(
    plan: Builder, window: ir.Window, groups: int, image: View, filter: View, result: View, padding: int = 0
) -> Factors:
    image = channels_last(plan, image, window.margins, padding)
    return _factors(plan, _windows(image, result.dims[1:-1], window, groups), filter, result)


@emit_product.register
def _convolution(
    node: ir.Convolving, plan: Builder, epilogue: Epilogue, image: View, filter: View, bias: View
) -> View:
    # A residual is dense, and must lie as the result does.
    result = View.fresh(node.type.dtype, node.dims) if epilogue.residual else plan.place_for(node.type)
    activation = epilogue.activation or own_activation(node)
    if is_depthwise(node):
        image, filter = (at_precision(plan, each, in_words=False) for each in (image, filter))
        image = channels_last(plan, image)
        if can_slide(node) and repays_copying(node.window):
            return slide(node, plan, image, filter, bias, activation)
        weights = plan.dense(filter.grouped(range(1, node.type.rank), [0]))
        window = node.window
        if has_too_many_sets(window):
            image = channels_last(plan, image, window.margins)
            window = ir.Window.of(window.kernels, window.strides, (), window.dilations)
        taps = taps_of_window(image, window, node.dims[1:-1])
        extras = {"weights": weights, "bias": plan.dense(bias), "activation": activation}
        return fold(plan, image, taps, result, node.group, lib.GC_OP_ADD, result.line_stride, **extras)
    image, filter = at_precision(plan, image, node.group), at_precision(plan, filter)
    factors = convolution_factors(plan, node.window, node.group, image, filter, result)
    multiply(plan, factors, bias, Epilogue(epilogue.residual, activation))
    return result


@emit.register
def _pool(node: ir.Pool, plan: Builder, image: View) -> View | None:
    if node.type.kind is not ir.ElemKind.FLOAT:
        return None
    image, result, window = channels_last(plan, image), plan.place_for(node.type), node.window
    if not has_too_many_sets(window):
        taps = taps_of_window(image, window, node.dims[1:-1])
        return _fold_pool(node, plan, image, taps, window.taps, result)
    # One axis at a time, and those that padding lengthens last.
    axes = sorted(range(window.rank), key=lambda axis: sum(window.margins[axis]) >= window.spans[axis])
    for axis in axes:
        positions = node.dims[axis + 1]
        dims = ir.with_axis(image.dims, axis + 1, positions)
        target = result if axis == axes[-1] else View.fresh(image.dtype, dims)
        taps = taps_along(image, window, axis, positions)
        image = _fold_pool(node, plan, image, taps, window.kernels[axis], target)
    return image


def _fold_pool(
    node: ir.Pool, plan: Builder, image: View, taps: Taps | Deferred, padded_taps: int, result: View
) -> View:
    channels = node.dims[-1]
    if not isinstance(node, ir.AvgPool):
        return fold(plan, image, taps, result, channels, lib.GC_OP_MAX, result.line_stride)
    counts = (
        deferred(np.full, result.size // channels, padded_taps)
        if node.count_pads
        else deferred(getattr, taps, "counts")
    )
    return fold(plan, image, taps, result, channels, lib.GC_OP_ADD, result.line_stride, divisors=counts)


class _Phase(NamedTuple):
    """Along one axis of a transposed convolution, the outputs that the same taps reach."""

    first_output: int
    outputs: int
    first_tap: int
    tap_step: int
    taps: int
    first_input: int  # what the first tap reads for the first output
    input_step: int  # from one tap to the next; never positive


def _phases(size: int, kernel: int, stride: int, gap: int, before: int) -> Iterator[_Phase]:
    """Only those that some tap reaches, so never more than the kernel has taps."""
    shared = gcd(stride, gap)
    tap_step = stride // shared
    for first_tap in range(min(kernel, tap_step)):
        shift, output = divmod(first_tap * gap - before, stride)
        outputs, taps = max(-((output - size) // stride), 0), len(range(first_tap, kernel, tap_step))
        if outputs:
            yield _Phase(output, outputs, first_tap, tap_step, taps, -shift, -gap // shared)


@emit.register
def _conv_transpose(
    node: ir.ConvTranspose, plan: Builder, image: View, filter: View, bias: View
) -> View | None:
    """Each phase is a plain convolution, so no zeros are inserted and no sums are scattered."""
    if node.type.kind is not ir.ElemKind.FLOAT:
        return None
    window, (batch, *spatial, channels) = node.window, node.dims
    geometry = zip(spatial, window.kernels, window.strides, window.dilations, window.pads, strict=False)
    phases = [list(_phases(*axis)) for axis in geometry]
    margins = [_margins_read(axis, size) for axis, size in zip(phases, image.dims[1:-1], strict=True)]
    image = channels_last(plan, at_precision(plan, image, node.group), margins)
    filter = plan.strided(at_precision(plan, filter))
    result = View.fresh(node.type.dtype, node.dims)
    if tuple(sum(phase.outputs for phase in axis) for axis in phases) != node.dims[1:-1]:
        plan.copy(bias.broadcast(result.dims), result)  # for the outputs that no tap reaches
    for phase in product(*phases):
        starts, outputs, first_taps, tap_steps, taps, first_inputs, input_steps = zip(*phase, strict=True)
        target = result.sliced((0, *starts, 0), (batch, *outputs, channels), (1, *window.strides, 1))
        corner = [first + before for first, (before, _) in zip(first_inputs, margins, strict=True)]
        windows = _windows(image, outputs, ir.Window.of(taps, dilations=input_steps), node.group, corner)
        weights = filter.sliced((0, *first_taps, 0), (channels, *taps, filter.dims[-1]), (1, *tap_steps, 1))
        multiply(plan, _factors(plan, windows, weights, target), bias, Epilogue())
    return result


def _margins_read(phases: Sequence[_Phase], size: int) -> tuple[int, int]:
    """How far the phases read before and after an axis of the image."""
    first = min((each.first_input + (each.taps - 1) * each.input_step for each in phases), default=0)
    end = max((each.first_input + each.outputs for each in phases), default=0)
    return max(-first, 0), max(end - size, 0)
