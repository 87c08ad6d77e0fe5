"""Glow's `interpreter` namespace."""

from glowcfg import Group, flag
from glowcfg.engine.flags.marks import FlagScope
from glowcfg.engine.flags.needs import device


class InterpreterFlags(Group):
    """The NumPy Interpreter."""

    lower_batch_matmul: bool = flag(
        True,
        "Lowers BatchMatMul to one MatMul for each batch of a fixed number. False runs it as one node.",
        name="glow_interpreter_lower_batch_matmul",
        aliases=["LowerBatchMatMul"],
        needs=[device("Interpreter")],
        marks=[FlagScope("BatchMatMul nodes")],
    )
    lower_layer_normalization: bool = flag(
        True,
        "Lowers LayerNormalization to reductions and arithmetic. False runs it as one node.",
        name="glow_interpreter_lower_layer_normalization",
        aliases=["LowerLayerNormalization"],
        needs=[device("Interpreter")],
        marks=[FlagScope("LayerNormalization nodes")],
    )
