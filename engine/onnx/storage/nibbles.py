"""ONNX's int4 and uint4 tensors. They stay packed, and read as the int8 or uint8 of the same values."""

from functools import partial

import ml_dtypes
import numpy as np
from onnx import GraphProto, ModelProto, TensorProto

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.onnx.node_order import all_nodes, subgraphs
from glowcfg.engine.reference.quantized import unpack_steps
from glowcfg.errors import ModelError

#: For each of their codes in ONNX, the kind that holds the values.
WIDER_KINDS: dict[int, ir.ElemKind] = {
    TensorProto.INT4: ir.ElemKind.INT8,
    TensorProto.UINT4: ir.ElemKind.UINT8,
}
#: NumPy's types for them, which take a byte for each value.
CODES: dict[np.dtype[np.generic], int] = {
    np.dtype(ml_dtypes.int4): TensorProto.INT4,
    np.dtype(ml_dtypes.uint4): TensorProto.UINT4,
}
# To any other operator the type itself may matter, as when QuantizeLinear saturates to its zero point's.
_READERS = ("Cast", "DequantizeLinear", "GatherBlockQuantized")


class Nibbles(ir.Payload):
    """Bytes whose values the model stores in 4 bits."""

    @classmethod
    def widening(cls, packed: ir.Payload, type: ir.Type) -> ir.Payload:
        recipe = partial(widened, type.dims, type.kind)
        return cls.derive(f"nibbles as {type}", recipe, [packed], type.nbytes)


def holds_nibbles(node: ir.Node) -> bool:
    return isinstance(node, ir.Constant) and isinstance(node.payload, Nibbles)


def widened(dims: Dims, kind: ir.ElemKind, packed: Array) -> Array:
    values = unpack_steps(packed, 4)[: ir.Type(kind, dims).size].reshape(dims)
    return values if kind is ir.ElemKind.UINT8 else np.asarray((values ^ 8).view(np.int8) - 8)


def check_readers(model: ModelProto, initializers: list[TensorProto]) -> None:
    """Refuse a 4-bit tensor that goes anywhere but to an operator which only wants its values."""
    nodes = list(all_nodes([*model.graph.node, *(node for each in model.functions for node in each.node)]))
    graphs: list[GraphProto] = [graph for node in nodes for graph in subgraphs(node)]
    tensors = initializers + [each for graph in graphs for each in graph.initializer]
    names = {each.name for each in tensors if each.data_type in WIDER_KINDS}
    for node in nodes:
        if node.op_type == "Constant" and any(each.t.data_type in WIDER_KINDS for each in node.attribute):
            names.update(node.output)
    if not names:
        return
    advice = f"has 4 bits, which only {', '.join(_READERS[:-1])} and {_READERS[-1]} can read"
    for node in nodes:
        if node.op_type not in _READERS and (read := names.intersection(node.input)):
            raise ModelError(f"node '{node.name}' ({node.op_type}): its input '{min(read)}' {advice}")
    for end in (each for graph in (model.graph, *graphs) for each in graph.output):
        if end.name in names:
            raise ModelError(f"output '{end.name}' {advice}")
