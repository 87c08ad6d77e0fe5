"""Taking a model's weights out of its message, and leaving behind what onnx's checks need."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto, TensorProto, external_data_helper, helper, numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx.ordering import all_nodes, subgraphs
from glowcfg.engine.onnx.rereading import KeptFile
from glowcfg.engine.onnx.tensors import (
    DataFiles,
    StoredTensor,
    element_code,
    external_path,
    read_sparse_tensor,
    read_tensor,
)
from glowcfg.errors import ModelError

_INLINE_BYTES = 1024  # enough for any shape, which onnx's inference reads
_REREAD_BYTES = 64 * 1024
_MAX_KEPT_FILES = 8  # some models have a file for each weight


class Weight(NamedTuple):
    type: ir.Type
    payload: ir.Payload

    @classmethod
    def of(cls, array: Array) -> "Weight":
        return cls(ir.Type.of(array), ir.Payload(array))


def take_weights(model: ModelProto, tensors: list[StoredTensor], files: DataFiles) -> dict[str, Weight]:
    """The main graph's initializers. The model's other tensors end up inside it, wherever they were."""
    weights, kept = dict[str, Weight](), dict[Path, KeptFile]()
    for tensor in tensors:
        if isinstance(tensor.proto.name, bytes):
            raise ModelError("an initializer's name is not UTF-8: the model is damaged")
        if tensor.proto.name in weights:
            raise ModelError(f"two initializers are named '{tensor.proto.name}'")
        weights[tensor.proto.name] = _weight(tensor, files, kept)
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


def _weight(tensor: StoredTensor, files: DataFiles, kept: dict[Path, KeptFile]) -> Weight:
    array = read_tensor(tensor, files)
    type, file, offset = ir.Type.of(array), tensor.file, tensor.offset
    if array.nbytes < _REREAD_BYTES or type.kind is ir.ElemKind.BOOL:  # booleans are not used as stored
        return Weight.of(array)
    if tensor.proto.data_location == TensorProto.EXTERNAL:
        path = external_path(tensor.proto, files)
        if path not in kept and len(kept) < _MAX_KEPT_FILES:
            kept[path] = KeptFile(path)
        file, offset = kept.get(path), external_data_helper.ExternalDataInfo(tensor.proto).offset or 0
    return Weight(type, ir.Payload(array, reload=partial(file.read, offset, type) if file else None))


def stand_in_for(weights: Mapping[str, Weight], model: ModelProto) -> None:
    """Declare the large weights as inputs, so that onnx's checks need no copy of them."""
    declared = {each.name for each in model.graph.input}
    for name, (type, payload) in weights.items():
        if type.nbytes <= _INLINE_BYTES:
            model.graph.initializer.append(numpy_helper.from_array(payload.array, name))
        elif name not in declared:
            model.graph.input.append(helper.make_tensor_value_info(name, element_code(type.kind), type.dims))
