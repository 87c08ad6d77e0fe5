"""The one way to the kernel for the common depthwise convolutions. See `native/kernels/sliding.h`."""

from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.backends.cpu.builder import Builder
from glowcfg.engine.backends.cpu.instructions import C_TYPES, Instruction
from glowcfg.engine.backends.cpu.steps.factors import KernelCall
from glowcfg.engine.backends.cpu.views import View
from glowcfg.engine.backends.native import lib
from glowcfg.engine.symbolic import ceil_div, per_size, surely_less, varies

_LOWEST = 3  # taps down; with fewer, a row in the ring is hardly used again
_NARROWEST = 5  # outputs in a row; with fewer, most of a strip would be wasted
_BAND_VALUES = 64 * 1024  # that each panel of a band reads, and finds in the second-level cache
_ROWS_PER_REPEATED_ROW = 12  # neighbouring bands both make the rows of the input that they share
_UNITS_PER_THREAD = 4


def is_depthwise(node: ir.Node) -> bool:
    return isinstance(node, ir.Convolving) and 1 < node.group == node.dims[-1] == node.input.dims[-1]


def can_slide(node: ir.Convolving) -> bool:
    window = node.window
    if not is_depthwise(node) or window.dilations != (1, 1) or varies(window.kernels, window.strides):
        return False
    fits = _LOWEST <= window.kernels[0] <= lib.GC_SLIDING_TAPS and window.kernels[1] in (3, 5, 7)
    return fits and window.strides[1] in (1, 2) and not surely_less(node.dims[2], _NARROWEST)


def repays_copying(window: ir.Window) -> bool:
    """Whether floats that are in memory already are worth moving to the kernel's ring."""
    return window.taps > 3 * 3


def slide(
    node: ir.Convolving,
    plan: Builder,
    source: View | KernelCall,
    filter: View,
    bias: View,
    activation: Instruction,
) -> View:
    """The source is the image, channels-last and strided, or else the product that makes it.

    The filter and the bias are float32. The image and the result may also be quantized to bytes.
    """
    result = plan.place_for(node.type)
    (images, height, _, channels), window = node.dims, node.window
    operations = 2 * result.size * window.taps
    if isinstance(source, View):
        arguments: dict[str, Any] = {"input": source}
        arguments["image_stride"], arguments["row_stride"], arguments["pixel_stride"], _ = source.strides
        row_values, repeated_rows = node.input.dims[2] * channels, 0
    else:
        arguments = {"expansion": source.gemm}
        row_values = node.input.dims[2] * source.gemm["depth"]
        repeated_rows = max(window.kernels[0] - window.strides[0], 0)
        operations += source.operations
    panels = images * ceil_div(channels, plan.processor.tile.columns)
    band_rows = _band_rows(
        height, window.strides[0], row_values, repeated_rows, panels, plan.processor.threads
    )
    units = panels * ceil_div(height, band_rows)
    plan.call(
        "sliding",
        units,
        1 + operations // units // 16,
        operations,
        **arguments,
        weights=plan.dense(filter.grouped([1, 2, 3], [0])),
        bias=plan.dense(bias),
        output=result,
        output_stride=result.line_stride,
        input_encoding=_encoding(node.input.type),
        output_encoding=_encoding(node.type),
        down=_along(0, node),
        across=_along(1, node),
        channels=channels,
        band_rows=band_rows,
        activation=activation,
    )
    return result


def _encoding(of_type: ir.Type) -> dict[str, Any]:
    if not of_type.kind.is_quantized:
        return {"type": lib.GC_FLOAT32}
    return {"type": C_TYPES[ir.ElemKind.of(of_type.dtype)], "scale": of_type.scale, "offset": of_type.offset}


def _along(axis: int, node: ir.Convolving) -> dict[str, int]:
    return {
        "inputs": node.input.dims[1 + axis],
        "outputs": node.dims[1 + axis],
        "taps": node.window.kernels[axis],
        "step": node.window.strides[axis],
        "before": node.window.pads[axis],
    }


@per_size
def _band_rows(height: int, step: int, row_values: int, repeated_rows: int, panels: int, threads: int) -> int:
    """Threads share out the rows where that is cheap, as the products before and after them do."""
    wanted = max(ceil_div(height * step * row_values, _BAND_VALUES), threads)
    if threads > 1:
        wanted = max(wanted, ceil_div(threads * _UNITS_PER_THREAD, panels))
    affordable = height * step // max(repeated_rows * _ROWS_PER_REPEATED_ROW, 4)
    bands = max(min(wanted, affordable), ceil_div(threads, panels))
    if bands > threads:
        bands -= bands % threads
    return ceil_div(height, bands)
