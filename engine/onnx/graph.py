"""A model's graph in plain Python, so that no protobuf message stays alive beside the weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, defs, helper, shape_inference

from glowcfg.engine import ir
from glowcfg.engine.forks import cached_property
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx.node_order import node_name
from glowcfg.engine.onnx.operators import Converter, converter_for, vendor_converter
from glowcfg.engine.onnx.schemas import (
    default_attributes,
    find_schema,
    function_body,
    has_body,
    opsets_of,
    optional_inputs,
)
from glowcfg.engine.onnx.storage.external_data import DataFiles
from glowcfg.engine.onnx.storage.tensors import StoredTensor, read_sparse_tensor, read_tensor
from glowcfg.engine.onnx.storage.weights import Weight
from glowcfg.errors import ModelError
from glowcfg.phrases import counted

# Runtimes disagree on what any other value than 0 and 1 means for these.
_SWITCHES = frozenset(
    {"align_corners", "ceil_mode", "interleaved", "keepdims", "largest", "layout", "periodic", "sorted"}
    | {"noop_with_empty_axes", "training_mode"}
)


@dataclass(frozen=True, slots=True)
class Operator:
    """One of the model's nodes."""

    name: str
    op_type: str
    inputs: tuple[str, ...]  # an omitted one is ""
    outputs: tuple[str, ...]
    attributes: dict[str, Any]  # with the defaults of its opset filled in
    version: int  # the opset that gave the operator the meaning that it has here
    meaning: "Converter | Graph | StandardFunction"
    required: tuple[int, ...] = ()  # the positions of the inputs that may not be omitted

    def check_given(self, operands: Sequence[object]) -> None:
        """onnx's checker lets an input be omitted from a variadic list, or by the caller of a function."""
        for position in self.required:
            if operands[position] is None:
                raise ModelError(f"its input {position + 1} is omitted, but is not optional")


@dataclass(frozen=True)
class Graph:
    """The main graph, a subgraph, or a function's body with its attributes bound."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    weights: dict[str, Weight]  # initializers, and the values of Constant nodes
    operators: list[Operator]
    vectors: frozenset[str] = frozenset()  # the inputs that are declared with one axis

    @cached_property
    def size(self) -> int:
        """How many operators there are, with those of subgraphs and of each call of a local function."""
        parts = (part for each in self.operators for part in (each.meaning, *each.attributes.values()))
        return len(self.operators) + sum(part.size for part in parts if isinstance(part, Graph))


def _required(schema: defs.OpSchema, node: NodeProto) -> tuple[int, ...]:
    optional = optional_inputs(schema)
    return tuple(position for position in range(len(node.input)) if position not in optional)


def _check_subgraphs(operator: Operator) -> None:
    """onnx's checker lets through a branch or a body that has too few inputs or outputs for its node."""
    taken, given = 0, len(operator.outputs)
    if operator.op_type == "Loop":  # its body also gives the condition
        taken = max(len(operator.inputs), 2)
        given = 1 + max(given, taken - 2)
    elif operator.op_type == "Scan":  # before opset 9, its first operand held lengths
        taken = len(operator.inputs) - 1 if operator.version < 9 else len(operator.inputs)
    for name, graph in operator.attributes.items():
        if not isinstance(graph, Graph):
            continue
        for end, count, needed in ("input", len(graph.inputs), taken), ("output", len(graph.outputs), given):
            if count < needed:
                raise ModelError(f"its {name} has {counted(count, end)}, but the node needs {needed}")


class StandardFunction(NamedTuple):
    """A node whose operator ONNX defines by a function body, which may depend on the operands' types."""

    schema: defs.OpSchema
    node: bytes
    opsets: Mapping[str, int]

    def expand(self, types: Sequence[ir.Type | None]) -> Graph:
        try:
            body = function_body(self.schema, self.node, types)
        except (shape_inference.InferenceError, RuntimeError) as error:
            raise ModelError(str(error).removeprefix("[ShapeInferenceError] ").rstrip(".")) from None
        if not body.node:
            raise ModelError("ONNX does not define this operator for these operands and attributes")
        given = {each.name: each for each in NodeProto.FromString(self.node).attribute}
        return GraphDecoder(self.opsets).function(body, default_attributes(self.schema) | given)


@dataclass(frozen=True)
class GraphDecoder:
    """Turns checked and sorted messages into graphs."""

    opsets: Mapping[str, int]
    functions: Mapping[tuple[str, str, str], FunctionProto] = field(default_factory=dict)
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)  # of the enclosing function
    instances: dict[object, Graph] = field(default_factory=dict)  # of local functions, shared among callers

    def graph(self, graph: GraphProto) -> Graph:
        arrays = {each.name: read_tensor(StoredTensor(each), DataFiles()) for each in graph.initializer}
        arrays |= {
            each.values.name: read_sparse_tensor(each, DataFiles()) for each in graph.sparse_initializer
        }
        inputs, outputs = ([each.name for each in ends] for ends in (graph.input, graph.output))
        vectors = frozenset(each.name for each in graph.input if len(each.type.tensor_type.shape.dim) == 1)
        return replace(self._body(graph.node, inputs, outputs, arrays), vectors=vectors)

    def function(self, function: FunctionProto, arguments: Mapping[str, AttributeProto]) -> Graph:
        arguments = {**{each.name: each for each in function.attribute_proto}, **arguments}
        opsets = {**self.opsets, **opsets_of(function)}
        inside = GraphDecoder(opsets, self.functions, arguments, self.instances)
        return inside._body(function.node, function.input, function.output, {})

    def _body(
        self,
        nodes: Sequence[NodeProto],
        inputs: Sequence[str],
        outputs: Sequence[str],
        arrays: dict[str, Array],
    ) -> Graph:
        operators = []
        for node in nodes:
            try:
                if (node.op_type, node.domain) == ("Constant", ""):
                    arrays[node.output[0]] = self._constant(node)
                else:
                    operators.append(self._operator(node))
            except ModelError as error:
                raise ModelError(f"node '{node_name(node)}' ({node.op_type}): {error}") from None
        weights = {name: Weight.of(array) for name, array in arrays.items()}
        return Graph(tuple(inputs), tuple(outputs), weights, operators)

    def _constant(self, node: NodeProto) -> Array:
        given = self._bound_attributes(node)
        if len(given) != 1 or "string" in next(iter(given)):
            raise ModelError("expected one value, which holds numbers")
        ((name, attribute),) = given.items()
        dtype = {"float": np.float32, "int": np.int64}.get(name.removeprefix("value_").removesuffix("s"))
        return np.asarray(self._value(attribute), dtype)

    def _operator(self, node: NodeProto) -> Operator:
        given = self._bound_attributes(node)
        wiring = node_name(node), node.op_type, tuple(node.input[:]), tuple(node.output[:])
        key = node.domain, node.op_type, node.overload
        if key in self.functions:
            instance = key, *(each.SerializeToString() for each in given.values())
            if instance not in self.instances:
                self.instances[instance] = self.function(self.functions[key], given)
            return Operator(*wiring, {}, 0, self.instances[instance])
        if converter := vendor_converter(node.domain, node.op_type):
            return Operator(*wiring, {name: self._value(each) for name, each in given.items()}, 1, converter)
        for name in _SWITCHES.intersection(given):
            if given[name].i not in (0, 1):
                raise ModelError(f"{name} is {given[name].i}; expected 0 or 1")
        schema = find_schema(node.domain, node.op_type, self.opsets)
        if schema and (converter := converter_for(schema)):
            attributes = {
                name: self._value(each) for name, each in (default_attributes(schema) | given).items()
            }
            operator = Operator(*wiring, attributes, schema.since_version, converter, _required(schema, node))
            operator.check_given([name or None for name in operator.inputs])
            _check_subgraphs(operator)
            return operator
        if not schema or not has_body(schema):
            raise ModelError("this operator is not supported")
        bound = NodeProto(
            op_type=node.op_type, input=node.input, output=node.output, attribute=given.values()
        )
        function = StandardFunction(schema, bound.SerializeToString(), self.opsets)
        return Operator(*wiring, {}, schema.since_version, function, _required(schema, node))

    def _bound_attributes(self, node: NodeProto) -> dict[str, AttributeProto]:
        """The node's attributes, with references to the function's own replaced, or dropped if unset."""
        bound = {}
        for attribute in node.attribute[:]:
            if not attribute.ref_attr_name:
                bound[attribute.name] = attribute
            elif attribute.ref_attr_name in self.arguments:
                bound[attribute.name] = renamed = AttributeProto()
                renamed.CopyFrom(self.arguments[attribute.ref_attr_name])
                renamed.name = attribute.name
        return bound

    def _value(self, attribute: AttributeProto) -> Any:
        match attribute.type:
            case AttributeProto.TENSOR:
                return read_tensor(StoredTensor(attribute.t), DataFiles())
            case AttributeProto.SPARSE_TENSOR:
                return read_sparse_tensor(attribute.sparse_tensor, DataFiles())
            case AttributeProto.GRAPH:
                return self.graph(attribute.g)
            case AttributeProto.STRING:
                return attribute.s.decode(errors="replace")
            case AttributeProto.STRINGS:
                return tuple(each.decode(errors="replace") for each in attribute.strings)
        value = helper.get_attribute_value(attribute)
        return tuple(value) if isinstance(value, list) else value
