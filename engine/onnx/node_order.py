"""Putting a graph's nodes in an order in which each follows those that it reads.

A repeated field is sliced before a loop over it, which protobuf does several times faster.
"""

from collections.abc import Iterable, Iterator

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto

from glowcfg.errors import ModelError


def node_name(node: NodeProto) -> str:
    """What messages call a node: its name or, lacking one, that of its first output."""
    return node.name or next(filter(None, node.output), node.op_type)


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [
        each.g for each in node.attribute[:] if each.type == AttributeProto.GRAPH and not each.ref_attr_name
    ]


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those of their subgraphs at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def sort_nodes(graph: GraphProto | FunctionProto) -> set[str]:
    """Sort the graph and its subgraphs in place. Returns the names that it reads from enclosing graphs."""
    nodes = list(graph.node)
    reads = [
        [*node.input[:], *(name for each in subgraphs(node) for name in sorted(sort_nodes(each)))]
        for node in nodes
    ]
    producers = {name: index for index, node in enumerate(nodes) for name in node.output[:] if name}
    order = _post_order(nodes, [[producers[name] for name in names if name in producers] for names in reads])
    if order != list(range(len(nodes))):
        del graph.node[:]
        graph.node.extend(nodes[index] for index in order)
    outer = {name for names in reads for name in names}
    if isinstance(graph, GraphProto):
        outer |= {each.name for each in graph.output}
        outer -= {each.name for each in graph.input} | {each.name for each in graph.initializer}
    return outer - producers.keys()


def _post_order(nodes: list[NodeProto], sources: list[list[int]]) -> list[int]:
    done: dict[int, None] = {}
    for root in range(len(nodes)):
        path = {root: iter(sources[root])}  # a stack that can also be searched quickly
        while path:
            index = next(reversed(path))
            source = next((each for each in path[index] if each not in done), None)
            if source is None:
                done[path.popitem()[0]] = None
            elif source in path:
                cycle = list(path)[list(path).index(source) :]
                names = [f"'{node_name(nodes[each])}'" for each in (source, *reversed(cycle))]
                shown = names if len(names) <= 12 else [*names[:10], "...", names[-1]]
                raise ModelError(f"its nodes form a cycle: {' -> '.join(shown)}")
            else:
                path[source] = iter(sources[source])
    return list(done)
