"""Walks a model's graph for one set of input types, and builds the typed graph's nodes."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx.graph import Graph, Operator, StandardFunction
from glowcfg.engine.onnx.known_values import KnownValues
from glowcfg.engine.onnx.operators import OperatorCall, Value
from glowcfg.engine.onnx.operators.registry import Rows
from glowcfg.engine.onnx.shape_arithmetic import is_listing
from glowcfg.errors import ModelError

# What a converter raises on ranks, sizes and function arguments that onnx's checker could not know.
_UNSUITED = (ArithmeticError, AttributeError, LookupError, MemoryError, TypeError, ValueError)


class _NamedError(ModelError):
    """An error that already names its node."""


class _ImportScope(NamedTuple):
    values: MutableMapping[str, Value | None]
    prefix: str = ""  # the names of the nodes that called this local function
    owner: str = ""  # inside a standard operator's body, the model's node that all of it stands for


class Importer:
    def __init__(self, values: Mapping[str, Array]) -> None:
        self.known = KnownValues(values)
        self._constants: dict[ir.Payload, ir.Constant] = {}
        self._from_shapes: set[ir.Node] = set()
        self._imported = 0

    def run_main(self, graph: Graph, inputs: Mapping[str, ir.Node]) -> list[Value | None]:
        return self._run(graph, inputs, _ImportScope({}))

    def _run(
        self, graph: Graph, inputs: Mapping[str, Value | None], scope: _ImportScope
    ) -> list[Value | None]:
        self._imported += len(graph.operators)
        self._require_room(0)
        values = scope.values
        values.update({name: self._constant(name, *weight) for name, weight in graph.weights.items()})
        values.update(inputs)
        for operator in graph.operators:
            results = self._import(operator, scope)
            values.update(zip(operator.outputs, results, strict=False))
        return [values.get(name) for name in graph.outputs]

    def _require_room(self, nodes: int) -> None:
        if self._imported + nodes > ir.MAX_NODES:
            raise ModelError(f"the graph unrolls to more than {ir.MAX_NODES:,} nodes, which is the limit")

    def _constant(self, name: str, type: ir.Type, payload: ir.Payload) -> ir.Constant:
        if payload not in self._constants:
            self._constants[payload] = ir.Constant(type, payload).named(name)
        return self._constants[payload]

    def _import(self, operator: Operator, scope: _ImportScope) -> Sequence[Value | None]:
        name = scope.owner or scope.prefix + operator.name
        given = [scope.values[each] if each else None for each in operator.inputs]
        operands = given.copy()
        while operands and operands[-1] is None:
            operands.pop()
        symbolic.attribute_to(f"node '{name}' ({operator.op_type})")
        if operator.op_type not in ("ConcatFromSequence", "Identity"):
            operands = [each.spelled_out() if isinstance(each, Rows) else each for each in operands]
        try:
            operator.check_given(given)
            results = self._apply(operator, name, operands, scope)
            _label(results, name)
            return self._fold_shape_arithmetic(operator, name, operands, results)
        except _NamedError:
            raise
        except (ModelError, *_UNSUITED) as error:
            reason = str(error) if isinstance(error, ModelError) else f"its operands do not suit it ({error})"
            if scope.owner:
                raise ModelError(reason) from error
            found = ", ".join(str(each.type) for each in operands if isinstance(each, ir.Node))
            reason = reason.partition("; its operands are")[0] + (
                f"; its inputs are {found}" if found else ""
            )
            raise _NamedError(f"node '{name}' ({operator.op_type}): {reason}") from error

    def _apply(
        self, operator: Operator, name: str, operands: list[Value | None], scope: _ImportScope
    ) -> Sequence[Value | None]:
        meaning = operator.meaning
        if isinstance(meaning, StandardFunction):
            types = [each.type if isinstance(each, ir.Node) else None for each in operands]
            body = meaning.expand(types + [None] * (len(operator.inputs) - len(types)))
            return self._call(body, operands, _ImportScope({}, owner=name))
        if isinstance(meaning, Graph):
            return self._call(meaning, operands, _ImportScope({}, prefix=f"{name}/"))

        sizes: list[int] = []

        def run_subgraph(graph: Any, inputs: Sequence[Value]) -> list[Any]:
            inner, before = _ImportScope(_nested(scope.values), scope.prefix, scope.owner), self._imported
            results = self._run(graph, dict(zip(graph.inputs, inputs, strict=False)), inner)
            sizes.append(self._imported - before)
            return results

        def foresee(trips: int) -> None:
            if len(sizes) > 1 and sizes[-1] == sizes[-2]:
                self._require_room(trips * sizes[-1])

        call = OperatorCall(name, operator.version, operator.outputs, self.known, run_subgraph, foresee)
        results = meaning(call, *operands, **operator.attributes)
        return results if isinstance(results, list) else [results]

    def _call(self, body: Graph, operands: list[Value | None], scope: _ImportScope) -> list[Value | None]:
        return self._run(
            body, dict.fromkeys(body.inputs) | dict(zip(body.inputs, operands, strict=False)), scope
        )

    def _fold_shape_arithmetic(
        self, operator: Operator, name: str, operands: list[Value | None], results: Sequence[Value | None]
    ) -> Sequence[Value | None]:
        """Fold small results of integers and of shapes. Arithmetic on weights is left to the passes."""
        if operator.op_type == "DequantizeLinear":  # the node that reads a weight may want its integers
            return results
        given = [each for each in operands if each is not None]
        constants = [each for each in given if isinstance(each, ir.Node) and _is_spelled_out(each)]
        from_shapes = (each in self._from_shapes or not each.type.kind.is_float for each in constants)
        is_closed = len(constants) == len(given) and not any(
            isinstance(each, Graph) for each in operator.attributes.values()
        )
        if operator.op_type not in ("Shape", "Size") and not (is_closed and any(from_shapes)):
            return results
        return [self._fold(each, name) if isinstance(each, ir.Node) else each for each in results]

    def _fold(self, node: ir.Node, name: str) -> ir.Node:
        if _is_spelled_out(node):
            pass
        elif symbolic.has_sizes() and self._varies(node):
            if (numbers := self.known.formulas(node)) is None:
                return node
            node = ir.tabulated(node.type, ir.listing, *numbers).named("", [name])
        elif node.type.nbytes > ir.SMALL_BYTES:
            return node
        else:
            node = ir.Constant.of(np.array(self.known.of(node, name))).named("", [name])
        self._from_shapes.add(node)
        return node

    def _varies(self, node: ir.Node) -> bool:
        parts = (each for each in ir.post_order([node]) if not isinstance(each, ir.Constant))
        return any(symbolic.varies(each.dims, *each.attributes.values()) for each in parts)


def _is_spelled_out(node: ir.Node) -> bool:
    return isinstance(node, ir.Constant | ir.Splat) or is_listing(node)


def _nested(outer: MutableMapping[str, Value | None]) -> ChainMap[str, Value | None]:
    return outer.new_child() if isinstance(outer, ChainMap) else ChainMap({}, outer)


def _label(results: Sequence[Value | None], name: str) -> None:
    """Every new node comes from the model's node. The one that does the arithmetic also takes its name."""
    values = (each.whole if isinstance(each, Rows) else each for each in results)
    roots = [node for each in values if each for node in (each if isinstance(each, tuple) else (each,))]
    new = ir.post_order(roots, skip=lambda node: bool(node.origins or node.name))
    for node in new:
        node.origins = (name,)
    if new:
        next((node for node in reversed(new) if isinstance(node, ir.Computation)), new[-1]).name = name
