"""Loading a model in Glow's custom operators, which is the typed graph itself."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from onnx import ModelProto, NodeProto, ValueInfoProto

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, TensorSpec
from glowcfg.engine.onnx import glow_format as glow
from glowcfg.engine.onnx.model import Imported, Model
from glowcfg.engine.onnx.node_order import node_name, sort_nodes
from glowcfg.engine.onnx.random_keys import KEY_SPEC, random_key
from glowcfg.engine.onnx.storage.external_data import DataFiles
from glowcfg.engine.onnx.storage.tensors import StoredTensor, read_tensor
from glowcfg.errors import InputError, ModelError
from glowcfg.phrases import counted


@dataclass(frozen=True, eq=False)
class GlowModel(Model):
    original: ir.Function

    @property
    def static(self) -> list[str]:
        return [each.name for each in self.original.inputs if each.static]

    def import_function(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Imported:
        for name, spec in self.inputs.items():
            if spec.optional and name not in types:
                continue
            if name not in types or (types[name].dtype, types[name].dims) != (spec.dtype, spec.dims):
                raise InputError(f"input '{name}' is {types.get(name, 'missing')}; expected {spec}")
        # Storage is copied too, since passes may change it.
        function = ir.Module().create_function(self.name)
        copies: dict[ir.Node, ir.Node] = {}
        for node in ir.post_order([*self.original.inputs, *self.original.saves]):
            copy = node.with_operands(*map(copies.__getitem__, node.operands))
            if node.name == ir.RANDOM_KEY and node.name not in types:
                copy = ir.Constant.of(random_key(0, 0))
            elif isinstance(copy, ir.Save):
                copy = replace(copy, output=replace(copy.output).named(copy.output.name))
            copies[node] = copy.named(node.name, node.origins)
            function.add(copy)
        return Imported(function, ())


def load_glow_model(model: ModelProto, tensors: list[StoredTensor], files: DataFiles) -> GlowModel:
    metadata = {each.key: each.value for each in model.metadata_props}
    if (version := metadata.pop(glow.VERSION_KEY, str(glow.VERSION))) != str(glow.VERSION):
        raise ModelError(
            f"its custom operators are of version {version}, and this release reads {glow.VERSION}"
        )
    function = ir.Module().create_function(metadata.pop(glow.FUNCTION_KEY, model.graph.name))
    sort_nodes(model.graph)
    values: dict[str, ir.Node] = {}
    outputs: dict[str, ir.Placeholder] = {}
    saves: dict[str, ir.Save] = {}
    place = "the graph"
    try:
        for end in model.graph.input:
            place = f"input '{end.name}'"
            values[end.name] = _placeholder(end)
            function.add(values[end.name])
        for tensor in tensors:
            place = f"tensor '{tensor.proto.name}'"
            values[tensor.proto.name] = _constant(tensor, files)
        for end in model.graph.output:
            place = f"output '{end.name}'"
            outputs[end.name] = _placeholder(end)
        for node in model.graph.node:
            place = f"node '{node_name(node)}' ({node.op_type})"
            operands = [values[name] for name in node.input]
            if node.op_type == "Identity":
                (value,), (name,) = operands, node.output
                saves[name] = ir.Save(value, outputs[name]).named(node.name)
            else:
                values.update(zip(node.output, _operation(node, operands), strict=True))
        for name in outputs:
            place = f"output '{name}'"
            function.add(saves[name])
    except KeyError as error:
        raise ModelError(f"{place}: {error} is missing or unknown") from None
    except (ModelError, TypeError, ValueError, IndexError, ArithmeticError) as error:
        raise ModelError(f"{place}: {error}") from None
    ir.verify(function)
    return GlowModel(
        function.name, _specs(function.inputs), _specs(list(outputs.values())), metadata, function
    )


def _specs(placeholders: list[ir.Placeholder]) -> dict[str, TensorSpec]:
    return {each.name: tensor_spec(each) for each in placeholders}


def tensor_spec(end: ir.Placeholder) -> TensorSpec:
    if end.name == ir.RANDOM_KEY:
        return KEY_SPEC
    return TensorSpec(end.name, (end.host_type or end.type).dtype, end.dims)


def _facts(doc_string: str) -> dict[str, str]:
    facts = glow.read_doc_string(doc_string)
    if "strides" in facts:
        raise ModelError("a tensor with strides of its own is not supported")
    return facts


def _placeholder(end: ValueInfoProto) -> ir.Placeholder:
    facts, dims = _facts(end.doc_string), tuple(dim.dim_value for dim in end.type.tensor_type.shape.dim)
    return ir.Placeholder(
        glow.read_type(facts, "", dims),
        layout=facts.get("layout", ir.ANY_LAYOUT),
        trainable=facts.get("trainable") == "1",
        zeroed=facts.get("zeroed") == "1",
        static=facts.get("offline") == "1",
        host_type=glow.read_type(facts, "host_", dims) if "host_elemKind" in facts else None,
    ).named(facts.get("loaderName", end.name))


def _constant(tensor: StoredTensor, files: DataFiles) -> ir.Constant:
    facts, array = _facts(tensor.proto.doc_string), read_tensor(tensor, files)
    constant = ir.Constant(
        glow.read_type(facts, "", array.shape), ir.Payload(array), layout=facts.get("layout", ir.ANY_LAYOUT)
    )
    return constant.named(facts.get("loaderName", tensor.proto.name))


def _operation(proto: NodeProto, operands: list[ir.Node]) -> list[ir.Node]:
    kind = glow.portable_kinds().get(proto.op_type.removeprefix("Glow_"))
    if kind is None or not proto.op_type.startswith("Glow_"):
        raise ModelError("this operator is not supported")
    written = {each.name: glow.read_attribute(each) for each in proto.attribute}
    arguments: dict[str, Any] = glow.read_members(kind, written)
    for field in fields(kind):
        if field.name in kind.operand_fields:
            count = None if field.type is ir.Node else written[f"{glow.member_name(kind, field.name)}Size"]
            arguments[field.name] = operands[0] if count is None else tuple(operands[:count])
            operands = operands[1 if count is None else count :]
    if operands:
        raise ModelError(f"it has {counted(len(operands), 'input')} too many")
    node = kind(**arguments).named(proto.name, map(str, written.get("Origins", [node_name(proto)])))
    results = glow.result_types(node)
    for index, result in enumerate(results):
        if result != (declared := glow.read_type(written, f"o{index}_")):
            raise ModelError(f"it is declared as {declared}, but its operands make it {result}")
    return (
        [ir.Result(node, index) for index in range(len(results))]
        if isinstance(node, ir.MultiResult)
        else [node]
    )
