"""What a model is, whatever the shapes of its inputs: its operators by name, and a hash of it all."""

import hashlib
import zlib
from collections.abc import Iterator

import numpy as np
from onnx import defs

from glowcfg.engine import ir
from glowcfg.engine.onnx.glow_loader import GlowModel
from glowcfg.engine.onnx.graph import Graph
from glowcfg.engine.onnx.model import Model, StandardModel

#: Stored profiles hold a model's hash, so it must not change when an operator that was imported through its
#: function body, whose attributes are not hashed, gains a converter.
_HASHED_WITHOUT_ATTRIBUTES = ("MeanVarianceNormalization", "RMSNormalization")
_REORDERING = ("Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Tile", "Transpose", "Unsqueeze")


def is_standard_operator(op_type: str) -> bool:
    return op_type.isascii() and defs.has(op_type)


def operator_types(model: Model) -> dict[str, str]:
    """The ONNX operator of each node, under the name that its typed nodes have among their origins."""
    return dict(_operator_types(model.graph, "")) if isinstance(model, StandardModel) else {}


def _operator_types(graph: Graph, prefix: str) -> Iterator[tuple[str, str]]:
    for operator in graph.operators:
        name = prefix + operator.name
        yield name, operator.op_type
        if isinstance(operator.meaning, Graph):
            yield from _operator_types(operator.meaning, f"{name}/")
        for value in operator.attributes.values():
            if isinstance(value, Graph):
                yield from _operator_types(value, prefix)


def storage_names(model: Model) -> list[str]:
    """Those of its inputs and weights."""
    return [*model.inputs, *(model.graph.weights if isinstance(model, StandardModel) else ())]


def value_makers(model: Model) -> dict[str, str]:
    """For tensors of the main graph, the node or input whose one result has all of their values."""
    makers = {name: name for name in model.inputs}
    if not isinstance(model, StandardModel):
        return makers
    for operator in model.graph.operators:
        if operator.op_type not in _REORDERING:
            if len(operator.outputs) == 1 or operator.op_type == "Split":
                makers |= dict.fromkeys(operator.outputs, operator.name)
        elif operator.inputs[0] in makers:
            makers[operator.outputs[0]] = makers[operator.inputs[0]]
    return makers


def model_hash(model: Model) -> int:
    """64 bits that depend on the nodes and weights, but not on declared shapes, metadata or the file."""
    if isinstance(model, GlowModel):
        weights = sorted(_described(each.array, {}) for each in model.original.of_kind(ir.Constant))
        described = ascii((ir.graph_hash(model.original), weights))
    else:
        described = _described(model.graph if isinstance(model, StandardModel) else model.name, {})
    return int.from_bytes(hashlib.blake2b(described.encode(), digest_size=8).digest())


def _described(value: object, graphs: dict[int, str]) -> str:
    if isinstance(value, np.ndarray):
        checksum = zlib.crc32(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        return f"{value.dtype.name}{value.shape}{checksum}"
    if not isinstance(value, Graph):
        return ascii(value)
    if id(value) not in graphs:  # a local function is one graph, however often it is called
        parts = [(name, _described(each.payload.array, graphs)) for name, each in value.weights.items()]
        for each in value.operators:
            body = {"": each.meaning} if isinstance(each.meaning, Graph) else {}
            own = {} if each.op_type in _HASHED_WITHOUT_ATTRIBUTES else each.attributes
            attributes = sorted((key, _described(item, graphs)) for key, item in (own | body).items())
            parts.append((each.name, ascii((each.op_type, each.inputs, each.outputs, attributes))))
        graphs[id(value)] = hashlib.blake2b(ascii(sorted(parts)).encode()).hexdigest()
    return graphs[id(value)]
