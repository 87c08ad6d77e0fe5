"""Putting local functions in place of their calls, so that each node and value stands once, by one name."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, helper

from glowcfg.engine.onnx.checks import local_functions
from glowcfg.engine.onnx.export.names import Names
from glowcfg.engine.onnx.node_order import subgraphs
from glowcfg.engine.onnx.schemas import opsets_of


class _CallScope(NamedTuple):
    values: ChainMap[str, str]  # the new name of each
    prefix: str  # the importer's, so that a node has the name that settings know it by
    arguments: Mapping[str, AttributeProto]


def inline(model: ModelProto, weights: Iterable[str]) -> None:
    """The model's nodes must be in order. Values of the main graph keep their names."""
    graph = model.graph
    own = [*weights, *(each.name for each in graph.input)]
    own += [name for node in graph.node for name in node.output]
    inliner = _Inliner(local_functions(model), Names(own))
    scope = _CallScope(ChainMap({name: name for name in own}), "", {})
    _set_nodes(graph, inliner.nodes(graph.node, scope))
    for function in model.functions:
        for domain, version in opsets_of(function).items():
            if domain not in opsets_of(model):
                model.opset_import.add(domain=domain, version=version)
    del model.functions[:]


def _set_nodes(graph: GraphProto, nodes: Iterable[NodeProto]) -> None:
    listed = list(nodes)
    del graph.node[:]
    graph.node.extend(listed)


class _Inliner(NamedTuple):
    functions: Mapping[tuple[str, str, str], FunctionProto]
    names: Names

    def nodes(self, nodes: Iterable[NodeProto], scope: _CallScope) -> Iterator[NodeProto]:
        for original in nodes:
            node = _with_arguments(original, scope.arguments)
            node.name = scope.prefix + node.name
            node.input[:] = [scope.values.get(name, "") for name in node.input]
            node.output[:] = [self._define(name, scope) for name in node.output]
            if function := self.functions.get((node.domain, node.op_type, node.overload)):
                yield from self._body(function, node)
                continue
            for graph in subgraphs(node):
                self._subgraph(graph, scope._replace(values=scope.values.new_child()))
            yield node

    def _define(self, name: str, scope: _CallScope) -> str:
        if name and name not in scope.values.maps[0]:
            scope.values[name] = self.names.fresh(scope.prefix + name)
        return name and scope.values[name]

    def _subgraph(self, graph: GraphProto, scope: _CallScope) -> None:
        for value in graph.input:
            value.name = self._define(value.name, scope)
        for tensor in graph.initializer:
            tensor.name = self._define(tensor.name, scope)
        _set_nodes(graph, self.nodes(graph.node, scope))
        for output in graph.output:
            output.name = scope.values[output.name]

    def _body(self, function: FunctionProto, call: NodeProto) -> Iterator[NodeProto]:
        arguments = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
        values = dict(zip(function.input, call.input, strict=False))
        results = [pair for pair in zip(function.output, call.output, strict=False) if pair[1]]
        for inner, outer in results:
            values.setdefault(inner, outer)
        yield from self.nodes(function.node, _CallScope(ChainMap(values), f"{call.name}/", arguments))
        for inner, outer in results:
            if values[inner] != outer:
                yield helper.make_node("Identity", [values[inner]], [outer], call.name)


def _with_arguments(node: NodeProto, arguments: Mapping[str, AttributeProto]) -> NodeProto:
    """A copy, in which references to the function's attributes are replaced, or dropped if unset."""
    copy = NodeProto()
    copy.CopyFrom(node)
    del copy.attribute[:]
    for attribute in node.attribute:
        if bound := arguments.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute:
            copy.attribute.append(bound)
            copy.attribute[-1].name = attribute.name
    return copy
