"""Which of a graph's operators one compile cannot settle, since values or open sizes decide what they do."""

from collections.abc import Collection, Iterator, Sequence

from glowcfg.engine.forks import cached_property
from glowcfg.engine.onnx.graph import Graph, Operator
from glowcfg.engine.onnx.operators.selection import SELECTIONS

#: The operands whose values an operator's converter reads. One that is missing here costs a compile for
#: each new value, and nothing worse.
_SHAPING: dict[str, Sequence[int]] = {
    **dict.fromkeys(("ConstantOfShape", "If"), (0,)),
    **dict.fromkeys(("Expand", "OneHot", "Reshape", "Split", "Squeeze", "Tile", "TopK", "Trilu"), (1,)),
    **dict.fromkeys(("Unsqueeze", "Upsample", "CenterCropPad", "AffineGrid", "CumSum", "DFT"), (1,)),
    **dict.fromkeys(("SequenceAt", "SequenceErase", "SplitToSequence"), (1,)),
    "Col2Im": (1, 2),
    "GroupQueryAttention": (6,),
    "Loop": (0, 1),
    "MaxUnpool": (2,),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (2, 3),
    "SequenceInsert": (2,),
    "Slice": (1, 2, 3, 4),
}
_MAKING_SEQUENCES = frozenset(
    {
        "SequenceConstruct",
        "SequenceEmpty",
        "SequenceErase",
        "SequenceInsert",
        "SequenceMap",
        "SplitToSequence",
    }
)
_AFTER_POOLING = frozenset({"CastLike", "Div", "Identity", "SequenceInsert"})


def _subgraphs(operator: Operator) -> list[Graph]:
    return [each for each in operator.attributes.values() if isinstance(each, Graph)]


def reads_of(operator: Operator) -> list[str]:
    """Its operands, and what its subgraphs take from around them."""
    names = [name for name in operator.inputs if name]
    for graph in _subgraphs(operator):
        own = {*graph.inputs, *graph.weights, *(name for each in graph.operators for name in each.outputs)}
        read = (*(name for each in graph.operators for name in reads_of(each)), *graph.outputs)
        names += (name for name in read if name not in own)
    return list(dict.fromkeys(names))


def is_standard(operator: Operator) -> bool:
    return not isinstance(operator.meaning, Graph)  # a local function may have any name


def shaping_operands(operator: Operator) -> list[str]:
    positions = _SHAPING.get(operator.op_type, ()) if is_standard(operator) else ()
    return [operator.inputs[at] for at in positions if at < len(operator.inputs)]


def with_dependents(graph: Graph, names: Collection[str], *, through_shapes: bool = False) -> set[str]:
    """All that depends on the values of these tensors, and if so asked, on their shapes."""
    found = set(names)
    for operator in graph.operators:
        passes_on = through_shapes or operator.op_type not in ("Shape", "Size")
        if passes_on and not found.isdisjoint(reads_of(operator)):
            found.update(filter(None, operator.outputs))
    return found


def _nested_operators(graph: Graph) -> Iterator[Operator]:
    for operator in graph.operators:
        yield operator
        for each in _subgraphs(operator):
            yield from _nested_operators(each)


def _sequences_in(graph: Graph, given: Collection[str] = ()) -> set[str]:
    """The names that hold a sequence, here or in a subgraph."""
    found = set(given)
    for operator in graph.operators:
        sources: list[Sequence[str]] = []  # each lists, for each output, a name with that output's type
        if isinstance(function := operator.meaning, Graph):
            inner = _sequences_in(function, _bound(function.inputs, operator.inputs, found))
            found |= _bound(operator.outputs, function.outputs, inner)
        elif operator.op_type in _MAKING_SEQUENCES:
            found.update(operator.outputs)
        elif operator.op_type == "Identity":
            sources = [operator.inputs]
        elif operator.op_type == "If":
            sources = [each.outputs for each in _subgraphs(operator)]
        elif operator.op_type == "Loop":
            found |= _bound(operator.attributes["body"].inputs, operator.inputs, found)
            sources = [operator.inputs[2:]]
        for each in _subgraphs(operator):
            found = _sequences_in(each, found)
        for names in sources:
            found |= _bound(operator.outputs, names, found)
    return found


def _bound(parameters: Sequence[str], arguments: Sequence[str], marked: Collection[str]) -> set[str]:
    """The parameters whose arguments are marked."""
    return {name for name, argument in zip(parameters, arguments, strict=False) if argument in marked}


class Dependence:
    """In its methods, `data` is what depends on the inputs' values. Those `at_hand` need no computing."""

    def __init__(self, graph: Graph, open_inputs: Collection[str]) -> None:
        self._graph, self._open_inputs = graph, open_inputs

    @cached_property
    def sequences(self) -> set[str]:
        return _sequences_in(self._graph)

    @cached_property
    def _sized(self) -> set[str]:
        """What may follow from a size that the model leaves open."""
        found = with_dependents(self._graph, self._open_inputs, through_shapes=True)
        for operator in _nested_operators(self._graph):
            for each in _subgraphs(operator):
                found = with_dependents(each, found, through_shapes=True)
        return found

    @cached_property
    def _makers(self) -> dict[str, Operator]:
        return {name: each for each in _nested_operators(self._graph) for name in each.outputs}

    def needs_cut(self, graph: Graph, data: Collection[str], at_hand: Collection[str] = ()) -> bool:
        data = with_dependents(graph, data)
        return any(
            self.is_run_by_host(each, data, at_hand)
            or any(name in data and name not in at_hand for name in shaping_operands(each))
            for each in graph.operators
        )

    def is_run_by_host(self, operator: Operator, data: set[str], at_hand: Collection[str]) -> bool:
        if not is_standard(operator):
            return False
        if operator.op_type == "If":
            is_computed = operator.inputs[0] in data and operator.inputs[0] not in at_hand
            return is_computed or any(self.needs_cut(each, data, at_hand) for each in _subgraphs(operator))
        if operator.op_type == "Loop":
            return self._is_repeated_by_values(operator, data) or self._is_repeated_by_sizes(operator)
        if operator.op_type not in SELECTIONS:
            return False
        return not (data.isdisjoint(operator.inputs) and self._sized.isdisjoint(operator.inputs))

    def _is_repeated_by_values(self, loop: Operator, data: set[str]) -> bool:
        if not data.isdisjoint(loop.inputs[:2]):
            return True
        body: Graph = loop.attributes["body"]
        inside = _around_loop(body, data | _bound(body.inputs, loop.inputs, data))
        return body.outputs[0] in inside or (self.needs_cut(body, inside) and not self._is_over_bags(body))

    def _is_repeated_by_sizes(self, loop: Operator) -> bool:
        """Whether open sizes decide its trips, and those are too unlike for one compiled loop."""
        body: Graph = loop.attributes["body"]
        if self._sized.isdisjoint((*loop.inputs[:2], body.outputs[0])) or self._is_over_bags(body):
            return False
        changing = _around_loop(body, {*body.inputs[:1], *body.inputs[2:]})
        makers = {name: each for each in body.operators for name in each.outputs}
        carried = (_maker(makers, name) for name in body.outputs[1 : len(body.inputs) - 1])
        grows = any(each and each.op_type == "Concat" for each in carried)
        has_sequences = not self.sequences.isdisjoint(loop.inputs)
        return grows or has_sequences or body.outputs[0] in changing or self.needs_cut(body, changing)

    def _is_over_bags(self, body: Graph) -> bool:
        """The importer makes one node of a loop that gives the sum or mean of each embedding bag."""
        operators = list(_nested_operators(body))
        pools = [each for each in operators if each.op_type in ("ReduceSum", "ReduceMean")]
        pooled = with_dependents(body, [each.outputs[0] for each in pools])
        readers = {each.op_type for each in operators if not pooled.isdisjoint(each.inputs)}
        return (
            bool(pools) and readers <= _AFTER_POOLING and all(self._is_bag(each.inputs[0]) for each in pools)
        )

    def _is_bag(self, name: str, is_cut: bool = False) -> bool:
        """Whether these are a table's rows, looked up before or after a cut between two listed offsets."""
        match _maker(self._makers, name, ("Cast", "Identity")):
            case Operator(op_type="Mul", inputs=factors):
                return any(self._is_bag(each, is_cut) for each in factors)
            case Operator(op_type="Gather", inputs=(_, indices)):
                return is_cut or self._is_between_offsets(indices)
            case Operator(op_type="Slice", inputs=(rows, *_)):
                return self._is_between_offsets(name) and self._is_bag(rows, is_cut=True)
        return False

    def _is_between_offsets(self, name: str) -> bool:
        match _maker(self._makers, name):
            case Operator(op_type="Slice", inputs=(_, start, end, *_)):
                views = ("Identity", "Reshape", "Unsqueeze")
                sources = [_maker(self._makers, each, views) for each in (start, end)]
                return all(each and each.op_type in ("Gather", "Slice") for each in sources)
        return False


def _around_loop(body: Graph, names: set[str]) -> set[str]:
    """Their dependents. A value that is carried round may take several trips to reach them all."""
    while True:
        names = with_dependents(body, names)
        carried = _bound(body.inputs[1:], body.outputs, names)
        if carried <= names:
            return names
        names |= carried


def _maker(makers: dict[str, Operator], name: str, past: Collection[str] = ("Identity",)) -> Operator | None:
    """The operator that gives `name`, looking past those of some kinds to their first operand."""
    while name in makers and makers[name].op_type in past:
        name = makers[name].inputs[0]
    return makers.get(name)
