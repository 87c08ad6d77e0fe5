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
