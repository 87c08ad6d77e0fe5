"""Recognising the loops that torch's two exporters write for an embedding bag.

One slices the indices for each bag and stacks the sums. The other gathers every row first, and appends
each bag's sum to a sequence. Both are read by their meaning, so names and order do not matter.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Node
from glowcfg.engine.onnx.operators import bags, build
from glowcfg.engine.onnx.operators.loop_terms import (
    Apply,
    BodyReader,
    Step,
    TableEntry,
    Term,
    Unreadable,
    axes_of,
    constants_of,
    number_of,
    sliced_range,
)
from glowcfg.engine.onnx.operators.registry import OperatorCall, Rows, Tensors, Value

_CONDITION, _SEQUENCE = "condition", "sequence"


@dataclass(frozen=True)
class _Bag:
    """The rows that one iteration takes, or their sum."""

    table: Node
    indices: Node
    weights: Node | None
    start: TableEntry
    end: TableEntry
    widens: bool = False  # the rows are summed as float32, whatever the table holds
    rows: Term = None  # what is summed
    mean: bool = False
    last_counts_to_end: bool = False  # the last mean divides by the indices left, wherever the bag ends


def pooled_bags(
    call: OperatorCall, limit: Node | None, condition: Node | None, initial: tuple[Value, ...], body: Any
) -> list[Value] | None:
    """The loop's outputs as one embedding node gives them, or None if the loop does anything else."""
    trips = None if limit is None else number_of(limit)
    if (limit and trips is None) or (condition and not number_of(condition)):
        return None
    variables: list[Term] = [_SEQUENCE if each == () else _counter(each) for each in initial]
    if not all(variables) or len(body.outputs) - variables.count(Step()) != 2:
        return None
    try:
        scope = dict(zip(body.inputs, [Step(), _CONDITION, *variables], strict=False))
        proceed, *results = BodyReader(call).read(body, scope)
    except Unreadable:
        return None
    if (trips := _trip_count(proceed, trips)) is None:
        return None
    outputs: list[Value | None] = []
    for variable, result in zip([*variables, None], results, strict=False):
        match variable, result:
            case Step(), Step(1, 0):
                outputs.append(ir.tabulated(ir.Type(ir.ElemKind.INT64, ()), ir.listing, trips))
            case str(), Apply("SequenceInsert", (str() as sequence, row)) if sequence == _SEQUENCE:
                sums = _sums(row, trips, keepdims=True)
                outputs.append(sums and _rows_of(sums))
            case None, _:
                outputs.append(_sums(result, trips, keepdims=False))
            case _:
                return None
    return None if None in outputs else [each for each in outputs if each is not None]


def _rows_of(whole: Node) -> Value:
    return Rows(whole) if symbolic.varies(whole.dims[0]) else Rows(whole).spelled_out()


def rejoined(tensors: Tensors) -> Node | None:
    """The tensor whose rows these are, in order."""
    whole = tensors[0].input if isinstance(tensors[0], ir.Slice) else None
    if whole is None or whole.dims[:1] != (len(tensors),):
        return None
    rows = [(each.input, each.starts[0], each.dims) for each in tensors if isinstance(each, ir.Slice)]
    return whole if rows == [(whole, at, (1, *whole.dims[1:])) for at in range(len(tensors))] else None


def _counter(initial: Value) -> Step | None:
    is_scalar = isinstance(initial, Node) and initial.type == ir.Type(ir.ElemKind.INT64, ())
    return Step() if is_scalar and number_of(initial) == 0 else None


def _trip_count(proceed: Term, limit: int | None) -> int | None:
    match proceed:
        case Apply("Less", (Step(offset), bound)) if (count := number_of(bound)) is not None:
            trips = max(_as_integer(count) - offset + 1, 1)
            return trips if limit is None else max(min(trips, _as_integer(limit)), 0)
    goes_on = proceed == _CONDITION or number_of(proceed)
    return max(_as_integer(limit), 0) if goes_on and limit is not None else None


def _as_integer(number: Any) -> int:
    return number if isinstance(number, symbolic.Size) else int(number)


def _average(count: int, trips: int) -> float | None:
    return None if symbolic.varies(count, trips) or not trips else count / trips


def _sums(row: Term, trips: int, keepdims: bool) -> Node | None:
    bag = _pooled(row, trips, keepdims)
    if bag is None or not (edges := _edges(bag.start, bag.end, trips)):
        return None
    count = bag.indices.dims[0]
    table = build.cast(bag.table, ir.ElemKind.FLOAT) if bag.widens else bag.table
    weights = bag.weights or build.full(table, 1, (count,))
    match edges:
        case ir.Concat((offsets, end)) if constants_of(end) == [count]:
            sums = ir.EmbeddingBag(table, weights, bag.indices, offsets, mean=bag.mean)
            return replace(sums, average_length=_average(count, trips))
    sums = ir.EmbeddingBag(
        table, weights, bag.indices, edges, True, mean=bag.mean, average_length=_average(count, max(trips, 1))
    )
    if not bag.last_counts_to_end or not trips or (constants_of(edges) or [None])[-1] == count:
        return sums
    start, end = (build.take_range(edges, 0, at, 1) for at in (trips - 1, trips))
    lengths = (ir.Sub(end, start), build.maximum(build.sub(count, start), 1))
    share = ir.Div(*(build.cast(each, sums.type.kind) for each in lengths))
    return build.mul(sums, build.along(build.pad_axis(share, 0, trips - 1, 0, 1), 0, sums.type.rank))


def _edges(start: TableEntry, end: TableEntry, trips: int) -> Node | None:
    """Where each bag starts and the last one ends, if each does end where the next starts."""
    if not all(0 <= each.offset <= each.values.dims[0] - trips for each in (start, end)):
        return None
    if not trips:
        return ir.Constant.of([0], np.int64)
    if isinstance(start.values, ir.Constant) and isinstance(end.values, ir.Constant):
        starts, ends = start.values.array[start.offset :][:trips], end.values.array[end.offset :][:trips]
        return ir.Constant.of(np.append(starts[:1], ends)) if (starts[1:] == ends[:-1]).all() else None
    (values, first), (others, second) = map(_within_whole, (start, end))
    is_index = values.type.kind in (ir.ElemKind.INT32, ir.ElemKind.INT64)
    follows = others is values and second == first + 1
    return build.take_range(values, 0, first, trips + 1) if is_index and follows else None


def _within_whole(entry: TableEntry) -> tuple[Node, int]:
    values, offset = entry.values, entry.offset
    while isinstance(values, ir.Slice):
        offset += values.starts[0]
        values = values.input
    return values, offset


def _pooled(term: Term, trips: int, keepdims: bool) -> _Bag | None:
    match term:
        case Apply("ReduceSum" | "ReduceMean", (rows, *_), attributes) if axes_of(term) == [0]:
            bag = _rows(rows) if bool(attributes["keepdims"]) == keepdims else None
            return bag and replace(bag, rows=rows, mean=term.op_type == "ReduceMean")
        case Apply(
            "If", (Apply("Equal", (TableEntry() as one, TableEntry() as other)), Node() as zeros, rest)
        ):
            bag = _pooled(rest, trips, keepdims)
            is_empty = bag and {one, other} == {bag.start, bag.end}
            return (
                bag if bag and is_empty and _is_zeros(zeros, (1,) * keepdims + bag.table.dims[1:]) else None
            )
        case Apply("If", (Apply("Equal", (Step(0), number)), last, others)) if number_of(number) == trips - 1:
            bag, total = _pooled(others, trips, keepdims), _divided_by_indices_left(last, trips, keepdims)
            if bag and total and (bag.mean, total.mean) == (True, False) and bag.rows is total.rows:
                return replace(bag, last_counts_to_end=True)
    return None


def _divided_by_indices_left(term: Term, trips: int, keepdims: bool) -> _Bag | None:
    """The sum in `total / left if left > 0 else total`, where `left` counts from the bag's start on."""
    match term:
        case Apply(
            "If",
            (
                Apply("Greater", (Apply("Sub", (count, start)) as left, zero)),
                Apply("Div", (total, Apply("Cast" | "CastLike", (divisor, *_)))),
                undivided,
            ),
        ) if divisor is left and undivided is total and number_of(zero) == 0:
            bag = _pooled(total, trips, keepdims)
            return bag if bag and (number_of(count), start) == (bag.indices.dims[0], bag.start) else None
    return None


def _is_zeros(x: Node, dims: ir.Dims) -> bool:
    is_zero = x.value == 0 if isinstance(x, ir.Splat) else isinstance(x, ir.Constant) and not x.array.any()
    return is_zero and x.dims == dims


def _segment(term: Term) -> tuple[Node, TableEntry, TableEntry] | None:
    match sliced_range(term):
        case Node() as x, TableEntry(rank=1) as start, TableEntry(rank=1) as end:
            return x, start, end
    return None


def _rows(term: Term) -> _Bag | None:
    match term:
        case Apply("Gather", (Node() as table, indices), {"axis": 0}) if table.type.kind.is_float:
            segment = _segment(indices)
            return (
                _Bag(table, segment[0], None, *segment[1:]) if segment and segment[0].type.rank == 1 else None
            )
        case Apply("Mul", (one, other)):
            return _weighted(one, other) or _weighted(other, one)
    if not (segment := _segment(term)):
        return None
    x, start, end = segment
    rows = bags.weighted_rows(x.input if isinstance(x, ir.ConvertTo) and x.to is ir.ElemKind.FLOAT else x)
    if not rows or rows.gather.indices.type.rank != 1:
        return None
    return _Bag(rows.gather.data, rows.gather.indices, rows.weights, start, end, isinstance(x, ir.ConvertTo))


def _weighted(rows: Term, factor: Term) -> _Bag | None:
    match factor:
        case Apply("Unsqueeze", (part, *_)) if axes_of(factor) in ([1], [-1]):
            bag, segment = _rows(rows), _segment(part)
            if bag and segment and bag.weights is None and bag.table.type.rank == 2:
                fits = (segment[0].dims, *segment[1:]) == (bag.indices.dims, bag.start, bag.end)
                return replace(bag, weights=segment[0]) if fits else None
    return None
