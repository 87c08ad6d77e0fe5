"""Resize. Each axis is resampled by itself, through a table of positions and weights made while importing."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from math import ceil, floor
from typing import Any, NamedTuple

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array, Dims, Node
from glowcfg.engine.onnx.operators import build
from glowcfg.engine.onnx.operators.registry import OperatorCall, choose, converts, require

_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_TIE_WIDTH = 1e-6  # a scale such as 0.3 has no exact float32, and so just misses its ties
_RADII = {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2}


@dataclass(frozen=True)
class _ResizedAxis:
    index: int
    size: int
    resized: int
    factor: float | Fraction | None  # None if it is just the ratio of the sizes
    region: tuple[float, float]

    @property
    def scale(self) -> float | Fraction:
        """Exact if it comes from sizes."""
        if self.factor is not None:
            return self.factor
        return Fraction(int(self.resized), int(self.size)) if self.size else 1

    @property
    def changes(self) -> bool:
        is_scaled = self.size != self.resized if self.factor is None else bool(_differs_from_1(self.factor))
        return is_scaled or self.region != (0, 1)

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
        from_middle = at.astype(np.float64) - gaps / 2  # in float64, as in onnx's reference
        cropped = start * last + at * (end - start) * last / gaps if gaps else at + (start + end) * last / 2
        formulas = {
            "half_pixel": centred,
            "half_pixel_symmetric": from_middle / float(scale) + last / 2,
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
def upsample(call: OperatorCall, x: Node, scales: Node | tuple[float, ...], *, mode: str) -> Node:
    axes = _axes(call, x, None, scales, None, (), "stretch")
    return _resample(x, axes, mode, coordinate_transformation_mode="asymmetric", nearest_mode="")


@converts("Resize")
def resize(
    call: OperatorCall,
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
    call: OperatorCall, x: Node, roi: Node | None, scales: Any, sizes: Node | None, listed: Dims, policy: str
) -> list[_ResizedAxis]:
    """The axes that change."""
    indices = build.axes_of(listed or range(x.type.rank), x.type.rank)
    old, new = [x.dims[index] for index in indices], call.ints(sizes)
    factors = [] if scales is None else call.numbers(scales)
    require(
        sorted((len(new), len(factors))) == [0, len(old)], "expected a scale or else a size for each axis"
    )
    if factors:
        require(all(map(_is_positive, factors)), "the scales must be positive")
        new = tuple(_scaled(size, factor) for size, factor in zip(old, factors, strict=True))
    else:
        require(
            all(size or not wanted for size, wanted in zip(old, new, strict=True)),
            "an empty axis cannot grow",
        )
        factors = [None] * len(old)
        policies = {"stretch": None, "not_larger": min, "not_smaller": max}
        if pick := choose("keep_aspect_ratio_policy", policy, policies):
            factors = [symbolic.deferred(_common_ratio, pick, tuple(old), new)] * len(old)
            new = tuple(_rounded_product(size, factors[0]) for size in old)
    require(all(size >= 0 for size in new), "the sizes must not be negative")
    regions = (
        [(0.0, 1.0)] * len(old) if roi is None else map(tuple, call.array(roi).reshape(2, -1).T.tolist())
    )
    axes = (_ResizedAxis(*fields) for fields in zip(indices, old, new, factors, regions, strict=True))
    return [axis for axis in axes if axis.changes]


def _common_ratio(pick: Callable[..., Fraction], old: Dims, new: Dims) -> Fraction:
    return pick(
        Fraction(wanted, size) if size else Fraction(1) for size, wanted in zip(old, new, strict=True)
    )


@symbolic.per_size
def _rounded_product(size: int, ratio: Fraction) -> int:
    return floor(size * ratio + Fraction(1, 2))


@symbolic.per_size
def _differs_from_1(factor: float | Fraction) -> int:
    return int(factor != 1)


@symbolic.per_size
def _is_positive(factor: float) -> int:
    return int(0 < factor < np.inf)


def _scaled(size: int, factor: float) -> int:
    is_whole = not symbolic.varies(factor) and float(factor).is_integer()
    if symbolic.varies(size) and is_whole and size * int(factor) <= 2**24:
        return size * int(factor)  # as a formula, which the size of a skipped tensor may be found to equal
    return _scaled_in_float32(size, factor)


@symbolic.per_size
def _scaled_in_float32(size: int, factor: float) -> int:
    return int(np.float32(size) * np.float32(factor))


def _resample(
    x: Node,
    axes: list[_ResizedAxis],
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
    transformation = coordinate_transformation_mode
    if radius := choose("mode", mode, _RADII):
        y = _interpolate(x, shape, axes, transformation, radius, **filtering)
    else:
        y = _nearest(x, shape, axes, transformation, nearest_mode)
    if transformation != "tf_crop_and_resize":
        return y
    for axis in axes:
        outside = ir.tabulated(ir.Type(ir.ElemKind.BOOL, (axis.resized,)), _outside, axis)
        if not isinstance(outside, ir.Constant) or outside.array.any():
            y = build.where(build.along(outside, axis.index, len(shape)), extrapolation_value, y)
    return y


def _outside(axis: _ResizedAxis) -> Array:
    at = axis.positions("tf_crop_and_resize")
    return (at < 0) | (at > axis.size - 1)


def _picks(axis: _ResizedAxis, transformation: str, nearest_mode: str) -> Array:
    at = axis.positions(transformation)
    # Before there was a nearest_mode, shrinking rounded up and growing down.
    rounding = choose("nearest_mode", nearest_mode or ("ceil" if axis.scale < 1 else "floor"), _ROUNDINGS)
    if nearest_mode.startswith("round") and not isinstance(axis.scale, Fraction):
        halves = np.floor(at) + 0.5
        at = np.where(np.abs(at - halves) <= _TIE_WIDTH, halves, at)
    return np.asarray(np.clip(rounding(at), 0, axis.size - 1))


def _fixed(axes: list[_ResizedAxis]) -> tuple[_ResizedAxis, ...]:
    """None of them, if any varies."""
    return () if symbolic.varies(*axes) else symbolic.fixed(tuple(axes))


def _gathered(x: Node, axis: _ResizedAxis, table: Callable[..., Array], *settings: Any) -> Node:
    positions = ir.tabulated(ir.Type(ir.ElemKind.INT64, (axis.resized,)), table, axis, *settings)
    return ir.Gather(x, positions, axis.index)


def _nearest(x: Node, shape: Dims, axes: list[_ResizedAxis], *sampling: str) -> Node:
    fixed = _fixed(axes)
    if fixed and all(
        np.array_equal(_picks(axis, *sampling), np.floor(axis.plain_positions)) for axis in fixed
    ):
        return ir.ResizeNearest(x, shape)
    for axis in axes:
        x = _gathered(x, axis, _picks, *sampling)
    return x


class _Filter(NamedTuple):
    transformation: str
    radius: int
    antialiases: bool
    reach: int  # to each side, in taps
    excludes_outside: bool
    cubic_coefficient: float


def _stretch(axis: _ResizedAxis) -> float:
    """Antialiasing widens the filter by as much as the axis shrinks."""
    return max(float(1 / axis.scale), 1)


@symbolic.per_size
def _wide_reach(axis: _ResizedAxis, radius: int) -> int:
    return ceil(radius * _stretch(axis))


def _taps_and_weights(axis: _ResizedAxis, filter: _Filter) -> tuple[Array, Array]:
    """Both are [taps, outputs]."""
    at = axis.positions(filter.transformation)
    taps = np.floor(at) + build.arange(2 * filter.reach)[:, None] + 1 - filter.reach
    distances = np.abs(taps - at) / (_stretch(axis) if filter.antialiases else 1)
    is_linear = filter.radius == 1
    weights = (
        np.maximum(1 - distances, 0) if is_linear else _cubic_weight(distances, filter.cubic_coefficient)
    )
    if filter.excludes_outside:
        weights *= (taps >= 0) & (taps < axis.size)
    totals = weights.sum(0)
    return np.clip(taps, 0, axis.size - 1), weights / np.where(totals == 0, 1, totals)


def _tap_positions(axis: _ResizedAxis, filter: _Filter, tap: int | None = None) -> Array:
    positions = _taps_and_weights(axis, filter)[0]
    return positions if tap is None else np.array(positions[tap])


def _tap_weights(axis: _ResizedAxis, filter: _Filter, tap: int | None = None) -> Array:
    weights = _taps_and_weights(axis, filter)[1]
    return weights if tap is None else np.array(weights[tap])


def _filtered_tap_by_tap(x: Node, axis: _ResizedAxis, filter: _Filter) -> Node:
    """For a few taps, whose weighing and adding then fuse into one pass."""
    terms = []
    for tap in range(2 * filter.reach):
        weights = ir.tabulated(x.type.with_dims(axis.resized), _tap_weights, axis, filter, tap)
        sampled = _gathered(x, axis, _tap_positions, filter, tap)
        terms.append(build.mul(sampled, build.along(weights, axis.index, x.type.rank)))
    return reduce(build.add, terms)


def _filtered_at_once(x: Node, axis: _ResizedAxis, filter: _Filter) -> Node:
    """For any number of taps, which get an axis of their own."""
    dims, later_axes = (2 * filter.reach, axis.resized), x.type.rank - axis.index - 1
    positions = ir.tabulated(ir.Type(ir.ElemKind.INT64, dims), _tap_positions, axis, filter)
    weights = ir.tabulated(x.type.with_dims(*dims), _tap_weights, axis, filter)
    terms = build.mul(ir.Gather(x, positions, axis.index), build.reshape(weights, *dims, *[1] * later_axes))
    return build.reduce(ir.BatchedReduceAdd, terms, [axis.index], keepdims=False)


def _interpolate(
    x: Node,
    shape: Dims,
    axes: list[_ResizedAxis],
    transformation: str,
    radius: int,
    *,
    antialias: int = 0,
    exclude_outside: int = 0,
    cubic_coeff_a: float = -0.75,
) -> Node:
    fixed = _fixed(axes)
    is_plain = all(
        np.allclose(axis.positions(transformation), axis.plain_positions, 1e-6, 0) for axis in fixed
    )
    if fixed and is_plain and radius == 1 and not antialias and x.type.kind.is_float:
        return ir.ResizeBilinear(x, shape)
    y = build.widened(x)
    for axis in axes:
        if axis.size == 1:  # weights would turn an infinity into NaN
            y = _gathered(y, axis, _picks, transformation, "floor")
            continue
        reach = _wide_reach(axis, radius) if antialias else radius
        filter = _Filter(transformation, radius, bool(antialias), reach, bool(exclude_outside), cubic_coeff_a)
        y = (_filtered_at_once if antialias else _filtered_tap_by_tap)(y, axis, filter)
    if x.type.kind.is_integer:
        limits = np.iinfo(x.type.dtype)
        y = ir.Clip(ir.Round(y), limits.min, limits.max)
    return build.cast(y, x.type.kind)
