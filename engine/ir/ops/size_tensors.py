"""Tensors whose values depend on the inputs' sizes alone. Where those are fixed, a Constant serves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from glowcfg.engine import symbolic
from glowcfg.engine.ir.node import GraphError, Node, op
from glowcfg.engine.ir.storage import Constant
from glowcfg.engine.ir.types import Array, Type


@op
class Tabulated(Node):
    """`function(*arguments)`, which NumPy works out once for each set of sizes."""

    declared: Type
    function: Callable[..., ArrayLike]
    arguments: tuple[Any, ...]

    def infer(self) -> Type:
        return self.declared


def tabulate(of_type: Type, function: Callable[..., ArrayLike], arguments: tuple[Any, ...]) -> Array:
    array = np.require(
        np.asarray(function(*arguments)).astype(of_type.dtype, copy=False), None, ["C", "ALIGNED"]
    )
    if array.size != of_type.size:
        raise GraphError(f"a table of {list(array.shape)} is declared as {of_type}")
    return array.reshape(of_type.dims)


def tabulated(of_type: Type, function: Callable[..., ArrayLike], *arguments: Any) -> Node:
    """The tensor that a plain function makes of sizes. The arguments are hashable, and all it depends on."""
    if symbolic.varies(of_type, arguments):
        return Tabulated(of_type, function, arguments)
    of_type, arguments = symbolic.fixed((of_type, arguments))
    return Constant.of(tabulate(of_type, function, arguments))


def listing(*values: Any) -> ArrayLike:
    """The `function` of a table that just lists its arguments, as a shape does."""
    return values
