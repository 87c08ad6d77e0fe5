"""Taking a model's weights out of its message, and leaving behind what onnx's checks need."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from onnx import GraphProto, ModelProto, TensorProto, external_data_helper, helper, numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx.node_order import all_nodes, subgraphs
from glowcfg.engine.onnx.storage import nibbles
from glowcfg.engine.onnx.storage.external_data import DataFiles
from glowcfg.engine.onnx.storage.spill import SpillFile
from glowcfg.engine.onnx.storage.tensors import (
    StoredTensor,
    bytes_in_files,
    element_code,
    read_nibbles,
    read_sparse_tensor,
    read_tensor,
)
from glowcfg.errors import ModelError

_INLINE_BYTES = 1024  # enough for any shape, which onnx's inference reads
_SPILLED_BYTES = 64 * 1024


class Weight(NamedTuple):
    type: ir.Type
    payload: ir.Payload

    @classmethod
    def of(cls, array: Array) -> "Weight":
        if code := nibbles.CODES.get(array.dtype):
            values = array.astype(nibbles.WIDER_KINDS[code].dtype)
            return cls(ir.Type.of(values), nibbles.Nibbles(values))
        return cls(ir.Type.of(array), ir.Payload(array))


class WeightBytes(NamedTuple):
    stored: int  # in the model's files
    least: int  # that a plan holds, unless a flag narrows them


def measure_weights(model: ModelProto, tensors: list[StoredTensor], files: DataFiles) -> WeightBytes:
    """Without reading them. The nodes must be in order."""
    sizes = {each.proto.name: bytes_in_files(each, files) for each in tensors}
    needed = _unfolded(model.graph, sizes)
    # Weights of one size may be equal, and are then kept once, as an embedding that is tied to a classifier.
    each_size_once = sum({sizes[name] for name in needed})
    return WeightBytes(sum(sizes.values()), max(each_size_once, sum(sizes[name] for name in needed) // 2))


def _unfolded(graph: GraphProto, weights: Collection[str]) -> set[str]:
    """The weights that a node takes together with the values of an input, on the way to an output."""
    varying = {each.name for each in graph.input if each.name not in weights}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and varying.intersection(node.input):
            varying.update(node.output)
    used = {each.name for each in graph.output}
    for node in reversed(graph.node):
        if any(name in used and name in varying for name in node.output):
            used.update(node.input)
    return used.intersection(weights)


def take_weights(model: ModelProto, tensors: list[StoredTensor], files: DataFiles) -> dict[str, Weight]:
    """The main graph's initializers. The model's other tensors end up inside it, wherever they were."""
    nibbles.check_readers(model, [each.proto for each in tensors])
    weights, spill = dict[str, Weight](), SpillFile()
    for tensor in tensors:
        if isinstance(tensor.proto.name, bytes):
            raise ModelError("an initializer's name is not UTF-8: the model is damaged")
        if tensor.proto.name in weights:
            raise ModelError(f"two initializers are named '{tensor.proto.name}'")
        weights[tensor.proto.name] = _weight(tensor, files, spill)
    for sparse in model.graph.sparse_initializer:
        weights[sparse.values.name] = Weight.of(read_sparse_tensor(sparse, files))
    del model.graph.sparse_initializer[:]
    for node in all_nodes([*model.graph.node, *(node for each in model.functions for node in each.node)]):
        inner = [each for graph in subgraphs(node) for each in graph.initializer]
        for proto in filter(
            external_data_helper.uses_external_data, inner + [each.t for each in node.attribute[:]]
        ):
            proto.CopyFrom(numpy_helper.from_array(read_tensor(StoredTensor(proto), files), proto.name))
    return weights


def _weight(tensor: StoredTensor, files: DataFiles, spill: SpillFile) -> Weight:
    if tensor.proto.data_type in nibbles.WIDER_KINDS:
        type, packed = read_nibbles(tensor, files)
        return Weight(type, nibbles.Nibbles.widening(_held(packed, tensor, spill).payload, type))
    return _held(read_tensor(tensor, files), tensor, spill)


def _held(array: Array, tensor: StoredTensor, spill: SpillFile) -> Weight:
    is_from_file = tensor.raw or external_data_helper.uses_external_data(tensor.proto)
    if array.nbytes < _SPILLED_BYTES or not is_from_file:
        return Weight.of(array)
    type = ir.Type.of(array)
    return Weight(type, ir.Payload(array, spill=spill.reserve(type)))


def stand_in_for(weights: Mapping[str, Weight], model: ModelProto) -> None:
    """Declare the large weights as inputs, so that onnx's checks need no copy of them."""
    declared = {each.name for each in model.graph.input}
    for name, (type, payload) in weights.items():
        if isinstance(payload, nibbles.Nibbles):
            code = TensorProto.INT4 if type.kind is ir.ElemKind.INT8 else TensorProto.UINT4
            model.graph.input.append(helper.make_tensor_value_info(name, code, type.dims))
        elif type.nbytes <= _INLINE_BYTES:
            model.graph.initializer.append(numpy_helper.from_array(payload.array, name))
        elif name not in declared:
            model.graph.input.append(helper.make_tensor_value_info(name, element_code(type.kind), type.dims))
