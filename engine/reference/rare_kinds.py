"""The rare kinds."""

from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.evaluation import semantics


@semantics.register
def _function(node: ir.RareFunction, x: Array) -> Any:
    name = node.kind.lower()
    is_inverse = name.startswith(("asin", "acos", "atan"))  # NumPy 1 has these only as arcsin and so on
    return getattr(np, f"arc{name[1:]}" if is_inverse else name)(x)


@semantics.register
def _shift(node: ir.ShiftLeft | ir.ShiftRight, x: Array, amount: Array) -> Any:
    return x << amount if isinstance(node, ir.ShiftLeft) else x >> amount


@semantics.register
def _bit_cast(node: ir.BitCast, x: Array) -> Any:
    return x.view(np.uint8) != 0 if node.to is ir.ElemKind.BOOL else x.view(node.to.dtype)


@semantics.register
def _cumulative_product(node: ir.CumProd, x: Array) -> Any:
    return x.cumprod(node.axis, x.dtype)


@semantics.register
def _determinant(node: ir.Determinant, x: Array) -> Any:
    return np.linalg.det(x)


@semantics.register
def _fourier_transform(node: ir.FourierTransform, x: Array) -> Array:
    signal: Array = x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]
    forward, inverse = (np.fft.rfft, np.fft.irfft) if node.onesided else (np.fft.fft, np.fft.ifft)
    result = inverse(signal, node.length) if node.inverse else forward(signal, node.length)
    return np.stack([result.real, result.imag][: node.dims[-1]], -1)


_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


def _scrambled(x: Array) -> Array:
    """The output function of the generator SplitMix64."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> np.uint64(31)))


@semantics.register
def _random(node: ir.Random, key: Array) -> Any:
    state = np.zeros(1, np.uint64)
    for word in (*key.astype(np.uint64), np.uint64(node.stream)):
        state = _scrambled((state ^ word) + _GOLDEN_GAMMA)
    bits = _scrambled(state + np.arange(1, node.type.size + 1, dtype=np.uint64) * _GOLDEN_GAMMA)
    values = (bits >> np.uint64(40)) / 2**24
    if node.normal:  # by Box and Muller's transform
        turns = (bits & np.uint64(2**24 - 1)) / 2**24
        values = np.sqrt(-2 * np.log(1 - values)) * np.cos(2 * np.pi * turns)
    return values.astype(np.float32).astype(node.to.dtype).reshape(node.dims)
