"""Computing in float32 what a model stores in a short float. The roundings that it asks for stay."""

from collections.abc import Collection, Mapping, Sequence

from glowcfg.engine import ir
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.precision.rebuilder import VIEWS, copied, rebuild, rebuilt_trip, serving, succeeding

#: The operators that a model changes a type with. Any other's casts only lead back to its operands' type.
_CONVERSIONS = ("Cast", "CastLike", "QuantizeLinear", "DequantizeLinear")
#: These pass on some of their first operand's elements, so a table need not be widened to be looked up in.
_PICKING = (*VIEWS, ir.Gather, ir.GatherND, ir.Embedding)
#: The width of these nodes' tensors is part of their meaning.
_OF_FIXED_WIDTH = (ir.Save, ir.BitCast, ir.SplitTables, ir.QuantizedRows, ir.Dequantize)


def stored_in(function: ir.Function, *kinds: ElemKind) -> set[Node]:
    """The nodes that read or give one of these kinds."""
    held = [node for node in function if node.type.kind in kinds]
    return {*held, *(user for node in held for user in function.users(node))}


def widen(function: ir.Function, nodes: Collection[Node], operator_types: Mapping[str, str]) -> None:
    """Make `nodes` compute in float32. Inputs, outputs and weights keep their types, and a Cast rounds."""
    rebuild(function, _Widener(nodes, operator_types).convert)


def _is_short(node: Node) -> bool:
    return node.type.kind in (ElemKind.FLOAT16, ElemKind.BFLOAT16)


class _Widener:
    """A value is handed on in the kind that it was made in, and each reader converts it if it must."""

    def __init__(self, nodes: Collection[Node], operator_types: Mapping[str, str]) -> None:
        self._nodes, self._operator_types = set(nodes), operator_types
        self._conversions: dict[tuple[Node, ElemKind], Node] = {}

    def convert(self, node: Node, operands: Sequence[Node]) -> Node:
        if isinstance(node, ir.Result) or not operands:
            return copied(node, operands)
        pairs = zip(node.operands, operands, strict=True)
        if node not in self._nodes or isinstance(node, _OF_FIXED_WIDTH):
            return copied(node, [self._as(old.type.kind, new) for old, new in pairs])
        if isinstance(node, ir.Recurrence):
            return self._loop(node, operands)
        if isinstance(node, _PICKING):
            return copied(node, operands)
        if isinstance(node, ir.ConvertTo):
            is_internal = _is_short(node) and not self._is_asked_for(node)
            return copied(node, operands, to=ElemKind.FLOAT) if is_internal else copied(node, operands)
        return copied(node, [self._widened(new) if _is_short(old) else new for old, new in pairs])

    def _loop(self, loop: ir.Recurrence, operands: Sequence[Node]) -> Node:
        states, count = len(loop.initial), len(loop.changing)
        given = [self._widened(each) if _is_short(each) else each for each in operands[:count]]
        changing = [
            succeeding(old, ir.Placeholder(old.type.with_kind(new.type.kind)))
            for old, new in zip(loop.changing, given, strict=True)
        ]
        known = dict(zip([*loop.changing, *loop.captured], [*changing, *operands[count:]], strict=True))
        trip = loop.opened()
        inside = ir.post_order(trip, skip=known.__contains__)
        self._nodes.update(node for node in inside if any(map(_is_short, (node, *node.operands))))
        results = rebuilt_trip(trip, known, self.convert)
        results[:states] = map(self._as, [each.type.kind for each in changing[:states]], results)
        return succeeding(loop, ir.Recurrence.around(given[:states], given[states:], changing, results))

    def _is_asked_for(self, cast: Node) -> bool:
        operators = [self._operator_types.get(name, "Cast") for name in cast.origins]
        return not operators or any(each in _CONVERSIONS for each in operators)

    def _widened(self, node: Node) -> Node:
        if isinstance(node, ir.Splat):  # an attribute, such as an epsilon, that no short float need hold
            return serving(node, ir.Splat(node.type.with_kind(ElemKind.FLOAT), node.value))
        if isinstance(node, ir.Broadcast):  # passes look for the repeats next to their reader
            return serving(node, node.with_operands(self._widened(node.input)))
        return self._as(ElemKind.FLOAT, node)

    def _as(self, kind: ElemKind, node: Node) -> Node:
        if node.type.kind is kind:
            return node
        if (node, kind) not in self._conversions:
            self._conversions[node, kind] = serving(node, ir.ConvertTo(node, kind))
        return self._conversions[node, kind]
