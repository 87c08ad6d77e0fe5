"""Cuts a graph where a shape or a branch depends on computed values.

What lies between the cuts is compiled like any model. To such a segment, a tensor from before the cut is an
input, whose sizes may vary, and so may its elements if they give a shape. Few models need any cut.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from glowcfg.engine.ir import RANDOM_KEY, TensorSpec
from glowcfg.engine.onnx.graph import Graph, Operator
from glowcfg.engine.onnx.model import Model, StandardModel
from glowcfg.engine.onnx.operators.selection import SELECTIONS
from glowcfg.engine.onnx.weights import Weight

#: The operands whose values an operator's converter reads. One that is missing here costs a compile for
#: each new value, and nothing worse.
_SHAPING: dict[str, Sequence[int]] = {
    **dict.fromkeys(("ConstantOfShape", "If"), (0,)),
    **dict.fromkeys(("Expand", "OneHot", "Reshape", "Split", "Squeeze", "Tile", "TopK", "Trilu"), (1,)),
    **dict.fromkeys(("Unsqueeze", "Upsample", "CenterCropPad"), (1,)),
    "GroupQueryAttention": (6,),
    "Loop": (0, 1),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (2, 3),
    "Slice": (1, 2, 3, 4),
}
_READING_SEQUENCES = ("ConcatFromSequence", "SequenceAt", "SequenceLength")
_ANY_TYPE = np.dtype(np.void)


@dataclass(frozen=True, eq=False)
class Segment:
    model: StandardModel


@dataclass(frozen=True, eq=False)
class Selection:
    """An operator that picks out a varying number of elements, on the host."""

    operator: Operator


@dataclass(frozen=True, eq=False)
class Branch:
    operator: Operator
    if_true: "Script"
    if_false: "Script"


@dataclass(frozen=True, eq=False)
class Repetition:
    operator: Operator
    body: "Script"
    unrolled: Segment  # the loop as one node, which alone knows the types that no trips give


Step: TypeAlias = Segment | Selection | Branch | Repetition


@dataclass(frozen=True)
class Script:
    inputs: Sequence[str]
    steps: Sequence[Step]
    outputs: Sequence[str]

    def segments(self) -> Iterator[Segment]:
        for step in self.steps:
            match step:
                case Segment():
                    yield step
                case Branch(_, if_true, if_false):
                    yield from (*if_true.segments(), *if_false.segments())
                case Repetition(_, body, unrolled):
                    yield from (*body.segments(), unrolled)


class _Uncuttable(Exception):
    pass


def script_for(model: Model, static: Collection[str]) -> Script | None:
    """None if the model needs no cut, or if one would go through a sequence."""
    if not isinstance(model, StandardModel):
        return None
    given = [name for name, spec in model.inputs.items() if not spec.optional and name not in static]
    if RANDOM_KEY in model.inputs:  # every run has one
        given.append(RANDOM_KEY)
    if not _needs_cut(model.graph, set(given), at_hand=given):
        return None
    weights = {name: each for name, each in model.graph.weights.items() if name not in given}
    graph = replace(model.graph, inputs=tuple(given), weights=weights)
    try:
        return _Cutter(model).script(graph, dict.fromkeys(model.inputs.keys() - given), set(given))
    except _Uncuttable:
        return None


def _subgraphs(operator: Operator) -> list[Graph]:
    return [each for each in operator.attributes.values() if isinstance(each, Graph)]


def _reads(operator: Operator) -> list[str]:
    """Its operands, and what its subgraphs take from around them."""
    names = [name for name in operator.inputs if name]
    for graph in _subgraphs(operator):
        own = {*graph.inputs, *graph.weights, *(name for each in graph.operators for name in each.outputs)}
        read = (*(name for each in graph.operators for name in _reads(each)), *graph.outputs)
        names += (name for name in read if name not in own)
    return list(dict.fromkeys(names))


def _op_types(operator: Operator) -> set[str]:
    graphs = [*_subgraphs(operator), *([operator.meaning] if isinstance(operator.meaning, Graph) else [])]
    return {operator.op_type}.union(*(_op_types(each) for graph in graphs for each in graph.operators))


def _is_standard(operator: Operator) -> bool:
    return not isinstance(operator.meaning, Graph)  # a local function may have any name


def _shaping(operator: Operator) -> list[str]:
    positions = _SHAPING.get(operator.op_type, ()) if _is_standard(operator) else ()
    return [operator.inputs[at] for at in positions if at < len(operator.inputs)]


def _with_dependents(graph: Graph, data: set[str]) -> set[str]:
    """All that depends on the values of `data`, as opposed to their shapes."""
    data = set(data)
    for operator in graph.operators:
        if operator.op_type not in ("Shape", "Size") and not data.isdisjoint(_reads(operator)):
            data.update(filter(None, operator.outputs))
    return data


def _needs_cut(graph: Graph, data: set[str], at_hand: Collection[str] = ()) -> bool:
    data = _with_dependents(graph, data)
    return any(
        _is_run_by_host(each, data, at_hand)
        or any(name in data and name not in at_hand for name in _shaping(each))
        for each in graph.operators
    )


def _is_run_by_host(operator: Operator, data: set[str], at_hand: Collection[str]) -> bool:
    if not _is_standard(operator):
        return False
    if operator.op_type == "If":
        is_computed = operator.inputs[0] in data and operator.inputs[0] not in at_hand
        return is_computed or any(_needs_cut(graph, data, at_hand) for graph in _subgraphs(operator))
    if operator.op_type == "Loop":
        return _is_repeated_by_values(operator, data)
    return operator.op_type in SELECTIONS and not data.isdisjoint(operator.inputs)


def _is_repeated_by_values(loop: Operator, data: set[str]) -> bool:
    if not data.isdisjoint(loop.inputs[:2]):
        return True
    body: Graph = loop.attributes["body"]
    inside = data | {
        name for name, first in zip(body.inputs[2:], loop.inputs[2:], strict=False) if first in data
    }
    while True:  # a value that is carried round may take several trips to reach the condition
        inside = _with_dependents(body, inside)
        carried = {name for name, last in zip(body.inputs[1:], body.outputs, strict=False) if last in inside}
        if carried <= inside:
            break
        inside |= carried
    kinds = _op_types(loop)
    may_be_bags = "Slice" in kinds and not kinds.isdisjoint(("ReduceSum", "ReduceMean"))  # which are one node
    return body.outputs[0] in inside or (_needs_cut(body, inside) and not may_be_bags)


#: What makes a tensor that depends on no input: a weight, an operator, or for a static input, nothing.
_Constants: TypeAlias = Mapping[str, Weight | Operator | None]


class _Cutter:
    def __init__(self, model: StandardModel) -> None:
        self._model, self._count = model, 0
        self._sequences: set[str] = set()

    def script(self, graph: Graph, outer: _Constants, data: set[str]) -> Script:
        """Each operator goes into the earliest segment that it can, so that there are few."""
        if graph.outputs != self._model.graph.outputs and not outer.keys().isdisjoint(
            (*graph.inputs, *graph.weights)
        ):
            raise _Uncuttable  # one name would have two meanings
        constants, data = {**outer, **graph.weights}, _with_dependents(graph, data)
        rounds: dict[str, int] = {}  # in which each tensor is first there to be read
        computed: set[str] = set()  # within a segment, so that their values are at hand only a round later
        compiled: defaultdict[int, list[Operator]] = defaultdict(list)
        hosted: defaultdict[int, list[Operator]] = defaultdict(list)
        for operator in graph.operators:
            reads, outputs = _reads(operator), [name for name in operator.outputs if name]
            self._note_sequences(operator, reads)
            if all(name in constants for name in reads):
                constants |= dict.fromkeys(outputs, operator)
                continue
            number = max((rounds.get(name, 0) for name in reads), default=0)
            if _is_run_by_host(operator, data, self._model.inputs):
                hosted[number].append(operator)
                rounds |= dict.fromkeys(outputs, number + 1)
                continue
            awaited = (name for name in _shaping(operator) if name in data and name in computed)
            number = max([number, *(rounds[name] + 1 for name in awaited)])
            compiled[number].append(operator)
            rounds |= dict.fromkeys(outputs, number)
            computed.update(outputs)

        steps: list[Step] = []
        needed = set(graph.outputs)
        last = max([0, *compiled, *hosted])
        for number in range(last, -1, -1):
            operands = [name for each in hosted[number] for name in each.inputs if name]
            needed.update(name for each in hosted[number] for name in _reads(each))
            steps[:0] = [self._hosted(each, constants, data) for each in hosted[number]]
            made = [name for each in compiled[number] for name in each.outputs if name and name in needed]
            spelled = [
                name for name in (*operands, *(graph.outputs if number == last else ())) if name in constants
            ]
            if made or spelled:
                steps.insert(0, segment := self._segment(compiled[number], [*made, *spelled], constants))
                needed.update(segment.model.inputs)
        if not self._sequences.isdisjoint(name for name in (*needed, *graph.inputs) if name not in constants):
            raise _Uncuttable
        return Script(graph.inputs, steps, graph.outputs)

    def _hosted(self, operator: Operator, constants: _Constants, data: set[str]) -> Step:
        if not self._sequences.isdisjoint((*operator.inputs, *operator.outputs)):
            raise _Uncuttable
        if operator.op_type == "If":
            branches = (operator.attributes[name] for name in ("then_branch", "else_branch"))
            return Branch(operator, *(self.script(each, constants, data) for each in branches))
        if operator.op_type == "Loop":
            body = operator.attributes["body"]
            alone = self._segment([operator], [name for name in operator.outputs if name], constants)
            return Repetition(operator, self.script(body, constants, data | set(body.inputs)), alone)
        return Selection(operator)

    def _segment(
        self, operators: Sequence[Operator], outputs: Iterable[str], constants: _Constants
    ) -> Segment:
        """With its own copy of the operators that make the constants it reads."""
        outputs = tuple(dict.fromkeys(outputs))
        made = {name for each in operators for name in each.outputs}
        read = dict.fromkeys([*outputs, *(name for each in operators for name in _reads(each))])
        pending = [name for name in read if name not in made]
        for name in pending:
            if isinstance(maker := constants.get(name), Operator):
                pending += [each for each in _reads(maker) if each not in read]
                read |= dict.fromkeys(_reads(maker))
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

    def _note_sequences(self, operator: Operator, reads: Sequence[str]) -> None:
        """Errs on the side of taking a tensor for one."""
        is_near = any("Sequence" in each and each != "ReverseSequence" for each in _op_types(operator))
        if operator.op_type not in _READING_SEQUENCES and (is_near or not self._sequences.isdisjoint(reads)):
            self._sequences.update(filter(None, operator.outputs))
