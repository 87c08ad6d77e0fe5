"""Cuts a graph where a shape or a branch depends on computed values.

What lies between the cuts is compiled like any model. To such a segment, a tensor from before the cut is an
input, whose sizes may vary, and so may its elements if they give a shape. Few models need any cut.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from glowcfg.engine.ir import RANDOM_KEY, TensorSpec
from glowcfg.engine.onnx.dependence import (
    Dependence,
    is_standard,
    reads_of,
    shaping_operands,
    with_dependents,
)
from glowcfg.engine.onnx.graph import Graph, Operator
from glowcfg.engine.onnx.model import Model, StandardModel
from glowcfg.engine.onnx.operators.sequences import ON_ARRAYS
from glowcfg.engine.onnx.storage.weights import Weight

_ANY_TYPE = np.dtype(np.void)


@dataclass(frozen=True, eq=False)
class Segment:
    model: StandardModel


@dataclass(frozen=True, eq=False)
class HostStep:
    """An operator that the host runs: it picks out a varying number of elements, or works on a sequence."""

    operator: Operator


@dataclass(frozen=True, eq=False)
class Branch:
    operator: Operator
    if_true: "ModelScript"
    if_false: "ModelScript"


@dataclass(frozen=True, eq=False)
class Repetition:
    operator: Operator
    body: "ModelScript"
    unrolled: Segment  # the loop as one node, which alone knows the types that no trips give
    may_end_early: bool  # as its condition may differ from one trip to the next


Step: TypeAlias = Segment | HostStep | Branch | Repetition


class ModelScript(NamedTuple):
    inputs: Sequence[str]
    steps: Sequence[Step]
    outputs: Sequence[str]

    @property
    def has_loops(self) -> bool:
        return any(isinstance(each, Repetition) for each in self.all_steps())

    def all_steps(self) -> Iterator[Step]:
        """With those of its branches and loops."""
        for step in self.steps:
            yield step
            match step:
                case Branch(_, if_true, if_false):
                    yield from (*if_true.all_steps(), *if_false.all_steps())
                case Repetition(_, body, unrolled):
                    yield from (*body.all_steps(), unrolled)


class _Uncuttable(Exception):
    pass


def script_for(model: Model, static: Collection[str]) -> ModelScript | None:
    """None if the model needs no cut, or cannot be cut where it would need to be."""
    if not isinstance(model, StandardModel):
        return None
    given = [name for name, spec in model.inputs.items() if not spec.optional and name not in static]
    if RANDOM_KEY in model.inputs:  # every run has one
        given.append(RANDOM_KEY)
    dependence = Dependence(model.graph, [name for name in given if _is_open(model.inputs[name])])
    if not dependence.needs_cut(model.graph, given, at_hand=given):
        return None
    if not dependence.sequences.isdisjoint(model.graph.outputs):  # importing gives the error for that
        return None
    weights = {name: each for name, each in model.graph.weights.items() if name not in given}
    graph = replace(model.graph, inputs=tuple(given), weights=weights)
    for holds_sequences in (False, True):  # a sequence costs nothing as long as it stays within a segment
        with suppress(_Uncuttable):
            cutter = _Cutter(model, dependence, holds_sequences=holds_sequences)
            return cutter.script(graph, dict.fromkeys(model.inputs.keys() - given), set(given))
    return None


def _is_open(spec: TensorSpec) -> bool:
    return spec.dims is None or not all(isinstance(size, int) for size in spec.dims)


#: What makes a tensor that depends on no input: a weight, an operator, or for a static input, nothing.
_Constants: TypeAlias = Mapping[str, Weight | Operator | None]


class _Cutter:
    def __init__(self, model: StandardModel, dependence: Dependence, *, holds_sequences: bool) -> None:
        self._model, self._dependence, self._count = model, dependence, 0
        self._sequences, self._holds_sequences = dependence.sequences, holds_sequences

    def script(self, graph: Graph, outer: _Constants, data: set[str]) -> ModelScript:
        """Each operator goes into the earliest segment that it can, so that there are few."""
        if graph.outputs != self._model.graph.outputs and not outer.keys().isdisjoint(
            (*graph.inputs, *graph.weights)
        ):
            raise _Uncuttable  # one name would have two meanings
        constants, data = {**outer, **graph.weights}, with_dependents(graph, data)
        rounds: dict[str, int] = {}  # in which each tensor is first there to be read
        computed: set[str] = set()  # within a segment, so that their values are at hand only a round later
        compiled: defaultdict[int, list[Operator]] = defaultdict(list)
        hosted: defaultdict[int, list[Operator]] = defaultdict(list)
        for operator in graph.operators:
            reads, outputs = reads_of(operator), [name for name in operator.outputs if name]
            is_held = self._holds_sequences and not self._sequences.isdisjoint((*reads, *outputs))
            if not is_held and all(name in constants for name in reads):
                constants |= dict.fromkeys(outputs, operator)
                continue
            number = max((rounds.get(name, 0) for name in reads), default=0)
            if is_held or self._dependence.is_run_by_host(operator, data, self._model.inputs):
                hosted[number].append(operator)
                rounds |= dict.fromkeys(outputs, number + 1)
                continue
            awaited = (name for name in shaping_operands(operator) if name in data and name in computed)
            number = max([number, *(rounds[name] + 1 for name in awaited)])
            compiled[number].append(operator)
            rounds |= dict.fromkeys(outputs, number)
            computed.update(outputs)

        steps: list[Step] = []
        needed = set(graph.outputs)
        last = max([0, *compiled, *hosted])
        for number in range(last, -1, -1):
            operands = [name for each in hosted[number] for name in each.inputs if name]
            needed.update(name for each in hosted[number] for name in reads_of(each))
            steps[:0] = [self._hosted(each, constants, data) for each in hosted[number]]
            made = [name for each in compiled[number] for name in each.outputs if name and name in needed]
            spelled = [
                name for name in (*operands, *(graph.outputs if number == last else ())) if name in constants
            ]
            if made or spelled:
                steps.insert(0, segment := self._segment(compiled[number], [*made, *spelled], constants))
                needed.update(segment.model.inputs)
        handed_on = (
            name for name in (*needed, *graph.inputs) if name in graph.outputs or name not in constants
        )
        if not self._holds_sequences and not self._sequences.isdisjoint(handed_on):
            raise _Uncuttable
        return ModelScript(graph.inputs, steps, graph.outputs)

    def _hosted(self, operator: Operator, constants: _Constants, data: set[str]) -> Step:
        has_sequences = not self._sequences.isdisjoint((*reads_of(operator), *operator.outputs))
        if has_sequences and not (self._holds_sequences and _takes_held_sequences(operator)):
            raise _Uncuttable
        if operator.op_type == "If":
            branches = (operator.attributes[name] for name in ("then_branch", "else_branch"))
            return Branch(operator, *(self.script(each, constants, data) for each in branches))
        if operator.op_type == "Loop":
            body = operator.attributes["body"]
            alone = self._segment([operator], [name for name in operator.outputs if name], constants)
            changing = with_dependents(body, [*body.inputs[:1], *body.inputs[2:]], through_shapes=True)
            script = self.script(body, constants, data | set(body.inputs))
            return Repetition(operator, script, alone, may_end_early=body.outputs[0] in changing)
        return HostStep(operator)

    def _segment(
        self, operators: Sequence[Operator], outputs: Iterable[str], constants: _Constants
    ) -> Segment:
        """With its own copy of the operators that make the constants it reads."""
        outputs = tuple(dict.fromkeys(outputs))
        made = {name for each in operators for name in each.outputs}
        read = dict.fromkeys([*outputs, *(name for each in operators for name in reads_of(each))])
        pending = [name for name in read if name not in made]
        for name in pending:
            if isinstance(maker := constants.get(name), Operator):
                pending += [each for each in reads_of(maker) if each not in read]
                read |= dict.fromkeys(reads_of(maker))
        makers = {
            id(each): each for name, each in constants.items() if name in read and isinstance(each, Operator)
        }
        weights = {name: each for name in pending if isinstance(each := constants.get(name), Weight)}
        inputs = {
            name: self._model.inputs.get(name) or TensorSpec(name, _ANY_TYPE, None)
            for name in pending
            if name in self._model.inputs or name not in constants
        }
        self._count += 1
        graph = Graph(tuple(inputs), outputs, weights, [*makers.values(), *operators])
        specs = {name: TensorSpec(name, _ANY_TYPE, None) for name in outputs}
        return Segment(
            replace(self._model, name=f"segment{self._count}", inputs=inputs, outputs=specs, graph=graph)
        )


def _takes_held_sequences(operator: Operator) -> bool:
    if operator.op_type == "Loop":  # only importing tells the types of what a loop of no trips scans out
        return len(operator.outputs) <= len(operator.inputs[2:])
    return is_standard(operator) and operator.op_type in ("If", *ON_ARRAYS)
