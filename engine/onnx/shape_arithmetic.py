"""Works out small tensors element by element, where some elements are sizes that vary."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from glowcfg.engine import ir, reference, symbolic
from glowcfg.engine.symbolic import Deferred, Size

Numbers: TypeAlias = list[Any]
"""In row-major order. A whole number that varies is a `Size`, and any other that varies is `Deferred`."""

MAX_ELEMENTS = 256
_MOVES = (ir.Reshape, ir.Transpose, ir.Broadcast, ir.Slice, ir.StridedSlice, ir.Concat, ir.Tile)
_ON_WHOLE_NUMBERS: dict[type[ir.Node], Callable[..., Any]] = {
    ir.Add: operator.add,
    ir.Sub: operator.sub,
    ir.Mul: operator.mul,
    ir.Neg: operator.neg,
    ir.Abs: abs,
    ir.Max: symbolic.larger,
    ir.Min: symbolic.smaller,
    ir.CmpEQ: operator.eq,
    ir.CmpNEQ: operator.ne,
    ir.CmpLT: operator.lt,
    ir.CmpLTE: operator.le,
    **dict.fromkeys((ir.ConvertTo, ir.Floor, ir.Ceil, ir.Round), lambda x: x),
}
_FOLDS: dict[type[ir.Node], Callable[[int, int], int]] = {
    ir.BatchedReduceAdd: operator.add,
    ir.BatchedReduceProd: operator.mul,
    ir.BatchedReduceMax: symbolic.larger,
    ir.BatchedReduceMin: symbolic.smaller,
}


def is_listing(node: object) -> bool:
    return isinstance(node, ir.Tabulated) and node.function is ir.listing


def is_small(node: ir.Node) -> bool:
    return not symbolic.varies(node.dims) and node.type.size <= MAX_ELEMENTS


def evaluate(node: ir.Node, operands: Sequence[Numbers]) -> Numbers | None:
    """None if this kind of node is beyond it."""
    if isinstance(node, ir.Tabulated) and is_listing(node):
        return list(node.arguments)
    if any(each.type.kind.is_quantized for each in (node, *node.operands)):
        return None
    if isinstance(node, _MOVES):
        return _moved(node, operands)
    if isinstance(node, ir.Gather) or (
        isinstance(node, ir.ScatterData) and node.mode is ir.ScatterMode.REPLACE
    ):
        return _moved(node, operands, indices_at=1)
    if isinstance(node, ir.Select):
        return [lhs if condition else rhs for condition, lhs, rhs in zip(*operands, strict=True)]
    if isinstance(node, ir.Elementwise):
        return [_element(node, values) for values in zip(*operands, strict=True)]
    if type(node) in _FOLDS and node.type.size == 1 and node.type.kind.is_integer and operands[0]:
        total = reduce(_FOLDS[type(node)], operands[0])
        return [total] if _holds(node.type, total) else None
    return None


def _moved(node: ir.Node, operands: Sequence[Numbers], indices_at: int | None = None) -> Numbers:
    """The reference moves the elements' positions about."""
    elements: Numbers = []
    arrays = []
    for at, (operand, numbers) in enumerate(zip(node.operands, operands, strict=True)):
        if at == indices_at:
            values = np.array([int(each) for each in numbers], np.int64)
        else:
            values = np.arange(len(elements), len(elements) + len(numbers))
            elements += numbers
        arrays.append(values.reshape(operand.dims))
    return [elements[at] for at in reference.evaluate(node, *arrays).ravel().tolist()]


def _is_whole(value: Any) -> bool:
    return isinstance(value, Size | int) or (isinstance(value, float) and value.is_integer() and value != 0)


def _holds(of_type: ir.Type, value: int) -> bool:
    """Whether the type has this very number, so that arithmetic in it neither wraps nor rounds."""
    if of_type.kind.is_integer:
        limits = np.iinfo(of_type.dtype)
        return int(limits.min) <= value <= int(limits.max)
    most = {ir.ElemKind.FLOAT: 2**24, ir.ElemKind.FLOAT64: 2**53}.get(of_type.kind, 256)
    return -most <= value <= most and value != 0  # the sign of a zero is no whole number's


def _element(node: ir.Node, values: Sequence[Any]) -> Any:
    if symbolic.varies(*values) and all(map(_is_whole, values)):
        exact = _exactly(node, [each if isinstance(each, Size) else int(each) for each in values])
        if exact is not None:
            return bool(exact) if node.type.kind is ir.ElemKind.BOOL else exact
    stand_ins = (ir.Touch(each.type.with_dims()) for each in node.operands)
    scalar = _ScalarFunction(
        repr((node.kind, node.attributes, [each.type.kind for each in node.operands])),
        node.with_operands(*stand_ins),
    )
    if node.type.kind is ir.ElemKind.BOOL:
        return bool(symbolic.per_size(scalar)(*values))
    return (
        symbolic.per_size(scalar)(*values)
        if node.type.kind.is_integer
        else symbolic.deferred(scalar, *values)
    )


def _exactly(node: ir.Node, values: Sequence[int]) -> int | None:
    result = None
    if type(node) in _ON_WHOLE_NUMBERS:
        result = _ON_WHOLE_NUMBERS[type(node)](*values)
    elif isinstance(node, ir.Div | ir.FloorDiv | ir.Modulo | ir.Fmod) and values[0] >= 0 and values[1] > 0:
        if isinstance(node, ir.Modulo | ir.Fmod):
            result = values[0] % values[1]
        else:
            result = values[0] // values[1] if node.type.kind.is_integer else symbolic.exact_quotient(*values)
    if result is None or node.type.kind is ir.ElemKind.BOOL:
        return result
    return result if _holds(node.type, result) else None


@dataclass(frozen=True)
class _ScalarFunction:
    """An element-wise node, as a function of plain numbers."""

    meaning: str
    node: ir.Node = field(compare=False)

    def __call__(self, *values: Any) -> Any:
        arrays = (np.array(x, each.type.dtype) for x, each in zip(values, self.node.operands, strict=True))
        result = reference.evaluate(self.node, *arrays).item()
        return int(result) if isinstance(result, bool) else result


def whole_number(value: Any) -> Any:
    """A deferred number as a size, if it is whole."""
    return truncated(value) if isinstance(value, Deferred) and _has_no_fraction(value) else value


def truncated(value: Any) -> int:
    return value if isinstance(value, Size) else symbolic.per_size(int)(value)


@symbolic.per_size
def _has_no_fraction(value: Any) -> int:
    return int(float(value).is_integer())
