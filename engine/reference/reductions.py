"""Reductions and normalisations."""

from math import prod
from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.reference.elementwise import divide
from glowcfg.engine.reference.evaluation import semantics


def extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The lowest and highest values of a type: what an empty maximum and minimum give."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


def _sum(x: Array, axes: Dims) -> Any:
    # NumPy sums pairwise only along the innermost axis, and a plain float32 sum drifts.
    return x.sum(axes, _total_type(x), keepdims=True).astype(x.dtype)


def _total_type(x: Array) -> np.dtype[Any]:
    return np.dtype(np.float64) if x.dtype.kind == "f" else x.dtype


def _mean(x: Array, axes: Dims) -> Any:
    """In float64."""
    return x.sum(axes, np.float64, keepdims=True) / prod(x.shape[axis] for axis in axes)


@semantics.register
def _reduce_add(node: ir.BatchedReduceAdd, x: Array) -> Any:
    return _sum(x, node.axes).reshape(node.dims)


@semantics.register
def _reduce_mean(node: ir.BatchedReduceMean, x: Array) -> Any:
    if x.dtype.kind == "f":
        return _mean(x, node.axes).reshape(node.dims)
    total = x.sum(node.axes)  # NumPy sums narrow integers in 64 bits
    return divide(total, np.full_like(total, prod(x.shape[axis] for axis in node.axes)))


@semantics.register
def _reduce_prod(node: ir.BatchedReduceProd, x: Array) -> Any:
    return x.prod(node.axes, np.float64 if node.type.kind.is_float else x.dtype)


@semantics.register
def _reduce_max(node: ir.BatchedReduceMax, x: Array) -> Any:
    return x.max(node.axes, initial=extremes(x.dtype)[0])


@semantics.register
def _reduce_min(node: ir.BatchedReduceMin, x: Array) -> Any:
    return x.min(node.axes, initial=extremes(x.dtype)[1])


@semantics.register
def _batched_add(node: ir.BatchedAdd, batch: Array, slice: Array) -> Any:
    return batch + slice


@semantics.register
def _cumulative_sum(node: ir.CumSum, x: Array) -> Any:
    return x.cumsum(node.axis, _total_type(x))


@semantics.register
def _softmax(node: ir.SoftMax | ir.LogSoftMax, x: Array) -> Any:
    shifted = x - x.max(node.axis, keepdims=True, initial=-np.inf)
    powers = np.exp(shifted)
    if isinstance(node, ir.SoftMax):
        return powers / _sum(powers, (node.axis,))
    # The sum less the largest element's 1, which would round away what the small ones add.
    is_largest = (shifted == 0).astype(x.dtype)
    ties = _sum(is_largest, (node.axis,)) - 1
    return shifted - np.log1p(_sum(powers - is_largest, (node.axis,)) + ties)


@semantics.register
def _layer_normalization(node: ir.LayerNormalization, x: Array, scale: Array, bias: Array) -> Any:
    axes = tuple(range(x.ndim - scale.ndim, x.ndim))
    centred = x - _mean(x, axes)
    centred -= _mean(centred, axes)  # what rounding left of the mean
    return centred / np.sqrt(_mean(centred * centred, axes) + node.epsilon) * scale + bias


@semantics.register
def _batch_normalization(node: ir.BatchNormalization, x: Array, *parameters: Array) -> Any:
    shape = ir.with_axis((1,) * x.ndim, node.axis, x.shape[node.axis])
    scale, bias, mean, variance = (each.reshape(shape) for each in parameters)
    return (x.astype(np.float64) - mean) / np.sqrt(variance + node.epsilon) * scale + bias
