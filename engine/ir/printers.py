"""A function as text, and as a Graphviz graph."""

from dataclasses import fields, is_dataclass
from enum import Enum

from glowcfg.engine.ir.function import Function
from glowcfg.engine.ir.node import Node
from glowcfg.engine.ir.storage import Constant, Placeholder, Save
from glowcfg.engine.ir.types import Type
from glowcfg.phrases import printable

_SHOWN_VALUES = 4
_FILLS: dict[type[Node], str] = {Placeholder: "lightblue", Save: "lightblue", Constant: "gray92"}


def to_text(function: Function) -> str:
    """A line for each node, operands first: `%name = Kind(%operand, attribute=value) : type`."""
    lines = [f"function {function.name} {{"]
    for node in function.in_order():
        arguments = [*(f"%{operand.name}" for operand in node.operands), *_attributes(node)]
        lines.append(f"  %{node.name} = {node.kind}({', '.join(arguments)}) : {node.type}")
    return "".join(f"{printable(line)}\n" for line in [*lines, "}"])


def dot_label(*lines: str) -> object:
    """A Graphviz label in which the lines are only text."""
    import graphviz  # late, since few compilations draw a graph

    # Graphviz reads &lt; and the like even in a plain label.
    escaped = (graphviz.escape(printable(line).replace("&", "&amp;")) for line in lines)
    return graphviz.nohtml(r"\n".join(escaped))


def to_dot(function: Function) -> str:
    """The source of a Graphviz graph. Names from the model appear only as text in labels."""
    import graphviz  # late, since few compilations draw a graph

    graph = graphviz.Digraph(
        graph_attr={"label": dot_label(function.name), "labelloc": "t"},
        node_attr={"shape": "box", "style": "rounded,filled", "fillcolor": "white", "fontname": "Helvetica"},
    )
    ids = {node: f"n{number}" for number, node in enumerate(function.in_order())}
    for node, node_id in ids.items():
        text = dot_label(node.kind, node.name, *_attributes(node), str(node.type))
        graph.node(node_id, text, fillcolor=_FILLS.get(type(node)))
        for position, operand in enumerate(node.operands):
            graph.edge(ids[operand], node_id, str(position) if len(node.operands) > 1 else None)
    return str(graph.source)


def _attributes(node: Node) -> list[str]:
    """Those that say more than their default and the node's type do."""
    declared = node.__dataclass_fields__
    shown = [
        f"{name}={_spelt(value)}"
        for name, value in node.attributes.items()
        if name not in ("declared", "payload", "shape") and value != declared[name].default
    ]
    if isinstance(node, Constant) and node.type.size <= _SHOWN_VALUES:
        shown.insert(0, f"[{', '.join(map(str, node.array.flat))}]")
    return shown


def _spelt(value: object) -> str:
    if isinstance(value, Node | Enum):
        return value.name
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelt, value))}]"
    if is_dataclass(value) and not isinstance(value, Type):
        members = (f"{each.name}={_spelt(getattr(value, each.name))}" for each in fields(value))
        return f"({', '.join(members)})"
    return str(value)
