"""The rare kinds."""

from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.evaluation import semantics


@semantics.register
def _function(node: ir.RareFunction, x: Array) -> Any:
    return getattr(np, node.kind.lower())(x)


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
