"""Judging an output only where one of the inputs is not zero, as an attention mask has it."""

from collections.abc import Mapping

import numpy as np

from glowcfg.engine.ir import Array, TensorSpec
from glowcfg.engine.onnx import Model


def covers(model: Model, mask: str, output: str, inputs: Mapping[str, Array], result: Array) -> bool:
    """Whether the mask's axes are the output's first. An axis of the mask with size 1 stands for any."""
    if mask not in inputs or not 0 < inputs[mask].ndim <= result.ndim:
        return False
    sizes = zip(inputs[mask].shape, result.shape, strict=False)
    declared = zip(_declared(model.inputs[mask]), _declared(model.outputs[output]), strict=False)
    # A length that varies may happen to equal a fixed width, such as that of a pooled embedding.
    is_by_chance = any(
        isinstance(ours, str) and isinstance(theirs, int) and theirs != 1 for ours, theirs in declared
    )
    is_stretched = any(
        isinstance(ours, str) and size == 1 and other != 1
        for ours, size, other in zip(
            _declared(model.inputs[mask]), inputs[mask].shape, result.shape, strict=False
        )
    )
    return all(ours in (1, theirs) for ours, theirs in sizes) and not (is_by_chance or is_stretched)


def _declared(spec: TensorSpec) -> tuple[int | str, ...]:
    return spec.dims or ()


def masked(values: Array, mask: Array) -> Array:
    """Floats keep their shape, with 0 under the mask's zeros. Of integers only the others are left."""
    shown = np.broadcast_to(mask != 0, values.shape[: mask.ndim])
    if values.dtype.kind in "biu":
        return np.asarray(values[shown])
    return np.where(
        shown.reshape(shown.shape + (1,) * (values.ndim - mask.ndim)), values, values.dtype.type(0)
    )


def possible_masks(inputs: Mapping[str, Array]) -> list[str]:
    """The inputs that are zero in places. Those of only 0 and 1 come first, and other floats are left out."""
    partly_zero = [name for name, array in inputs.items() if array.any() and not array.all()]
    binary = [name for name in partly_zero if ((inputs[name] == 0) | (inputs[name] == 1)).all()]
    return [
        *binary,
        *(name for name in partly_zero if name not in binary and inputs[name].dtype.kind in "iu"),
    ]
