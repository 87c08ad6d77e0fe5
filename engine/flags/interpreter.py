"""Glow's `interpreter` namespace."""

from typing import ClassVar

from glowcfg import Group, flag
from glowcfg.engine.flags.scopes import Scope, Scopes, device


class InterpreterFlags(Group):
    """The NumPy Interpreter."""

    lower_batch_matmul: bool = flag(
        True,
        "Lowers BatchMatMul to one MatMul for each batch. False runs it as one node.",
        name="glow_interpreter_lower_batch_matmul",
        aliases=["LowerBatchMatMul"],
    )
    lower_layer_normalization: bool = flag(
        True,
        "Lowers LayerNormalization to reductions and arithmetic. False runs it as one node.",
        name="glow_interpreter_lower_layer_normalization",
        aliases=["LowerLayerNormalization"],
    )

    _scopes: ClassVar[Scopes] = {
        "lower_batch_matmul": Scope("BatchMatMul nodes", device("Interpreter")),
        "lower_layer_normalization": Scope("LayerNormalization nodes", device("Interpreter")),
    }
