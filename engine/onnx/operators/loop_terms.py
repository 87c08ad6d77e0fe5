"""A loop's body as terms over the iteration's number, so that it can be understood without unrolling it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from glowcfg.engine import ir
from glowcfg.engine.ir import Node
from glowcfg.engine.onnx.operators.registry import OperatorCall, Value
from glowcfg.errors import Error

_MAX_OPERATORS = 400


@dataclass(frozen=True)
class Step:
    """The iteration's number plus `offset`, as a tensor of one element."""

    offset: int = 0
    rank: int = 0


@dataclass(frozen=True)
class TableEntry:
    """`values[i + offset]` in iteration `i`, as a tensor of one element. `values` are integers."""

    values: Node
    offset: int
    rank: int


@dataclass(frozen=True, eq=False)
class Apply:
    """Any other operator on something that varies. An If has its branches' results as two more operands."""

    op_type: str
    operands: tuple["Term", ...]
    attributes: dict[str, Any]


#: A `Value` is the same in every iteration. A string stands for a variable that nothing is known of.
Term: TypeAlias = Step | TableEntry | Apply | Value | str | None


class Unreadable(Exception):
    """The body is beyond what terms describe."""


def constants_of(term: Term) -> list[Any] | None:
    """The elements of a small tensor that is known without the model's inputs."""
    if isinstance(term, ir.Tabulated) and term.function is ir.listing and term.type.kind.is_integer:
        return list(term.arguments)
    if isinstance(term, ir.Splat) and term.type.nbytes <= ir.SMALL_BYTES:
        return [term.value] * term.type.size
    if isinstance(term, ir.Constant) and term.type.nbytes <= ir.SMALL_BYTES:
        return list(term.array.ravel().tolist())
    return None


def number_of(term: Term) -> Any:
    values = constants_of(term)
    return values[0] if values and len(values) == 1 else None


class BodyReader:
    def __init__(self, call: OperatorCall) -> None:
        self._call, self._budget = call, _MAX_OPERATORS

    def read(self, body: Any, scope: dict[str, Term]) -> list[Term]:
        """The terms of a graph's outputs. `scope` has those of its inputs, and of the graphs around it."""
        scope = {
            name: term for name, term in scope.items() if name in body.inputs or name not in body.weights
        }
        scope |= {name: self._outer(body, name) for name in body.weights if name not in scope}

        def term_of(name: str) -> Term:
            if name in scope:
                return scope[name]
            return self._outer(body, name) if name else None

        self._budget -= len(body.operators)
        if self._budget < 0:
            raise Unreadable
        for operator in body.operators:
            results = self._results(body, operator, [term_of(name) for name in operator.inputs], scope)
            scope.update(zip(operator.outputs, results, strict=False))
        return [term_of(name) for name in body.outputs]

    def _outer(self, body: Any, name: str) -> Term:
        return self._import(replace(body, inputs=(), outputs=(name,), operators=[]), [])[0]

    def _import(self, graph: Any, inputs: Sequence[Any]) -> list[Term]:
        try:
            return self._call.run_subgraph(graph, inputs)
        except Error:  # it may lie in a branch that is never taken
            raise Unreadable from None

    def _results(self, body: Any, operator: Any, operands: list[Term], scope: dict[str, Term]) -> list[Term]:
        op_type, attributes = operator.op_type, operator.attributes
        if op_type == "If":
            branches = attributes["then_branch"], attributes["else_branch"]
            if (condition := number_of(operands[0])) is not None:
                return self.read(branches[0] if condition else branches[1], scope)
            pairs = zip(*(self.read(each, scope) for each in branches), strict=True)
            return [Apply("If", (operands[0], *pair), {}) for pair in pairs]
        if "body" in attributes or isinstance(operator.meaning, type(body)):
            raise Unreadable
        if op_type == "CastLike" and isinstance(operands[0], Node) and (kind := _integer_kind(operands[1])):
            operands[1] = ir.Constant.of(0, kind.dtype)
        if not any(isinstance(each, Step | TableEntry | Apply | str) for each in operands):
            alone = replace(
                body, inputs=operator.inputs, outputs=operator.outputs, weights={}, operators=[operator]
            )
            return self._import(alone, operands)
        if len(operator.outputs) != 1:
            raise Unreadable
        while operands[-1] is None:
            operands.pop()
        return [_simplified(Apply(op_type, tuple(operands), attributes))]


def axes_of(term: Apply) -> list[int] | None:
    """The axes of a reduction or an Unsqueeze, which are an input in later opsets."""
    if len(term.operands) > 1:
        return constants_of(term.operands[1])
    return list(term.attributes.get("axes", ()))


def sliced_range(term: Term) -> tuple[Term, Term, Term] | None:
    """The tensor, the start and the end, for a plain Slice of the first axis."""
    match term:
        case Apply("Slice", (data, start, end, *rest)):
            if all(
                each is None or constants_of(each) == [usual]
                for each, usual in zip(rest, (0, 1), strict=False)
            ):
                return data, start, end
    return None


def _integer_kind(term: Term) -> ir.ElemKind | None:
    match term:
        case Step():
            return ir.ElemKind.INT64
        case TableEntry(values):
            return values.type.kind
        case Apply("Add" | "Sub", (lhs, rhs)):
            return _integer_kind(lhs) or _integer_kind(rhs)
    return None


def _is_list(term: Term) -> bool:
    return isinstance(term, Node) and term.type.rank == 1 and term.type.kind.is_integer


def _simplified(term: Apply) -> Term:
    match term.op_type, term.operands:
        case "Identity", (operand,):
            return operand
        case "Cast", (str() as flag,) if term.attributes["to"] == 9:  # the loop's condition is a bool already
            return flag if flag == "condition" else term
        case "Reshape", (Step() | TableEntry() as one, shape) if constants_of(shape) in ([-1], [1]):
            return replace(one, rank=1)
        case "Unsqueeze", (Step(rank=0) | TableEntry(rank=0) as one, *_) if axes_of(term) in ([0], [-1]):
            return replace(one, rank=1)
        case "Add", (Step() as step, Node() as amount) | (Node() as amount, Step() as step):
            if (number := number_of(amount)) is not None:
                return Step(step.offset + int(number), max(step.rank, amount.type.rank))
        case "Gather", (Node() as values, Step(offset, rank)) if _is_list(values):
            return TableEntry(values, offset, rank)
    match sliced_range(term):
        case Node() as values, Step(first, 1), Step(last, 1) if _is_list(values) and last == first + 1:
            return TableEntry(values, first, 1)
    return term
