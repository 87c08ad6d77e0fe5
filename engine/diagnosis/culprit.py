"""Finds the node at which a wrong output is decided.

The configured graph computes the model's first N tensors, and the model as written takes over from there.
The least N for which the outputs fail names the node. An error that does no harm, such as a clipped mask,
is passed over, and so is one that is only inherited.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping
from math import inf
from typing import NamedTuple

from glowcfg.engine import ir
from glowcfg.engine.diagnosis.baseline import model_name
from glowcfg.engine.diagnosis.causes import Fault, Scene, beyond, is_beyond_float16
from glowcfg.engine.diagnosis.differences import difference
from glowcfg.engine.diagnosis.trace import Trace
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.reference.quantization import real
from glowcfg.errors import InputError

_MIN_CHUNK_BYTES = 16 * 2**20
_MAX_CHUNKS = 16


def locate(trace: Trace, excess_of: Callable[[Mapping[str, Array]], float]) -> Fault | None:
    """None if the copy of the graph does not fail, as when the fault comes with partitioning.

    `excess_of` says how many times the allowed error some outputs have.
    """
    tensors, baseline = list(trace.probes), trace.baseline

    def handed_over(count: int) -> dict[Node, Array]:
        return trace.tensors(_frontier(baseline.function.saves, set(tensors[:count])))

    def excess(given: Mapping[Node, Array]) -> float:
        try:
            outputs = baseline.outputs(given)
        except InputError:  # a wrong value has become an index
            return inf
        return excess_of(outputs)

    count = bisect_left(range(len(tensors) + 1), True, 1, key=lambda count: excess(handed_over(count)) > 1)
    if count > len(tensors):
        return None
    tensor, given = tensors[count - 1], handed_over(count)
    return Scene(trace, tensor, tensors[: count - 1], lambda value: excess(given | {tensor: value})).fault()


def fault_in_constant(trace: Trace, output: str, expected: Array) -> Fault | None:
    """For a wrong output that depends on no input, and so is not among the tensors that are searched."""
    baseline = trace.baseline
    [source] = (save.input for save in baseline.function.saves if save.output.name == output)
    if source in baseline.varying:
        return None
    if is_beyond_float16(source, expected):
        return Fault(source, "constant out of range", f"It is a constant that {beyond(expected)}.")
    if trace.config.fp16.convert_to_fp16:
        return Fault(source, "rounding", "It is a constant, which float16 cannot hold closely enough.")
    return Fault(source, "wrong result", "It depends on no input, and is worked out wrongly.")


def _frontier(roots: Collection[Node], known: Collection[Node]) -> list[Node]:
    """Those of the `known` nodes that are read on the way to the roots."""
    rest = ir.post_order(roots, skip=known.__contains__)
    return list({operand: None for node in rest for operand in node.operands if operand in known})


class NodeError(NamedTuple):
    node: str
    relative: float  # made there or inherited


def errors_by_node(trace: Trace) -> list[NodeError]:
    """Each of the model's nodes whose result the configured graph still has, in the model's order."""
    lasts = set({model_name(tensor): tensor for tensor in trace.baseline.tensors}.values())
    results = [tensor for tensor in trace.probes if tensor in lasts]
    chunks, found, errors = _chunks(results), dict[Node, Array](), list[NodeError]()
    for tensor, expected in trace.baseline.walk():
        while tensor in lasts and tensor in trace.probes and tensor not in found:
            found |= trace.tensors(next(chunks))
        if tensor in found:
            values = (real(each, tensor.type) for each in (found.pop(tensor), expected))
            errors.append(NodeError(model_name(tensor), difference(*values).relative))
    return errors


def _chunks(tensors: list[Node]) -> Iterator[list[Node]]:
    """A network's tensors are far more than it ever holds at once, so they are fetched a part at a time."""
    budget = max(_MIN_CHUNK_BYTES, sum(each.type.nbytes for each in tensors) // _MAX_CHUNKS)
    start = held = 0
    for end, tensor in enumerate(tensors, 1):
        held += tensor.type.nbytes
        if held >= budget or end == len(tensors):
            yield tensors[start:end]
            start, held = end, 0
