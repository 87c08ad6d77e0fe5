"""Telling nodes and graphs apart by their structure."""

import hashlib

from glowcfg.engine import symbolic
from glowcfg.engine.ir.function import Function
from glowcfg.engine.ir.node import Node
from glowcfg.engine.ir.ops.movement import Touch
from glowcfg.engine.ir.storage import Constant, Placeholder, Save, Storage


def node_key(node: Node) -> object:
    """Nodes with equal keys give the same value. Storage, Save and Touch equal only themselves."""
    if isinstance(node, (Storage, Save, Touch)):
        return node
    return type(node), node.operands, *[_exact(getattr(node, name)) for name in node.attribute_fields]


def _exact(value: object) -> object:
    """Floats go by their spelling, since 0.0 equals -0.0 and NaN equals nothing."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, tuple) and float in map(type, value):
        return repr(value)
    return repr(value) if isinstance(value, float) else symbolic.identity(value)


def graph_hash(function: Function) -> int:
    """64 bits that are the same in every process, and depend on all that the outputs are computed from.

    As in Glow, a Constant counts by its name and type, not by its values. Operations' names do not count.
    """
    digests: dict[Node, bytes] = {}
    for node in function.in_order():
        if isinstance(node, Constant | Placeholder):
            facts: object = node.name
        else:
            facts = node.output.name if isinstance(node, Save) else node.attributes
        text = repr((node.kind, node.type, facts)).encode()
        digests[node] = _digest(text, *(digests[operand] for operand in node.operands))
    return int.from_bytes(_digest(*sorted(digests[save] for save in function.saves)))


def _digest(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=8).digest()
