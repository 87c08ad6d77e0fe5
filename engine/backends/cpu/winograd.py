"""Winograd's 3x3 convolution: the pass that chooses it, and its steps. See `native/kernels/winograd.h`."""

from dataclasses import field
from functools import partial
from itertools import pairwise
from math import prod

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder, literal
from glowcfg.engine.backends.cpu.instructions import own_activation
from glowcfg.engine.backends.cpu.recognition import is_float32
from glowcfg.engine.backends.cpu.steps.factors import Factors, flipped
from glowcfg.engine.backends.cpu.steps.products import Epilogue, emit_product, multiply
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.ir import Array
from glowcfg.engine.passes.driver import Context, new_pass, rewrite
from glowcfg.engine.symbolic import ceil_div, roughly

USE_WINOGRAD = new_pass("UseWinograd")

_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}  # by the size of a square
_WIDEST_VECTOR = 16
_SCRATCH_FLOATS = 256 * 1024  # a larger image is taken in parts, which stay in the second-level cache

# Costs, in multiply-adds.
_READING_A_WEIGHT = 24  # from main memory, beside the work on it: 11 on a Zen 4 core, 35 on Ice Lake
_TRANSFORMING_A_VALUE = 12
_WORTHWHILE_SHARE = 0.8


@ir.op
class WinogradConvolution(ir.Convolution):
    size: int = field(kw_only=True)  # of a square of outputs


def _squares(node: ir.Node, size: int) -> tuple[int, int, int]:
    batch, height, width, _ = node.dims
    return batch, ceil_div(height, size), ceil_div(width, size)


def _cost(node: ir.Convolution, size: int) -> int:
    squares, inputs, outputs = roughly(prod(_squares(node, size))), node.input.dims[-1], node.dims[-1]
    products = inputs * outputs * max(squares, _READING_A_WEIGHT)
    return (size + 2) ** 2 * (products + squares * (inputs + outputs) * _TRANSFORMING_A_VALUE)


@rewrite(USE_WINOGRAD)
def choose_winograd(node: ir.Convolution, context: Context) -> ir.Node | None:
    """A plain 3x3 convolution with many channels needs up to four times fewer multiplications this way."""
    is_plain = node.window == ir.Window.of((3, 3), pads=node.window.pads) and node.group == 1
    if type(node) is not ir.Convolution or not is_plain or not isinstance(node.filter, ir.Constant):
        return None
    if not all(map(is_float32, (node, node.input))) or context.config.cpu.matmul_precision != "fp32":
        return None
    if node.input.dims[-1] % _WIDEST_VECTOR or node.dims[-1] % _WIDEST_VECTOR:
        return None
    # A window that holds only padding would get its neighbours' rounding errors.
    if max(node.window.pads) > 2:
        return None
    size = min(_POINTS, key=partial(_cost, node))
    direct = node.filter.type.size * max(roughly(prod(node.dims[:-1])), _READING_A_WEIGHT)
    if _cost(node, size) > _WORTHWHILE_SHARE * direct:
        return None
    return WinogradConvolution(node.input, filter=node.filter, bias=node.bias, **node.attributes, size=size)


def _filter_transform(size: int) -> Array:
    """[points, 9]: evaluates a filter at each point, over the point's Lagrange denominator."""
    points = _POINTS[size]
    rows = [np.power(at, range(3)) / prod(at - other for other in points if other != at) for at in points]
    line = np.array([*rows, [0, 0, 1]])
    return np.kron(line, line)


def _transformed(plan: Builder, filter: View, size: int) -> View:
    """[points, input channels, output channels]."""
    outputs, _, _, inputs = filter.dims
    matrix = literal(_filter_transform(size), filter.dtype)
    target = View.fresh(filter.dtype, (outputs, matrix.dims[0], inputs))
    factors = Factors(matrix.broadcast((outputs, *matrix.dims)), filter.grouped([0], [1, 2], [3]), target)
    fill = partial(multiply, factors=factors, bias=None, epilogue=Epilogue())
    return flipped(plan.derive(filter, f"Winograd {size}", target, fill).transposed((1, 0, 2)))


def _as_image(view: View) -> dict[str, object]:
    _, height, width, channels = view.dims
    return {"data": view, "height": height, "width": width, "channels": channels}


@emit_product.register
def _convolution(
    node: WinogradConvolution, plan: Builder, epilogue: Epilogue, image: View, filter: View, bias: View
) -> View:
    batch, down, across = _squares(node, node.size)
    image, weights = plan.dense(image), _transformed(plan, filter, node.size)
    (count, inputs, outputs), total = weights.dims, batch * down * across
    result = View.fresh(node.type.dtype, node.dims)
    top, left = node.window.pads[:2]

    def scratch(squares: int, channels: int) -> View:
        # The spare vector keeps a square's points from all falling into the same cache sets.
        spaced = View.fresh(result.dtype, (squares, count, channels + _WIDEST_VECTOR))
        return spaced.sliced((0, 0, 0), (squares, count, channels))

    def transform(first: int, points: View, **details: object) -> None:
        squares, _, channels = points.dims
        plan.call(
            "winograd",
            squares,
            2 * count * channels,
            input=_as_image(image),
            points=points,
            size=node.size,
            top=top,
            left=left,
            squares_down=down,
            squares_across=across,
            first_square=first,
            square_stride=points.strides[0],
            point_stride=points.strides[1],
            **details,
        )

    parts = ceil_div(
        roughly(total), max(_SCRATCH_FLOATS // (count * (inputs + outputs)), 4 * _READING_A_WEIGHT)
    )
    for first, end in pairwise(total * part // parts for part in range(parts + 1)):
        if end == first:
            continue
        before, after = (scratch(end - first, channels) for channels in (inputs, outputs))
        transform(first, before)
        multiply(
            plan,
            Factors(before.transposed((1, 0, 2)), weights, after.transposed((1, 0, 2))),
            None,
            Epilogue(),
        )
        transform(
            first,
            after,
            is_output=True,
            output=_as_image(result),
            filter=plan.dense(filter),
            bias=plan.dense(bias),
            residual=epilogue.residual,
            activation=epilogue.activation or own_activation(node),
        )
    return result
