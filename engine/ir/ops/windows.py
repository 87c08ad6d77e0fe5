"""Convolutions and pools. Images are channels-last: [batch, *spatial axes, channels]."""

from dataclasses import dataclass
from math import isnan, prod

import numpy as np

from glowcfg.engine.ir.enums import ConvolutionLayout, FusedActivation
from glowcfg.engine.ir.node import Computation, Node, op
from glowcfg.engine.ir.ops.products import require_bias
from glowcfg.engine.ir.types import Array, Dims, Type
from glowcfg.phrases import counted

_ACTIVATION_ARITY = {FusedActivation.CLIP: 2, FusedActivation.LEAKY_RELU: 1}
_MAX_PADDED_ELEMENTS = 2**28
_PADDED_GROWTH = 8  # so many times a node's own tensors, which the devices' memory bounds, are allowed on top


@dataclass(frozen=True)
class Window:
    """How a kernel slides over the spatial axes. `pads` lists every beginning, then every end."""

    kernels: Dims
    strides: Dims
    pads: Dims
    dilations: Dims

    @classmethod
    def of(cls, kernels: Dims, strides: Dims = (), pads: Dims = (), dilations: Dims = ()) -> "Window":
        ones = (1,) * len(kernels)
        return cls(kernels, strides or ones, pads or (0, 0) * len(kernels), dilations or ones)

    @property
    def rank(self) -> int:
        return len(self.kernels)

    @property
    def taps(self) -> int:
        return prod(self.kernels)

    @property
    def margins(self) -> list[tuple[int, int]]:
        """The padding before and after, for each spatial axis."""
        return list(zip(self.pads[: self.rank], self.pads[self.rank :], strict=True))

    @property
    def spans(self) -> Dims:
        """How far the dilated kernel reaches along each axis."""
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.kernels, self.dilations, strict=True))

    def starts(self, axis: int, positions: int) -> Array:
        """Where the first tap lies along a spatial axis, at each position. The image begins at 0."""
        return np.arange(positions) * self.strides[axis] - self.pads[axis]

    def taps_inside(self, axis: int, positions: int, size: int) -> Array:
        """As [2, positions]: where the run of taps that touch the image begins and ends."""
        starts, gap = self.starts(axis, positions), self.dilations[axis]
        return np.asarray(np.clip([-(starts // gap), -((starts - size) // gap)], 0, self.kernels[axis]))


@op
class Windowed(Computation):
    input: Node

    @property
    def layout(self) -> ConvolutionLayout:
        return ConvolutionLayout.NTHWC if self.input.type.rank == 5 else ConvolutionLayout.NHWC

    def axes_under(self, window: Window) -> list[tuple[int, int, int, int]]:
        """For each spatial axis: its size, the kernel's span, the stride and the total padding."""
        ranks = {window.rank, len(window.strides), len(window.dilations), len(window.pads) / 2}
        fits = window.rank > 0 and ranks == {self.input.type.rank - 2}
        self.require(fits, "each spatial axis needs a kernel size, a stride, a dilation and two pads")
        positive = all(size > 0 for size in window.kernels + window.strides + window.dilations)
        self.require(positive, "kernel sizes, strides and dilations must be positive")
        padding = map(sum, window.margins)
        return list(zip(self.input.dims[1:-1], window.spans, window.strides, padding, strict=True))

    def positions_of(self, window: Window) -> Dims:
        """How many times the window fits along each spatial axis."""
        axes = self.axes_under(window)
        self.require(all(pad >= 0 for pad in window.pads), "pads must not be negative")
        fits = all(span <= size + padding for size, span, _, padding in axes)
        self.require(fits, f"a kernel that spans {list(window.spans)} is larger than the padded input")
        return tuple((size + padding - span) // stride + 1 for size, span, stride, padding in axes)

    def require_affordable_padding(self, window: Window, image: Type, other: Type) -> None:
        """Kernels hold `image` with its padding, which a long stride or kernel keeps out of both types."""
        axes = zip(image.dims[1:-1], window.margins, strict=True)
        spatial = (max(before, 0) + size + max(after, 0) for size, (before, after) in axes)
        padded = prod(max(size, 1) for size in (image.dims[0], *spatial, image.dims[-1]))
        limit = _MAX_PADDED_ELEMENTS + _PADDED_GROWTH * (image.size + other.size)
        self.require(
            padded <= limit,
            f"pads of {list(window.pads)} give an image of {padded:,} elements, where the limit is {limit:,}",
        )


@op
class Filtered(Windowed):
    """`filter` is [output channels, *kernel, input channels / group]."""

    filter: Node
    bias: Node
    window: Window
    group: int = 1

    def filtered_type(self, spatial: Dims) -> Type:
        filter = self.filter.type
        self.require(filter.kind is self.input.type.kind, "the input and filter must have one element type")
        self.require(filter.dims[1:-1] == self.window.kernels, "the filter must have the kernel's shape")
        fits = self.group > 0 and filter.dims[0] % self.group == 0
        fits = fits and filter.dims[-1] * self.group == self.input.dims[-1]
        self.require(
            fits, f"the filter's channels do not match the input's in {counted(self.group, 'group')}"
        )
        result = self.input.type.with_dims(self.input.dims[0], *spatial, filter.dims[0])
        require_bias(self, self.bias, result)
        return result


@op
class Convolving(Filtered):
    activation: FusedActivation = FusedActivation.NONE
    activation_args: tuple[float, ...] = ()

    def infer(self) -> Type:
        arity = _ACTIVATION_ARITY.get(self.activation, 0)
        self.require(
            len(self.activation_args) == arity, f"{self.activation.name} takes {counted(arity, 'argument')}"
        )
        bounds = self.activation_args if self.activation is FusedActivation.CLIP else ()
        self.require(not any(map(isnan, bounds)), "a bound may not be NaN")
        result = self.filtered_type(self.positions_of(self.window))
        self.require_affordable_padding(self.window, self.input.type, result)
        return result


@op
class Convolution(Convolving):
    """A convolution of an NHWC image."""

    def infer(self) -> Type:
        self.require(self.input.type.rank == 4, "the input must be NHWC")
        return super().infer()


@op
class Convolution3D(Convolving):
    """A convolution of an NTHWC volume."""

    def infer(self) -> Type:
        self.require(self.input.type.rank == 5, "the input must be NTHWC")
        return super().infer()


@op
class ConvTranspose(Filtered):
    """Each input value adds a scaled copy of the filter to the output. Pads crop; negative ones extend."""

    def infer(self) -> Type:
        axes = self.axes_under(self.window)
        spatial = tuple((size - 1) * stride + span - padding for size, span, stride, padding in axes)
        self.require(
            all(size > 0 for size in spatial + self.input.dims[1:-1]),
            "the input and result must not be empty",
        )
        result = self.filtered_type(spatial)
        self.require_affordable_padding(self.window, result, self.input.type)
        return result


@op
class Pool(Windowed):
    window: Window

    def infer(self) -> Type:
        spatial = self.positions_of(self.window)
        result = self.input.type.with_dims(self.input.dims[0], *spatial, self.input.dims[-1])
        # A pool never stores its padding, so only its offsets need a bound, and one plane gives that.
        plane = result.with_dims(1, *self.input.dims[1:-1], 1)
        self.require_affordable_padding(self.window, plane, result)
        return result


@op
class MaxPool(Pool):
    """The largest element under the window. Padding never wins."""


@op
class AvgPool(Pool):
    """The mean under the window."""

    count_pads: bool = True  # padding counts as zeros, instead of being left out
