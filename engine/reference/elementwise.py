"""Element-wise nodes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.evaluation import semantics
from glowcfg.engine.reference.faults import division_by_zero
from glowcfg.engine.reference.quantization import dequantize, quantize


def erf(x: Array) -> Array:
    """NumPy has no erf."""
    return np.fromiter(map(math.erf, x.ravel().tolist()), np.float64, x.size).reshape(x.shape)


def sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def leaky_relu(x: Array, slope: Array | float) -> Array:
    return np.where(x < 0, x * slope, x)


def clip(x: Array, low: float, high: float) -> Any:
    if x.dtype.kind in "iu":  # a bound may be infinite, or beyond the type
        limits = np.iinfo(x.dtype)
        low, high = (int(min(max(bound, limits.min), limits.max)) for bound in (low, high))
    return np.minimum(np.maximum(x, low), high)


def divide(lhs: Array, rhs: Array) -> Any:
    return lhs / rhs if lhs.dtype.kind == "f" else (lhs - np.fmod(lhs, rhs)) // rhs


def _floor_divide(lhs: Array, rhs: Array) -> Any:
    return np.floor(lhs / rhs) if lhs.dtype.kind == "f" else lhs // rhs


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind == "f":
        return np.power(base, exponent)
    # A negative power of an integer rounds toward zero, which leaves only those of 1 and -1.
    negative = exponent < 0
    return np.where(
        negative & (np.abs(base) != 1), 0, np.power(base, np.where(negative, exponent & 1, exponent))
    )


_FUNCTIONS: dict[type[ir.Node], Callable[..., Any]] = {
    ir.Add: np.add,
    ir.Sub: np.subtract,
    ir.Mul: np.multiply,
    ir.Div: divide,
    ir.FloorDiv: _floor_divide,
    ir.Fmod: np.fmod,
    ir.Modulo: np.mod,
    ir.Pow: _power,
    ir.Max: np.maximum,
    ir.Min: np.minimum,
    ir.PRelu: leaky_relu,
    ir.And: np.bitwise_and,
    ir.Or: np.bitwise_or,
    ir.Xor: np.bitwise_xor,
    ir.CmpEQ: np.equal,
    ir.CmpNEQ: np.not_equal,
    ir.CmpLT: np.less,
    ir.CmpLTE: np.less_equal,
    ir.Not: np.invert,
    ir.Neg: np.negative,
    ir.Abs: np.abs,
    ir.Sign: np.sign,
    ir.Floor: np.floor,
    ir.Ceil: np.ceil,
    ir.Round: np.rint,
    ir.Sqrt: np.sqrt,
    ir.Reciprocal: np.reciprocal,
    ir.Exp: np.exp,
    ir.Log: np.log,
    ir.Sin: np.sin,
    ir.Cos: np.cos,
    ir.Erf: erf,
    ir.Tanh: np.tanh,
    ir.Sigmoid: sigmoid,
    ir.Relu: lambda x: np.maximum(x, 0),
    ir.Swish: lambda x: x * sigmoid(x),
    ir.HardSwish: lambda x: x * clip(x / 6 + 0.5, 0, 1),
    ir.SoftPlus: lambda x: np.logaddexp(x, 0),
    ir.Select: np.where,
    ir.RescaleQuantized: lambda x: x,
}


@semantics.register
def _function(node: ir.Elementwise, *operands: Array) -> Any:
    divides = isinstance(node, ir.Div | ir.FloorDiv | ir.Fmod | ir.Modulo)
    if divides and node.type.kind.is_integer and not operands[1].all():
        raise division_by_zero(node)
    return _FUNCTIONS[type(node)](*operands)


@semantics.register
def _gelu(node: ir.Gelu, x: Array) -> Any:
    if node.approximate:
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


@semantics.register
def _leaky_relu(node: ir.LeakyRelu, x: Array) -> Array:
    return leaky_relu(x, node.alpha)


@semantics.register
def _clip(node: ir.Clip, x: Array) -> Any:
    return clip(x, node.low, node.high)


@semantics.register
def _convert(node: ir.ConvertTo, x: Array) -> Array:
    if node.input.type.kind.is_float and node.to.is_integer and node.to.dtype.itemsize < 8:
        x = x.astype(np.int64)  # so that a value beyond a narrow type wraps, as it does in the kernels
    return x.astype(node.to.dtype)


@semantics.register
def _quantize(node: ir.Quantize, x: Array) -> Array:
    return quantize(x, node.type)


@semantics.register
def _dequantize(node: ir.Dequantize, steps: Array) -> Array:
    return dequantize(steps, node.input.type).astype(node.to.dtype)
