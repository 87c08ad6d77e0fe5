"""Branches and loops. A loop is unrolled, unless its trips vary with a size."""

from functools import partial
from typing import Any

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Dims, Node
from glowcfg.engine.onnx.operators import bag_loops, build
from glowcfg.engine.onnx.operators.build import axis_of
from glowcfg.engine.onnx.operators.registry import OperatorCall, Tensors, Value, converts, require
from glowcfg.engine.onnx.operators.varying_loops import repeated

MAX_TRIPS = 10_000
_TOO_LONG = f"it runs more than {MAX_TRIPS:,} times, which is the limit for unrolling a loop"


@converts("If")
def branch(call: OperatorCall, condition: Node, *, then_branch: Any, else_branch: Any) -> list[Value]:
    return call.run_subgraph(then_branch if call.scalar(condition) else else_branch, [])


@converts("Loop")
def loop(
    call: OperatorCall, limit: Node | None = None, condition: Node | None = None, *initial: Value, body: Any
) -> list[Value]:
    # A body may declare its iteration number and its condition as scalars, or with one axis.
    count_dims, condition_dims = ((1,) if name in body.vectors else () for name in body.inputs[:2])
    if not count_dims and (bags := bag_loops.pooled_bags(call, limit, condition, initial, body)):
        return bags
    trips = None if limit is None else call.integer(limit)
    proceed = condition or ir.Constant.of(True)
    if proceed.type.size == 1 and proceed.dims != condition_dims:
        proceed = build.reshape(proceed, *condition_dims)
    if trips is not None and symbolic.varies(trips) and call.scalar(proceed):
        counts = build.reshape(build.positions(trips := max(trips, 0)), trips, *count_dims)
        if kept := repeated(call, partial(_trip, call, body, proceed), initial, [counts]):
            return [*kept]
    trips = symbolic.fixed(trips)
    carried = list(initial)
    scanned: list[list[Node]] = []

    def run_body() -> list[Any]:
        count = ir.Constant.of(np.full(count_dims, len(scanned), np.int64))
        return call.run_subgraph(body, [count, proceed, *carried])

    while (trips is None or len(scanned) < trips) and call.scalar(proceed):
        require(len(scanned) < MAX_TRIPS, _TOO_LONG)
        earlier, (proceed, *results) = proceed, run_body()
        carried = results[: len(initial)]
        scanned.append(results[len(initial) :])
        if trips is not None and proceed is earlier:  # so nothing ends the loop early
            call.foresee(min(trips, MAX_TRIPS) - len(scanned))
    if scanned or len(call.outputs) == len(initial):
        return [*carried, *(build.stack(column, 0) for column in zip(*scanned, strict=True))]
    return [*carried, *(_none_of(each, 0) for each in run_body()[1 + len(initial) :])]


def _trip(
    call: OperatorCall, body: Any, proceed: Node, carried: list[Node], counts: list[Node]
) -> list[Value] | None:
    """None if anything may end the loop early."""
    goes_on, *results = call.run_subgraph(body, [*counts, proceed, *carried])
    return results if goes_on is proceed or build.uniform_value(goes_on) else None


def _none_of(element: Node, axis: int) -> Node:
    """A stack of no such elements."""
    return build.full(element, 0, (*element.dims[:axis], 0, *element.dims[axis:]))


@converts("Scan")
def scan(call: OperatorCall, *operands: Any, body: Any, num_scan_inputs: int, **layout: Dims) -> list[Node]:
    if call.version >= 9:
        return _scan(call, body, operands[:-num_scan_inputs], operands[-num_scan_inputs:], **layout)
    lengths, *batched = operands  # at first, every operand had a batch axis
    require(lengths is None, "sequence_lens is not supported; export the model for opset 9 or later")
    entries = ([build.take_one(each, 0, index) for each in batched] for index in range(batched[0].dims[0]))
    backward = layout.get("directions", ())
    results = (
        _scan(call, body, tuple(entry[:-num_scan_inputs]), tuple(entry[-num_scan_inputs:]), backward)
        for entry in entries
    )
    return [build.stack(column, 0) for column in zip(*results, strict=True)]


def _scan(
    call: OperatorCall,
    body: Any,
    initial: Tensors,
    inputs: Tensors,
    scan_input_directions: Dims = (),
    scan_input_axes: Dims = (),
    scan_output_directions: Dims = (),
    scan_output_axes: Dims = (),
) -> list[Node]:
    sources = []
    zeros = (0,) * len(inputs)
    for x, axis, backward in zip(
        inputs, scan_input_axes or zeros, scan_input_directions or zeros, strict=True
    ):
        moved = build.move_axis(x, axis_of(axis, x.type.rank), 0)
        sources.append(build.flip(moved, 0) if backward else moved)
    steps = sources[0].dims[0]
    require(all(each.dims[0] == steps for each in sources), "the scanned inputs must have one length")
    if symbolic.varies(steps):
        kept = repeated(
            call, lambda states, rows: call.run_subgraph(body, [*states, *rows]), initial, sources
        )
        if kept:
            stacks, zeros = kept[len(initial) :], (0,) * (len(kept) - len(initial))
            laid_out = zip(stacks, scan_output_axes or zeros, scan_output_directions or zeros, strict=True)
            return kept[: len(initial)] + [
                build.move_axis(build.flip(x, 0) if backward else x, 0, axis_of(axis, x.type.rank))
                for x, axis, backward in laid_out
            ]
    require(steps <= MAX_TRIPS, _TOO_LONG)
    states, scanned = list(initial), []
    for step in range(max(steps, 1)):  # an empty scan still needs the body's types
        elements = (build.take_one(x, 0, step) if steps else build.full(x, 0, x.dims[1:]) for x in sources)
        results = call.run_subgraph(body, [*states, *elements])
        states = results[: len(initial)] if steps else states
        scanned.append(results[len(initial) :])
        call.foresee(steps - len(scanned))
    zeros = (0,) * len(scanned[0])
    layouts = zip(scan_output_axes or zeros, scan_output_directions or zeros, strict=True)
    for column, (axis, backward) in zip(zip(*scanned, strict=True), layouts, strict=True):
        axis = axis_of(axis, column[0].type.rank + 1)
        states.append(
            build.stack(column[::-1] if backward else column, axis) if steps else _none_of(column[0], axis)
        )
    return states
