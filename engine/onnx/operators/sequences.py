"""Sequences of tensors. Importing leaves nothing of them, unless a script has to hold one, as arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.onnx.operators import bag_loops, build
from glowcfg.engine.onnx.operators.build import axis_of
from glowcfg.engine.onnx.operators.registry import OperatorCall, Rows, Tensors, Value, converts, require
from glowcfg.engine.symbolic import ceil_div

_TensorT = TypeVar("_TensorT")


def _place(position: int, length: int, last: int) -> int:
    require(-length <= position <= last, f"position {position} is outside a sequence of {length}")
    return position + length if position < 0 else position


def _element(tensors: tuple[_TensorT, ...], position: int) -> _TensorT:
    return tensors[_place(position, len(tensors), len(tensors) - 1)]


def _inserted(tensors: tuple[_TensorT, ...], tensor: _TensorT, position: int | None) -> tuple[_TensorT, ...]:
    index = len(tensors) if position is None else _place(position, len(tensors), len(tensors))
    return (*tensors[:index], tensor, *tensors[index:])


def _erased(tensors: tuple[_TensorT, ...], position: int) -> tuple[_TensorT, ...]:
    index = _place(position, len(tensors), len(tensors) - 1)
    return (*tensors[:index], *tensors[index + 1 :])


@converts("SequenceEmpty", "SequenceConstruct")
def sequence_of(call: OperatorCall, *tensors: Node, dtype: int = 0) -> Tensors:
    return tensors


@converts("SequenceAt")
def sequence_at(call: OperatorCall, tensors: Tensors, position: Node) -> Node:
    return _element(tensors, call.integer(position))


@converts("SequenceInsert")
def sequence_insert(
    call: OperatorCall, tensors: Tensors, tensor: Node, position: Node | None = None
) -> Tensors:
    return _inserted(tensors, tensor, None if position is None else call.integer(position))


@converts("SequenceErase")
def sequence_erase(call: OperatorCall, tensors: Tensors, position: Node | None = None) -> Tensors:
    return _erased(tensors, -1 if position is None else call.integer(position))


@converts("SequenceLength")
def sequence_length(call: OperatorCall, tensors: Tensors) -> Node:
    return ir.Constant.of(len(tensors), np.int64)


@converts("SequenceMap")
def sequence_map(call: OperatorCall, tensors: Tensors, *others: Value, body: Any) -> list[Tensors]:
    columns = (each if isinstance(each, tuple) else (each,) * len(tensors) for each in others)
    results = [call.run_subgraph(body, row) for row in zip(tensors, *columns, strict=True)]
    return [tuple(row[index] for row in results) for index in range(len(call.outputs))]


@converts("SplitToSequence")
def split_to_sequence(
    call: OperatorCall, x: Node, split: Node | None = None, *, axis: int, keepdims: int
) -> Tensors:
    axis = axis_of(axis, x.type.rank)
    length = x.dims[axis]
    if split is not None and split.dims:
        return tuple(build.split(x, axis, call.ints(split)))
    size = 1 if split is None else call.integer(split)
    _check_parts(length, size)
    if _drops_axis(size, keepdims):
        return tuple(build.take_one(x, axis, index) for index in range(length))
    count = ceil_div(length, size)
    if symbolic.varies(size):  # as for torch's chunk, where many lengths share the count
        count = symbolic.settled(count)
    return tuple(
        build.take_range(x, axis, at * size, symbolic.smaller(size, length - at * size))
        for at in range(count)
    )


def _check_parts(length: int, size: int) -> None:
    require(size > 0, "the parts' size must be positive")
    require(
        length <= size * ir.MAX_NODES, f"there would be more than {ir.MAX_NODES:,} parts, which is the limit"
    )


def _drops_axis(size: int, keepdims: int) -> bool:
    """The standard ignores `keepdims` once a size is given. But torch's unbind gives 1, and needs it."""
    return not keepdims and size == 1


@converts("ConcatFromSequence")
def concat_from_sequence(call: OperatorCall, tensors: Tensors | Rows, *, axis: int, new_axis: int) -> Node:
    if isinstance(tensors, Rows):
        if axis == new_axis == 0:
            return tensors.whole
        tensors = tensors.spelled_out()
    require(tensors, "the sequence is empty")
    if axis == new_axis == 0 and (whole := bag_loops.rejoined(tensors)):
        return whole
    return (build.stack if new_axis else build.concat)(
        tensors, axis_of(axis, tensors[0].type.rank + new_axis)
    )


@dataclass(frozen=True)
class HeldSequence:
    """A sequence between a script's segments. Its bytes are tallied, since a loop asks on every trip."""

    arrays: tuple[Array, ...]
    nbytes: int

    @classmethod
    def of(cls, *arrays: Array) -> "HeldSequence":
        return cls(arrays, sum(each.nbytes for each in arrays))

    def inserted(self, array: Array, position: Array | None = None) -> "HeldSequence":
        own = np.require(array, requirements=["OWNDATA"])  # a view would keep more bytes than it counts
        place = None if position is None else position.item()
        return HeldSequence(_inserted(self.arrays, own, place), self.nbytes + own.nbytes)

    def erased(self, position: Array | None = None) -> "HeldSequence":
        place = -1 if position is None else position.item()
        return HeldSequence(_erased(self.arrays, place), self.nbytes - self.arrays[place].nbytes)

    def joined(self, *, axis: int, new_axis: int) -> Array:
        require(self.arrays, "the sequence is empty")
        axis = axis_of(axis, self.arrays[0].ndim + new_axis)
        return np.stack(self.arrays, axis) if new_axis else np.concatenate(self.arrays, axis)


def _split_array(x: Array, split: Array | None = None, *, axis: int, keepdims: int) -> HeldSequence:
    axis = axis_of(axis, x.ndim)
    length = x.shape[axis]
    if split is not None and split.ndim:
        sizes = split.tolist()
        fits = sum(sizes) == length and all(size >= 0 for size in sizes)
        require(fits, f"parts of {sizes} do not add up to {length}")
        return HeldSequence.of(*np.split(x, np.cumsum(sizes)[:-1], axis))
    size = 1 if split is None else split.item()
    _check_parts(length, size)
    parts = np.split(x, range(size, length, size), axis) if length else []
    return HeldSequence.of(*(each.squeeze(axis) if _drops_axis(size, keepdims) else each for each in parts))


#: The same operators on arrays. Each has one result.
ON_ARRAYS: dict[str, Callable[..., Array | HeldSequence]] = {
    "ConcatFromSequence": HeldSequence.joined,
    "Identity": lambda sequence: sequence,
    "SequenceAt": lambda sequence, position: _element(sequence.arrays, position.item()),
    "SequenceConstruct": HeldSequence.of,
    "SequenceEmpty": lambda dtype=0: HeldSequence.of(),
    "SequenceErase": HeldSequence.erased,
    "SequenceInsert": HeldSequence.inserted,
    "SequenceLength": lambda sequence: np.array(len(sequence.arrays), np.int64),
    "SplitToSequence": _split_array,
}
