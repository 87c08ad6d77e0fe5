"""Quantizing constants. The integers stay recipes, and the scales are worked out once for all plans."""

from functools import partial
from typing import NamedTuple

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.flags.quantization import Schema
from glowcfg.engine.ir import Array, ElemKind, Node
from glowcfg.engine.precision import parameters
from glowcfg.engine.precision.rebuilder import serving, succeeding


class ByChannel(NamedTuple):
    steps: ir.Constant
    scales: ir.Constant
    offsets: ir.Constant


def channel_steps(values: Array, scales: Array, offsets: Array) -> Array:
    """`values` in int8, with a scale and offset for each entry of their first axis."""
    column = (-1,) + (1,) * (values.ndim - 1)
    steps: Array = np.rint(values / scales.reshape(column) + offsets.reshape(column).astype(np.float32))
    return steps.clip(-128, 127).astype(np.int8)


class Weights:
    """Weights are symmetric under every schema, since an offset would cost each product a second sum."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._extremes: dict[bytes, tuple[Array, Array]] = {}

    def are_finite(self, constant: ir.Constant) -> bool:
        return bool(constant.type.size and np.isfinite(self._rows_of(constant)).all())

    def whole(self, constant: ir.Constant) -> Node:
        lows, highs = self._rows_of(constant)
        scale = parameters.symmetric_scales(self._schema, lows.min(), highs.max()).item()
        return _stored(constant, ir.Quantization(ElemKind.INT8Q, scale, 0))

    def by_channel(self, constant: ir.Constant) -> ByChannel:
        """With a scale for each entry of the first axis."""
        scales = ir.Constant.of(parameters.symmetric_scales(self._schema, *self._rows_of(constant)))
        offsets = ir.Constant.of(np.zeros(scales.dims, np.int32))
        type = constant.type.with_kind(ElemKind.INT8Q)
        compute = partial(channel_steps, scales=scales.array, offsets=offsets.array)
        payload = ir.Payload.derive(f"by channel, {self._schema}", compute, [constant.payload], type.nbytes)
        steps = succeeding(constant, ir.Constant(type, payload))
        return ByChannel(steps, serving(constant, scales), serving(constant, offsets))

    def bias(self, constant: ir.Constant, product_scale: float) -> Node:
        magnitude = float(np.abs(self._rows_of(constant)).max())
        return _stored(constant, parameters.choose_for_bias(self._schema, product_scale, magnitude))

    def _rows_of(self, constant: ir.Constant) -> tuple[Array, Array]:
        """The lowest and highest value in each entry of the first axis."""
        key = constant.payload.key
        if key not in self._extremes:
            array, others = constant.array, tuple(range(1, constant.type.rank))
            self._extremes[key] = array.min(others), array.max(others)
        return self._extremes[key]


def _stored(constant: ir.Constant, quantization: ir.Quantization) -> Node:
    return succeeding(constant, reference.fold(ir.Quantize(constant, quantization)))
