"""Loading a model: reading it, checking it, and keeping only what importing needs."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from onnx import ModelProto, ValueInfoProto, version_converter

from glowcfg.engine import ir
from glowcfg.engine.ir import TensorSpec
from glowcfg.engine.memory import usable_memory
from glowcfg.engine.onnx import checks, glow_format
from glowcfg.engine.onnx.dag import is_dag, load_dag
from glowcfg.engine.onnx.glow_loader import load_glow_model
from glowcfg.engine.onnx.graph import GraphDecoder
from glowcfg.engine.onnx.model import Model, StandardModel
from glowcfg.engine.onnx.node_order import all_nodes
from glowcfg.engine.onnx.random_keys import KEY_SPEC, with_key
from glowcfg.engine.onnx.reader import read_file, split_message
from glowcfg.engine.onnx.schemas import find_schema, opsets_of
from glowcfg.engine.onnx.storage.external_data import DataFiles
from glowcfg.engine.onnx.storage.tensors import StoredTensor, element_kind
from glowcfg.engine.onnx.storage.weights import WeightBytes, measure_weights, stand_in_for, take_weights
from glowcfg.errors import ModelError

OLDEST_OPSET = 7
#: What exporters and editing tools call a dimension of any size, when they mean no name by it.
_NO_NAMES = frozenset({"", "?", "*", "-1", "none", "unk", "unknown"})

#: May refuse a model before its weights are read.
RoomCheck: TypeAlias = Callable[[WeightBytes], None]


def load_model(
    source: Path | ModelProto,
    locate: Callable[[str], Path] | None = None,
    check_room: RoomCheck | None = None,
) -> Model:
    """Read and check a model. The result keeps no reference to a message or a file that it is given.

    `locate` fetches a file of external data, for a model whose files are not all in one folder.
    """
    if not isinstance(source, Path | ModelProto):
        raise ModelError(f"a model must be a path or an onnx.ModelProto, not {type(source).__name__}")
    try:
        if isinstance(source, ModelProto):
            return _load(*split_message(source), DataFiles(locate=locate), check_room)
        with read_file(source) as (model, tensors):
            return _load(model, tensors, DataFiles(source.parent, locate), check_room)
    except ModelError as error:
        reason = str(error)
    except RecursionError:
        reason = "its functions or subgraphs nest too deeply"
    except MemoryError:
        reason = "this machine has too little free memory for it"
    raise ModelError(f"cannot load {source if isinstance(source, Path) else 'the model'}: {reason}")


def _load(
    model: ModelProto, tensors: list[StoredTensor], files: DataFiles, check_room: RoomCheck | None
) -> Model:
    checks.check_outline(model)
    checks.check_text(model)
    if model.producer_name == glow_format.PRODUCER:
        return (load_dag if is_dag(model) else load_glow_model)(model, tensors, files)
    checks.normalize(model)
    checks.check_operators(model)
    sizes = measure_weights(model, tensors, files)
    if sizes.stored > (memory := usable_memory()):
        raise ModelError(
            f"its weights take {sizes.stored:,} bytes, and this process may have {memory:,} bytes of memory"
        )
    if check_room:
        check_room(sizes)
    weights = take_weights(model, tensors, files)
    inputs = _specs("input", model.graph.input, optional=weights)
    checks.check_defaults(model, weights)
    stand_in_for(weights, model)
    checks.check_structure(model)
    model = _upgraded(model)
    graph = GraphDecoder(opsets_of(model), checks.local_functions(model)).graph(model.graph)
    graph.weights.update(weights)
    if graph.size > ir.MAX_NODES:  # before onnx's inference, which would walk them all
        raise ModelError(f"its functions inline to more than {ir.MAX_NODES:,} nodes, which is the limit")
    checks.check_types(model)
    outputs = _specs("output", model.graph.output)
    metadata = {each.key: each.value for each in model.metadata_props}
    if keyed := with_key(graph):
        graph, inputs = keyed, inputs | {KEY_SPEC.name: KEY_SPEC}
    return StandardModel(model.graph.name, inputs, outputs, metadata, graph)


def _specs(
    role: str, ends: Iterable[ValueInfoProto], optional: Collection[str] = ()
) -> dict[str, TensorSpec]:
    specs = {}
    for end in ends:
        form, tensor = end.type.WhichOneof("value"), end.type.tensor_type
        if role == "output" and form in (None, "tensor_type") and not tensor.elem_type:
            specs[end.name] = TensorSpec(end.name, np.dtype(np.void), None)  # importing will tell
            continue
        if form != "tensor_type":
            found = f"has the type '{form.removesuffix('_type')}'" if form else "has no type"
            raise ModelError(f"{role} '{end.name}' {found}; only tensors are supported")
        try:
            dtype = element_kind(tensor.elem_type).dtype
        except ModelError as error:
            raise ModelError(f"{role} '{end.name}': {error}") from None
        dims: list[int | str] = []
        for axis, dim in enumerate(tensor.shape.dim):
            if dim.dim_value < 0 or (dim.HasField("dim_param") and dim.dim_param.lower() in _NO_NAMES):
                dim.Clear()
            # An open dimension needs a name, for the user to bind it by.
            dims.append(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or f"{end.name}.{axis}")
        shape = tuple(dims) if tensor.HasField("shape") else None
        specs[end.name] = TensorSpec(end.name, dtype, shape, end.name in optional)
    return specs


def _upgraded(model: ModelProto) -> ModelProto:
    """The model in an opset whose meanings the converters know."""
    opsets = opsets_of(model)
    if opsets.get("", OLDEST_OPSET) >= OLDEST_OPSET:
        return model
    changed = {
        node.op_type: node.name
        for node in all_nodes(model.graph.node)
        if find_schema(node.domain, node.op_type, opsets)
        is not find_schema(node.domain, node.op_type, opsets | {"": OLDEST_OPSET})
    }
    if not changed:
        return model
    try:
        upgraded = version_converter.convert_version(model, OLDEST_OPSET)
    except (*checks.ONNX_ERRORS, version_converter.ConvertError) as error:
        blamed = {op: name for op, name in changed.items() if op in str(error)} or changed
        nodes = ", ".join(f"node '{name}' ({op})" for op, name in blamed.items())
        raise ModelError(
            f"it uses opset {opsets['']}, from which onnx cannot upgrade {nodes}; "
            f"export it for opset {OLDEST_OPSET} or later"
        ) from None
    checks.normalize(upgraded)
    return upgraded
