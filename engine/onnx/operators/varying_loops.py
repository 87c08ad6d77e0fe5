"""Building a loop whose number of trips varies, from the function that would unroll one trip."""

from collections.abc import Callable, Sequence

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.onnx.known_values import ValuesNeeded
from glowcfg.engine.onnx.operators.registry import OperatorCall, Value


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
    loop = ir.Recurrence.around(firsts, sequences, [*states, *rows], results)
    inside = ir.post_order(loop.body.nodes)
    # The passes for precision follow float16 into a loop only by way of its states.
    carries_float16 = any(each.type.kind is ElemKind.FLOAT16 for each in states)
    unreachable = (ElemKind.BFLOAT16,) if carries_float16 else (ElemKind.BFLOAT16, ElemKind.FLOAT16)
    if any(each.type.kind in unreachable or each.type.kind.is_quantized for each in inside):
        return None
    for node in inside:
        node.origins = node.origins or (call.name,)
    return [ir.Result(loop, index) for index in range(len(results))]


def _parameter(call: OperatorCall, of_type: ir.Type) -> Node:
    return ir.Placeholder(of_type).named("", [call.name])
