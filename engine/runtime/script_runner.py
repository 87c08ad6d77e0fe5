"""Takes a request through a script: its compiled segments, and the branches and loops between them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from glowcfg.engine.backends.cpu.native import HAS_KERNELS
from glowcfg.engine.backends.cpu.selection import find_non_zero, group_equals, suppress_overlaps
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx.graph import Operator
from glowcfg.engine.onnx.operators.selection import SELECTIONS
from glowcfg.engine.onnx.operators.sequences import ON_ARRAYS
from glowcfg.engine.onnx.scripts import Branch, HostStep, ModelScript, Repetition, Segment
from glowcfg.errors import ModelError

Tensors: TypeAlias = dict[str, Array]  # between segments, a name may also hold a sequence, as a tuple
RunSegment: TypeAlias = Callable[[Segment, Tensors], Tensors]

_IN_C = {
    "Compress": partial(SELECTIONS["Compress"], find=find_non_zero),
    "NonMaxSuppression": partial(SELECTIONS["NonMaxSuppression"], choose=suppress_overlaps),
    "NonZero": partial(SELECTIONS["NonZero"], find=find_non_zero),
    "Unique": partial(SELECTIONS["Unique"], group=group_equals),
}
_SELECTIONS: Mapping[str, Callable[..., list[Array]]] = _IN_C if HAS_KERNELS else SELECTIONS


def run_script(script: ModelScript, inputs: Mapping[str, Array], run_segment: RunSegment) -> Tensors:
    """The outputs are new arrays, each of its own."""
    outputs, taken = {}, set(map(id, inputs.values()))
    for name, array in zip(script.outputs, _run(script, dict(inputs), run_segment), strict=True):
        outputs[name] = array.copy() if id(array) in taken or not array.flags.owndata else array
        taken.add(id(array))
    return outputs


def _run(script: ModelScript, tensors: Tensors, run_segment: RunSegment) -> list[Array]:
    for step in script.steps:
        if isinstance(step, Segment):
            tensors |= _run_segment(step, tensors, run_segment)
            continue
        operands = [tensors[name] if name else None for name in step.operator.inputs]
        match step:
            case HostStep(operator):
                results = _on_host(operator, operands)
            case Branch(operator, if_true, if_false):
                chosen = if_true if _single(operator, tensors[operator.inputs[0]]) else if_false
                results = _run(chosen, dict(tensors), run_segment)
            case Repetition():
                results = _repeat(step, operands, tensors, run_segment)
        tensors.update(zip(step.operator.outputs, results, strict=False))
    return [tensors[name] for name in script.outputs]


def _run_segment(segment: Segment, tensors: Tensors, run_segment: RunSegment) -> Tensors:
    return run_segment(segment, {name: tensors[name] for name in segment.model.inputs if name in tensors})


def _refusal(operator: Operator, reason: object) -> ModelError:
    return ModelError(f"node '{operator.name}' ({operator.op_type}): {reason}")


def _single(operator: Operator, array: Array) -> int:
    if array.size != 1:
        raise _refusal(operator, f"expected a single value, but found {array.size}")
    return int(array.item())


def _on_host(operator: Operator, operands: Sequence[Array | None]) -> list[Any]:
    results: list[Any]
    try:
        if operator.op_type in ON_ARRAYS:
            results = [ON_ARRAYS[operator.op_type](*operands, **operator.attributes)]
        else:
            results = _SELECTIONS[operator.op_type](*operands, **operator.attributes)
    except ModelError as error:
        raise _refusal(operator, error) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise _refusal(operator, f"its operands do not suit it ({error})") from None
    return [each if isinstance(each, tuple) else np.require(each, None, ["C", "ALIGNED"]) for each in results]


def _repeat(
    loop: Repetition, operands: Sequence[Array | None], tensors: Tensors, run_segment: RunSegment
) -> list[Array]:
    operator, body = loop.operator, loop.body
    limit, condition = (*operands, None, None)[:2]
    carried = [each for each in operands[2:] if each is not None]
    trips = None if limit is None else _single(operator, limit)
    proceeds = condition is None or bool(_single(operator, condition))
    count_dims, condition_dims = (
        (1,) if name in operator.attributes["body"].vectors else () for name in body.inputs[:2]
    )
    scanned: list[list[Array]] = []
    while proceeds and (trips is None or len(scanned) < trips):
        given = [np.full(count_dims, len(scanned), np.int64), np.full(condition_dims, True), *carried]
        condition, *results = _run(body, tensors | dict(zip(body.inputs, given, strict=False)), run_segment)
        proceeds, carried = bool(_single(operator, condition)), results[: len(carried)]
        scanned.append(results[len(carried) :])
    if not scanned and len(operator.outputs) > len(carried):
        outputs = _run_segment(loop.unrolled, tensors, run_segment)
        return [outputs.get(name, np.empty(0)) for name in operator.outputs]
    try:
        return [*carried, *map(np.stack, zip(*scanned, strict=True))]
    except ValueError:
        raise _refusal(operator, "what it scans out must have one shape on every trip") from None
