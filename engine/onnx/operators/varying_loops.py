"""Building a loop whose number of trips varies, from the function that would unroll one trip."""

from collections.abc import Callable, Sequence

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.onnx.known_values import ValuesNeeded
from glowcfg.engine.onnx.operators.registry import OperatorCall, Value

#: The passes for precision do not look inside a loop, and nodes of these kinds need them.
_NARROW_FLOATS = (ElemKind.FLOAT16, ElemKind.BFLOAT16)


def repeated(
    call: OperatorCall,
    trip: Callable[[list[Node], list[Node]], Sequence[Value] | None],
    initial: Sequence[Value],
    sequences: Sequence[Node],
) -> list[Node] | None:
    """The last states, and then the stacked outputs. None if the loop can only be unrolled.

    `trip` takes the states and a row of each sequence, and gives the next states and then its outputs.
    """
    firsts = [each for each in initial if isinstance(each, Node)]
    if len(firsts) < len(initial):
        return None
    states = [_parameter(call, each.type) for each in firsts]
    rows = [_parameter(call, each.type.with_dims(*each.dims[1:])) for each in sequences]
    try:
        made = trip(states, rows) or ()
    except ValuesNeeded:  # a shape or a branch depends on the trip
        return None
    results = [each for each in made if isinstance(each, Node)]
    if not made or len(results) < len(made):
        return None
    if [each.type for each in results[: len(states)]] != [each.type for each in states]:
        return None
    inside = _inside(results, [*states, *rows])
    if any(each.type.kind in _NARROW_FLOATS or each.type.kind.is_quantized for each in inside):
        return None
    for node in inside:
        node.origins = node.origins or (call.name,)
    read = (*(operand for node in inside for operand in node.operands), *results)
    captured = {each: _parameter(call, each.type) for each in read if each not in inside}
    copies = ir.copy_nodes(results, captured)
    body = ir.Body((*states, *rows, *captured.values()), tuple(copies[each] for each in results))
    loop = ir.Recurrence(tuple(firsts), tuple(sequences), tuple(captured), body)
    return [ir.Result(loop, index) for index in range(len(results))]


def _parameter(call: OperatorCall, of_type: ir.Type) -> Node:
    return ir.Placeholder(of_type).named("", [call.name])


def _inside(results: Sequence[Node], parameters: Sequence[Node]) -> dict[Node, None]:
    """What depends on the trip, and the repetitions that those read, which cost nothing there."""
    inside = dict.fromkeys(parameters)
    for node in ir.post_order(results):
        if any(each in inside for each in node.operands):
            inside[node] = None
    read = [each for node in inside for each in node.operands]
    return inside | {each: None for each in read if isinstance(each, ir.Broadcast | ir.Splat)}
