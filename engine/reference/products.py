"""Matrix products."""

from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.evaluation import semantics


@semantics.register
def _product(node: ir.MatMul | ir.BatchMatMul, lhs: Array, rhs: Array) -> Any:
    return lhs @ rhs


@semantics.register
def _fully_connected(node: ir.FullyConnected, x: Array, weights: Array, bias: Array) -> Any:
    return x @ weights + bias
