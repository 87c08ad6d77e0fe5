"""Sequences of tensors. Importing leaves nothing of them, unless a script has to hold one, as arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.onnx.operators import bag_loops, build
from glowcfg.engine.onnx.operators.build import axis_of
from glowcfg.engine.onnx.operators.registry import OperatorCall, Rows, Tensors, Value, converts, require
from glowcfg.engine.symbolic import ceil_div


def _place(position: int, length: int, last: int) -> int:
    require(-length <= position <= last, f"position {position} is outside a sequence of {length}")
    return position + length if position < 0 else position


@converts("SequenceEmpty", "SequenceConstruct")
def sequence_of(call: OperatorCall, *tensors: Node, dtype: int = 0) -> Tensors:
    return tensors


@converts("SequenceAt")
def sequence_at(call: OperatorCall, tensors: Tensors, position: Node) -> Node:
    return tensors[_place(call.integer(position), len(tensors), len(tensors) - 1)]


@converts("SequenceInsert")
def sequence_insert(
    call: OperatorCall, tensors: Tensors, tensor: Node, position: Node | None = None
) -> Tensors:
    index = len(tensors) if position is None else _place(call.integer(position), len(tensors), len(tensors))
    return (*tensors[:index], tensor, *tensors[index:])


@converts("SequenceErase")
def sequence_erase(call: OperatorCall, tensors: Tensors, position: Node | None = None) -> Tensors:
    index = _place(-1 if position is None else call.integer(position), len(tensors), len(tensors) - 1)
    return (*tensors[:index], *tensors[index + 1 :])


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
    """A sequence between a script's segments. Appending takes constant time, as loops do it on each trip."""

    shared: list[Array]  # it begins with this sequence's arrays; a longer sequence may have appended more
    length: int
    nbytes: int

    @classmethod
    def of(cls, *arrays: Array) -> "HeldSequence":
        return cls(list(arrays), len(arrays), sum(each.nbytes for each in arrays))

    @property
    def arrays(self) -> tuple[Array, ...]:
        return tuple(self.shared[: self.length])

    def at(self, position: Array) -> Array:
        return self.shared[_place(position.item(), self.length, self.length - 1)]

    def inserted(self, array: Array, position: Array | None = None) -> "HeldSequence":
        own = np.require(array, requirements=["OWNDATA"])  # a view would keep more bytes than it counts
        index = self.length if position is None else _place(position.item(), self.length, self.length)
        arrays = self.shared if index == len(self.shared) else self.shared[: self.length]
        arrays.insert(index, own)
        return HeldSequence(arrays, self.length + 1, self.nbytes + own.nbytes)

    def erased(self, position: Array | None = None) -> "HeldSequence":
        arrays = self.shared[: self.length]
        gone = arrays.pop(_place(-1 if position is None else position.item(), self.length, self.length - 1))
        return HeldSequence(arrays, self.length - 1, self.nbytes - gone.nbytes)

    def joined(self, *, axis: int, new_axis: int) -> Array:
        require(self.length, "the sequence is empty")
        axis = axis_of(axis, self.shared[0].ndim + new_axis)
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
    "SequenceAt": HeldSequence.at,
    "SequenceConstruct": HeldSequence.of,
    "SequenceEmpty": lambda dtype=0: HeldSequence.of(),
    "SequenceErase": HeldSequence.erased,
    "SequenceInsert": HeldSequence.inserted,
    "SequenceLength": lambda sequence: np.array(sequence.length, np.int64),
    "SplitToSequence": _split_array,
}
