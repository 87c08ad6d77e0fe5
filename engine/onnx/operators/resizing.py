"""Resize. Each axis is resampled by itself, through a table of positions and weights made while importing."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from math import ceil, floor
from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Dims, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.registry import Call, choose, converts, require

_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_TIE_WIDTH = 1e-6  # a scale such as 0.3 has no exact float32, and so just misses its ties
_RADII = {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2}


@dataclass(frozen=True)
class _Axis:
    index: int
    size: int
    resized: int
    scale: float | Fraction  # exact if it comes from sizes
    region: tuple[float, float]

    def positions(self, transformation: str) -> Array:
        """Where each output samples the input, with ties where they belong.

        A scale that was given is a float32, and the arithmetic is then that of other runtimes.
        """
        if isinstance(self.scale, Fraction) and transformation != "tf_crop_and_resize":
            return self._exact_positions(self.scale, transformation)
        at, scale = build.arange(self.resized).astype(np.float32), np.float32(self.scale)
        last, gaps = self.size - 1, self.resized - 1
        start, end = map(np.float32, self.region)
        centred = (at + 0.5) / scale - 0.5
        cropped = start * last + at * (end - start) * last / gaps if gaps else at + (start + end) * last / 2
        formulas = {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + (self.size - self.resized / float(self.scale)) / 2,
            "pytorch_half_pixel": centred if gaps else at,
            "tf_half_pixel_for_nn": (at + 0.5) / scale,
            "align_corners": at * last / max(gaps, 1),
            "asymmetric": at / scale,
            "tf_crop_and_resize": cropped,
        }
        return np.asarray(choose("coordinate_transformation_mode", transformation, formulas), np.float64)

    def _exact_positions(self, scale: Fraction, transformation: str) -> Array:
        """Each is one quotient of whole numbers, so that a whole or a half comes out as one."""
        at, gaps = build.arange(self.resized).astype(np.float64), self.resized - 1
        new, old = scale.numerator, scale.denominator
        centres = (2 * at + 1) * old
        formulas = {
            "half_pixel": (centres - new, 2 * new),
            "half_pixel_symmetric": (centres - new + self.size * new - self.resized * old, 2 * new),
            "pytorch_half_pixel": (centres - new, 2 * new) if gaps else (at, 1),
            "tf_half_pixel_for_nn": (centres, 2 * new),
            "align_corners": (at * (self.size - 1), max(gaps, 1)),
            "asymmetric": (at * old, new),
        }
        dividends, divisor = choose("coordinate_transformation_mode", transformation, formulas)
        return np.asarray(dividends / divisor)

    @property
    def plain_positions(self) -> Array:
        """Where the typed graph's own resizing nodes sample."""
        return np.asarray(build.arange(self.resized) * self.size / self.resized)


def _cubic_weight(distance: Any, a: float) -> Any:
    """Keys' cubic convolution kernel, for distances of 0 and up."""
    near, far = (a + 2) * distance**3 - (a + 3) * distance**2 + 1, a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


@converts("Upsample")
def upsample(call: Call, x: Node, scales: Node | tuple[float, ...], *, mode: str) -> Node:
    axes = _axes(call, x, None, scales, None, (), "stretch")
    return _resample(x, axes, mode, coordinate_transformation_mode="asymmetric", nearest_mode="")


@converts("Resize")
def resize(
    call: Call,
    x: Node,
    roi: Node | None = None,
    scales: Node | None = None,
    sizes: Node | None = None,
    *,
    mode: str,
    axes: Dims = (),
    keep_aspect_ratio_policy: str = "stretch",
    **sampling: Any,
) -> Node:
    if call.version < 11 and roi is not None:
        return upsample(call, x, roi, mode=mode)  # the scales were the second input then
    crops = sampling["coordinate_transformation_mode"] == "tf_crop_and_resize"
    require(not crops or (roi and roi.type.size), "tf_crop_and_resize needs a roi")
    resized = _axes(call, x, roi if crops else None, scales, sizes, axes, keep_aspect_ratio_policy)
    return _resample(x, resized, mode, **sampling)


def _axes(
    call: Call, x: Node, roi: Node | None, scales: Any, sizes: Node | None, listed: Dims, policy: str
) -> list[_Axis]:
    """The axes that change."""
    indices = build.axes_of(listed or range(x.type.rank), x.type.rank)
    old, new = [x.dims[index] for index in indices], call.ints(sizes)
    factors = [] if scales is None else call.array(scales).ravel().tolist()
    require(
        sorted((len(new), len(factors))) == [0, len(old)], "expected a scale or else a size for each axis"
    )
    if factors:
        require(all(0 < factor < np.inf for factor in factors), "the scales must be positive")
        new = tuple(
            int(np.float32(size) * np.float32(factor)) for size, factor in zip(old, factors, strict=True)
        )
    else:
        require(
            all(size or not wanted for size, wanted in zip(old, new, strict=True)),
            "an empty axis cannot grow",
        )
        factors = [Fraction(wanted, size) if size else 1 for size, wanted in zip(old, new, strict=True)]
        policies = {"stretch": None, "not_larger": min, "not_smaller": max}
        if pick := choose("keep_aspect_ratio_policy", policy, policies):
            factors = [pick(factors)] * len(old)
            new = tuple(floor(size * factors[0] + Fraction(1, 2)) for size in old)
    require(min(new) >= 0, "the sizes must not be negative")
    regions = (
        [(0.0, 1.0)] * len(old) if roi is None else map(tuple, call.array(roi).reshape(2, -1).T.tolist())
    )
    axes = (_Axis(*fields) for fields in zip(indices, old, new, factors, regions, strict=True))
    return [axis for axis in axes if axis.scale != 1 or axis.region != (0, 1)]


def _resample(
    x: Node,
    axes: list[_Axis],
    mode: str,
    *,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    extrapolation_value: float = 0,
    **filtering: Any,
) -> Node:
    resized = {axis.index: axis.resized for axis in axes}
    shape = tuple(resized.get(index, size) for index, size in enumerate(x.dims))
    if 0 in shape:
        return build.full(x, 0, shape)
    positions = {axis: axis.positions(coordinate_transformation_mode) for axis in axes}
    if radius := choose("mode", mode, _RADII):
        y = _interpolate(x, shape, positions, radius, **filtering)
    else:
        y = _nearest(x, shape, positions, nearest_mode)
    for axis, at in positions.items():
        outside = (at < 0) | (at > axis.size - 1)
        if coordinate_transformation_mode == "tf_crop_and_resize" and outside.any():
            y = build.where(
                build.along(ir.Constant.of(outside), axis.index, len(shape)), extrapolation_value, y
            )
    return y


def _nearest(x: Node, shape: Dims, positions: dict[_Axis, Array], nearest_mode: str) -> Node:
    picks = {}
    for axis, at in positions.items():
        # Before there was a nearest_mode, shrinking rounded up and growing down.
        rounding = choose("nearest_mode", nearest_mode or ("ceil" if axis.scale < 1 else "floor"), _ROUNDINGS)
        if nearest_mode.startswith("round") and not isinstance(axis.scale, Fraction):
            halves = np.floor(at) + 0.5
            at = np.where(np.abs(at - halves) <= _TIE_WIDTH, halves, at)
        picks[axis] = np.clip(rounding(at), 0, axis.size - 1)
    if picks and all(np.array_equal(pick, np.floor(axis.plain_positions)) for axis, pick in picks.items()):
        return ir.ResizeNearest(x, shape)
    for axis, pick in picks.items():
        x = build.gather(x, pick, axis.index)
    return x


def _interpolate(
    x: Node,
    shape: Dims,
    positions: dict[_Axis, Array],
    radius: int,
    *,
    antialias: int = 0,
    exclude_outside: int = 0,
    cubic_coeff_a: float = -0.75,
) -> Node:
    is_plain = all(np.allclose(at, axis.plain_positions, 1e-6, 0) for axis, at in positions.items())
    if positions and is_plain and radius == 1 and not antialias and x.type.kind.is_float:
        return ir.ResizeBilinear(x, shape)
    y = build.widened(x)
    for axis, at in positions.items():
        stretch = max(float(1 / axis.scale), 1) if antialias else 1
        reach = ceil(radius * stretch)
        taps = np.floor(at) + build.arange(2 * reach)[:, None] + 1 - reach
        distances = np.abs(taps - at) / stretch
        weights = np.maximum(1 - distances, 0) if radius == 1 else _cubic_weight(distances, cubic_coeff_a)
        if exclude_outside:
            weights *= (taps >= 0) & (taps < axis.size)
        totals = weights.sum(0)
        weights /= np.where(totals == 0, 1, totals)
        terms = [
            build.mul(
                build.gather(y, tap, axis.index),
                build.along(build.constant(weight, y), axis.index, len(shape)),
            )
            for tap, weight in zip(np.clip(taps, 0, axis.size - 1), weights, strict=True)
        ]
        y = reduce(build.add, terms)
    if x.type.kind.is_integer:
        limits = np.iinfo(x.type.dtype)
        y = ir.Clip(ir.Round(y), limits.min, limits.max)
    return build.cast(y, x.type.kind)
