"""Recognising rows that are gathered from a table, perhaps weighted, and summed: an embedding bag."""

from collections import Counter
from math import prod
from typing import NamedTuple

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Node
from glowcfg.engine.onnx.operators import build


class WeightedRows(NamedTuple):
    gather: ir.Gather
    weights: Node | None  # in the shape of the indices


def weighted_rows(x: Node) -> WeightedRows | None:
    """What `x` is made of, if it is floating-point rows of a table, each times at most one number."""
    if isinstance(x, ir.Gather):
        return WeightedRows(x, None) if x.axis == 0 and x.type.kind.is_float else None
    if not isinstance(x, ir.Mul):
        return None
    for rows, factor in ((x.lhs, x.rhs), (x.rhs, x.lhs)):
        if not isinstance(rows, ir.Gather) or not weighted_rows(rows):
            continue
        shape = rows.indices.dims
        source = factor.input if isinstance(factor, ir.Broadcast) else factor
        if isinstance(source, ir.Splat):
            return WeightedRows(rows, None if source.value == 1 else build.full(source, source.value, shape))
        dims = (1,) * (x.type.rank - source.type.rank) + source.dims
        if prod(dims[len(shape) :]) == 1:
            if isinstance(source, ir.Constant) and (source.array == 1).all():
                return WeightedRows(rows, None)
            return WeightedRows(rows, build.broadcast(build.reshape(source, *dims[: len(shape)]), shape))
    return None


def recognise_bags(function: ir.Function) -> None:
    """Make one node of each sum or mean over the last axis of a Gather's indices."""
    reductions: list[ir.Reduction] = function.of_kind(ir.BatchedReduceAdd, ir.BatchedReduceMean)
    copies = Counter(node.origins for node in reductions)  # those of an unrolled loop stay as they are
    for node in reductions:
        rows = weighted_rows(node.input)
        if not rows or not isinstance(rows.gather.data, ir.Storage):
            continue
        is_sum, size = isinstance(node, ir.BatchedReduceAdd), node.input.type.size
        # The mean of nothing is NaN, and a bag's is 0.
        if not (is_sum and symbolic.is_loose(size)) and not size:
            continue
        indices = rows.gather.indices
        is_private = function.has_one_use(node.input) and function.has_one_use(rows.gather)
        if is_private and copies[node.origins] == 1 and node.axes == (indices.type.rank - 1,):
            bags = _equal_bags(rows, mean=not is_sum)
            origins = tuple(dict.fromkeys(rows.gather.origins + node.input.origins + node.origins))
            result = build.reshape(bags, *node.dims)
            for each in ir.post_order([result], skip=function.__contains__):
                each.named("", origins)
            function.replace(node, result)
            if not function.find(rows.gather.name):
                function.rename(bags, rows.gather.name)


def _equal_bags(rows: WeightedRows, mean: bool) -> Node:
    table, indices = rows.gather.data, rows.gather.indices
    *batch, length = indices.dims
    flat = build.reshape(indices, indices.type.size)
    lengths = ir.tabulated(ir.Type(ir.ElemKind.INT32, (prod(batch),)), np.full, prod(batch), length)
    mode = ir.LengthsMode.AllOne if symbolic.same(length, 1) else ir.LengthsMode.Variable
    average = None if symbolic.varies(length) else float(length)
    if rows.weights is None:
        return ir.SparseLengthsSum(table, flat, lengths, lengths_mode=mode, average_length=average, mean=mean)
    weights = build.reshape(rows.weights, *flat.dims)
    return ir.SparseLengthsWeightedSum(
        table, weights, flat, lengths, lengths_mode=mode, average_length=average, mean=mean
    )
