"""Takes a request through a script: its compiled segments, and the branches and loops between them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from glowcfg.engine.backends.cpu.selection import find_non_zero, group_equals, suppress_overlaps
from glowcfg.engine.backends.native import HAS_KERNELS
from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.onnx.graph import Operator
from glowcfg.engine.onnx.operators.selection import SELECTIONS
from glowcfg.engine.onnx.operators.sequences import ON_ARRAYS, HeldSequence
from glowcfg.engine.onnx.scripts import Branch, HostStep, ModelScript, Repetition, Segment
from glowcfg.engine.runtime.loop_limits import LoopLimits
from glowcfg.errors import ModelError

Tensors: TypeAlias = dict[str, Array]  # between segments, a name may also stand for a HeldSequence
RunSegment: TypeAlias = Callable[[Segment, Tensors], Tensors]

_IN_C = {
    "Compress": partial(SELECTIONS["Compress"], find=find_non_zero),
    "NonMaxSuppression": partial(SELECTIONS["NonMaxSuppression"], choose=suppress_overlaps),
    "NonZero": partial(SELECTIONS["NonZero"], find=find_non_zero),
    "Unique": partial(SELECTIONS["Unique"], group=group_equals),
}
_SELECTIONS: Mapping[str, Callable[..., list[Array]]] = _IN_C if HAS_KERNELS else SELECTIONS


def run_script(
    script: ModelScript, inputs: Mapping[str, Array], run_segment: RunSegment, limits: LoopLimits
) -> Tensors:
    """The outputs are new arrays, each of its own."""
    results = _ScriptRun(run_segment, limits).through(script, dict(inputs))
    outputs, taken = {}, set(map(id, inputs.values()))
    for name, array in zip(script.outputs, results, strict=True):
        outputs[name] = array.copy() if id(array) in taken or not array.flags.owndata else array
        taken.add(id(array))
    return outputs


class _ScriptRun:
    def __init__(self, run_segment: RunSegment, limits: LoopLimits) -> None:
        self._run_segment, self._limits = run_segment, limits
        self._trips = 0  # of all loops so far

    def through(self, script: ModelScript, tensors: Tensors) -> list[Array]:
        for step in script.steps:
            if isinstance(step, Segment):
                tensors |= self._segment(step, tensors)
                continue
            operands = [tensors[name] if name else None for name in step.operator.inputs]
            match step:
                case HostStep(operator):
                    results = _on_host(operator, operands)
                case Branch(operator, if_true, if_false):
                    chosen = if_true if _single(operator, tensors[operator.inputs[0]]) else if_false
                    results = self.through(chosen, dict(tensors))
                case Repetition():
                    results = self._repeat(step, operands, tensors)
            tensors.update(zip(step.operator.outputs, results, strict=False))
        return [tensors[name] for name in script.outputs]

    def _segment(self, segment: Segment, tensors: Tensors) -> Tensors:
        given = {name: tensors[name] for name in segment.model.inputs if name in tensors}
        return self._run_segment(segment, given)

    def _repeat(self, loop: Repetition, operands: Sequence[Array | None], tensors: Tensors) -> list[Array]:
        operator, body = loop.operator, loop.body
        count, condition = (*operands, None, None)[:2]
        carried = [tensors[name] for name in operator.inputs[2:]]
        most = None if count is None else _single(operator, count)
        proceeds = (condition is None or _single(operator, condition)) and (most is None or most > 0)
        if not proceeds and len(operator.outputs) > len(carried):
            outputs = self._segment(loop.unrolled, tensors)
            return [outputs.get(name, np.empty(0)) for name in operator.outputs]
        count_dims, condition_dims = (
            (1,) if name in operator.attributes["body"].vectors else () for name in body.inputs[:2]
        )
        made, stacks = 0, _Stacks()
        while proceeds:
            given = [np.full(count_dims, made, np.int64), np.full(condition_dims, True), *carried]
            condition, *results = self.through(body, tensors | dict(zip(body.inputs, given, strict=False)))
            made, self._trips = made + 1, self._trips + 1
            proceeds, carried = _single(operator, condition) and made != most, results[: len(carried)]
            try:
                stacks.append(results[len(carried) : len(operator.outputs)])
                ahead = _trips_ahead(loop, made, most) if proceeds else 0
                self._limits.check_trips(self._trips + ahead)
                nbytes = sum(each.nbytes for each in carried) + (made + ahead) * stacks.row_bytes
                self._limits.check_memory(nbytes, made + ahead)
            except ModelError as error:
                raise _error(operator, error) from None
        return [*carried, *stacks.arrays()]


def _trips_ahead(loop: Repetition, made: int, most: int | None) -> int:
    """How many more are certain, now that the condition holds."""
    if loop.may_end_early:
        return 1
    if most is None:
        raise ModelError(
            "it never ends: it has no trip count, and its condition cannot change. Give it either."
        )
    return most - made


class _Stacks:
    """What a loop scans out, as bytes. An array for each trip would take far more memory than a small row."""

    def __init__(self) -> None:
        self._types: list[tuple[np.dtype[Any], Dims]] = []
        self._contents: list[bytearray] = []
        self._height = self.row_bytes = 0

    def append(self, rows: Sequence[Array]) -> None:
        types = [(row.dtype, row.shape) for row in rows]
        if not self._height:
            self._types, self._contents = types, [bytearray() for _ in rows]
            self.row_bytes = sum(row.nbytes for row in rows)
        if types != self._types:
            raise ModelError("what it scans out must have one type and shape on every trip")
        for content, row in zip(self._contents, rows, strict=True):
            content.extend(row.tobytes())
        self._height += 1

    def arrays(self) -> list[Array]:
        return [
            np.ndarray((self._height, *dims), dtype, content)
            for (dtype, dims), content in zip(self._types, self._contents, strict=True)
        ]


def _error(operator: Operator, reason: object) -> ModelError:
    return ModelError(f"node '{operator.name}' ({operator.op_type}): {reason}")


def _single(operator: Operator, array: Array | HeldSequence) -> int:
    """A trip count or a condition."""
    if isinstance(array, HeldSequence) or array.dtype.kind not in "biu":
        found = "a sequence" if isinstance(array, HeldSequence) else array.dtype
        raise _error(operator, f"expected an integer or a boolean, but found {found}")
    if array.size != 1:
        raise _error(operator, f"expected a single value, but found {array.size}")
    return int(array.item())


def _on_host(operator: Operator, operands: Sequence[Array | None]) -> list[Any]:
    results: list[Any]
    try:
        if operator.op_type in ON_ARRAYS:
            results = [ON_ARRAYS[operator.op_type](*operands, **operator.attributes)]
        else:
            results = _SELECTIONS[operator.op_type](*operands, **operator.attributes)
    except ModelError as error:
        raise _error(operator, error) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise _error(operator, f"its operands do not suit it ({error})") from None
    return [
        each if isinstance(each, HeldSequence) else np.require(each, None, ["C", "ALIGNED"])
        for each in results
    ]
