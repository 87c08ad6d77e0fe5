"""Glow's `interpreter` namespace."""

from glowcfg.flags import Group, flag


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
