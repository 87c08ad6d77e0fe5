"""Loops."""

from collections.abc import Callable, Sequence

import numpy as np

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.reference.evaluation import evaluate_graph, semantics


def repeat(
    node: ir.Recurrence,
    body: Callable[[Sequence[Array]], Sequence[Array]],
    operands: Sequence[Array],
    results: Sequence[Array],
) -> None:
    """Fills the results. `body` takes the values of its parameters."""
    count, captured = len(node.initial), operands[len(node.initial) + len(node.sequences) :]
    states, sequences = operands[:count], operands[count : count + len(node.sequences)]
    for trip in range(len(sequences[0])):
        made = body([*states, *[each[trip, ...] for each in sequences], *captured])
        states = made[:count]
        for stack, row in zip(results[count:], made[count:], strict=True):
            stack[trip] = row
    for result, state in zip(results, states, strict=False):
        result[...] = state


@semantics.register
def _recurrence(node: ir.Recurrence, *operands: Array) -> tuple[Array, ...]:
    def body(values: Sequence[Array]) -> list[Array]:
        return evaluate_graph(node.body.nodes, dict(zip(node.body.parameters, values, strict=True)))

    results = tuple(np.empty(each.dims, each.dtype) for each in node.infer_results())
    repeat(node, body, operands, results)
    return results
