"""A model's ONNX graph, open for changes. Its weights are held apart, and read only when they are needed."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
    shape_inference,
    version_converter,
)

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx.checks import ONNX_ERRORS, plain_words
from glowcfg.engine.onnx.editing.inliner import inline
from glowcfg.engine.onnx.export.names import Names
from glowcfg.engine.onnx.graph import GraphDecoder
from glowcfg.engine.onnx.model import StandardModel
from glowcfg.engine.onnx.node_order import all_nodes, subgraphs
from glowcfg.engine.onnx.schemas import find_schema, opsets_of
from glowcfg.engine.onnx.storage.external_data import DataFiles
from glowcfg.engine.onnx.storage.nibbles import Nibbles
from glowcfg.engine.onnx.storage.tensors import StoredTensor, element_code, read_tensor
from glowcfg.engine.onnx.storage.weights import Weight, stand_in_for
from glowcfg.errors import ModelError

#: A tensor of up to this size is more likely a shape or a setting than a weight.
SMALL_BYTES = 1024


class ModelEditor:
    def __init__(self, structure: ModelProto, model: StandardModel, inputs: Mapping[str, Array]) -> None:
        """`structure` is the model's message without its weights. `inputs` are any that it can run on."""
        self.proto = structure
        made = {name for node in structure.graph.node for name in node.output}
        self.weights = {name: each for name, each in model.graph.weights.items() if name not in made}
        inline(structure, self.weights)
        self._take_large_tensors(model.graph.weights)
        self._foreign_types = self._import_foreign_types(model, inputs)
        self._nodes: list[NodeProto] = []
        self._owner = ""
        self._survey()

    @property
    def graphs(self) -> list[GraphProto]:
        """The main graph, and each subgraph after the graph that holds it."""
        return [self.proto.graph, *(each for node in self.nodes for each in subgraphs(node))]

    @property
    def nodes(self) -> Iterator[NodeProto]:
        return all_nodes(self.proto.graph.node)

    @property
    def opset(self) -> int:
        return opsets_of(self.proto).get("", 0)

    def require_opset(self, opset: int, purpose: str) -> None:
        if self.opset >= opset:
            return
        if not self.opset:
            self.proto.opset_import.add(domain="", version=opset)
            return
        try:
            graph = version_converter.convert_version(self.with_stand_ins(), opset).graph
        except (*ONNX_ERRORS, version_converter.ConvertError) as error:
            raise ModelError(
                f"{purpose} needs opset {opset}, and onnx cannot upgrade this model from opset {self.opset}: "
                f"{plain_words(error)}. Export the float model for opset {opset} or later."
            ) from None
        del self.proto.graph.node[:]
        self.proto.graph.node.extend(graph.node)
        for tensor in graph.initializer:
            self.weights.setdefault(tensor.name, _weight(tensor))
        for each in self.proto.opset_import:
            each.version = each.version if each.domain else opset
        for graph in self.graphs:
            del graph.value_info[:]
        self._survey()

    def element_types(self) -> dict[str, int]:
        """Of each tensor, in any graph."""
        model = self.with_stand_ins()
        for name, type in self._foreign_types.items():
            model.graph.value_info.append(helper.make_tensor_value_info(name, type, None))
        main = shape_inference.infer_shapes(model).graph
        types: dict[str, int] = {}
        for graph in (main, *(each for node in all_nodes(main.node) for each in subgraphs(node))):
            values = (*graph.input, *graph.value_info, *graph.output)
            types |= {each.name: each.type.tensor_type.elem_type for each in values}
            types |= {each.name: each.data_type for each in graph.initializer}
        return types

    def readers(self) -> Counter[str]:
        """How often each value is read, by nodes and as an output."""
        outputs = Counter(each.name for graph in self.graphs for each in graph.output)
        return outputs + Counter(name for node in self.nodes for name in node.input if name)

    def constant(self, name: str) -> Weight | None:
        """A value that depends on no input, and on no input's shape."""
        needed: dict[str, NodeProto] = {}
        weights, pending = {}, [name]
        while pending:
            value = pending.pop()
            if value in self.weights:
                weights[value] = self.weights[value]
            elif value not in self._makers or subgraphs(self._makers[value]):
                return None
            elif value not in needed:
                needed[value] = self._makers[value]
                pending += filter(None, needed[value].input)
        if not needed:
            return weights[name]
        nodes = [node for value, node in self._makers.items() if value in needed]
        graph = GraphDecoder(opsets_of(self.proto)).graph(
            GraphProto(node=nodes, output=[ValueInfoProto(name=name)])
        )
        graph.weights.update(weights)
        [save] = StandardModel(name, {}, {}, {}, graph).import_function({}, {}).function.saves
        folded = save.input if isinstance(save.input, ir.Constant) else reference.fold(save.input)
        return Weight(folded.type, folded.payload)

    def rewrite(
        self, visit: Callable[[NodeProto], None], enter: Callable[[GraphProto], None] = lambda graph: None
    ) -> None:
        """`visit` gives what each node becomes, with `put` and `op`. `enter` begins each graph."""
        self._rewrite(self.proto.graph, visit, enter)
        self.prune()

    def _rewrite(
        self, graph: GraphProto, visit: Callable[[NodeProto], None], enter: Callable[[GraphProto], None]
    ) -> None:
        nodes: list[NodeProto] = []
        self._nodes, self._owner = nodes, ""
        enter(graph)
        for original in graph.node:
            node = NodeProto()
            node.CopyFrom(original)
            for each in subgraphs(node):
                self._rewrite(each, visit, enter)
            self._nodes, self._owner = nodes, node.name
            visit(node)
        del graph.node[:]
        graph.node.extend(nodes)

    def put(self, node: NodeProto) -> None:
        self._nodes.append(node)

    def op(self, op_type: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Adds a node, which is named after the one that is being visited. Gives the name of its result."""
        name = self.fresh(f"{self._owner or inputs[0]}/{op_type}")
        self.put(helper.make_node(op_type, inputs, [output or name], name, **attributes))
        return output or name

    def fresh(self, stem: str) -> str:
        return self._names.fresh(stem)

    def weight(self, stem: str, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        name = self.fresh(stem)
        self.weights[name] = Weight.of(np.asarray(values, dtype))
        return name

    def prune(self) -> None:
        """Drops the nodes and weights that no output needs."""
        needed: set[str] = set()
        _prune(self.proto.graph, needed)
        needed |= self.overridable
        self.weights = {name: each for name, each in self.weights.items() if name in needed}
        self._survey()

    @property
    def overridable(self) -> set[str]:
        """The weights that a caller may give as inputs."""
        return {each.name for each in self.proto.graph.input if each.name in self.weights}

    def fix_large_defaults(self) -> None:
        """Some exporters list every weight as an input. One that is stored narrow can no longer be given."""
        inputs = self.proto.graph.input
        sizes = {name: each.type.nbytes for name, each in self.weights.items()}
        for index in reversed(range(len(inputs))):
            if sizes.get(inputs[index].name, 0) > SMALL_BYTES:
                del inputs[index]

    def _survey(self) -> None:
        self._makers = {name: node for node in self.nodes for name in node.output if name}
        ends = [name for graph in self.graphs for name in given_to(graph)]
        self._names = Names([*self.weights, *self._makers, *ends, *(node.name for node in self.nodes)])

    def _take_large_tensors(self, loaded: Mapping[str, Weight]) -> None:
        """Weights may also stand in Constant nodes and in subgraphs. They all become the main graph's."""
        for graph in self.graphs:
            outputs = {each.name for each in graph.output}
            for index, tensor in reversed(list(enumerate(graph.initializer))):
                if tensor.name not in outputs:
                    self.weights[tensor.name] = _weight(tensor)
                    del graph.initializer[index]
            for index, node in reversed(list(enumerate(graph.node))):
                is_large = node.op_type == "Constant" and node.attribute[0].t.ByteSize() > SMALL_BYTES
                if is_large and node.output[0] not in outputs:
                    self.weights[node.output[0]] = loaded.get(node.output[0]) or _weight(node.attribute[0].t)
                    del graph.node[index]

    def tensor(self, name: str) -> TensorProto:
        type, payload = self.weights[name]
        array = payload.array
        if isinstance(payload, Nibbles):
            array = array.astype(ml_dtypes.int4 if type.kind is ir.ElemKind.INT8 else ml_dtypes.uint4)
        return numpy_helper.from_array(array, name)

    def with_stand_ins(self) -> ModelProto:
        """A copy that declares the large weights as inputs, which is all that onnx's own tools need."""
        model = ModelProto()
        model.CopyFrom(self.proto)
        stand_in_for(self.weights, model)
        return model

    def _import_foreign_types(self, model: StandardModel, inputs: Mapping[str, Array]) -> dict[str, int]:
        """onnx does not know what a vendor's operators give, but the importer does."""
        read, opsets = self.readers(), opsets_of(self.proto)
        foreign = [
            node for node in self.proto.graph.node if not find_schema(node.domain, node.op_type, opsets)
        ]
        if not (values := [name for node in foreign for name in node.output if read[name]]):
            return {}
        graph = GraphDecoder(opsets_of(self.proto)).graph(self.proto.graph)
        graph.weights.update(self.weights)
        model = replace(model, graph=replace(graph, outputs=tuple(values)))
        types = {name: ir.Type.of(array) for name, array in inputs.items()}
        saves = model.import_function(types, inputs).function.saves
        return {save.output.name: element_code(save.input.type.kind) for save in saves}


def given_to(graph: GraphProto) -> list[str]:
    """The values of a graph that none of its nodes makes."""
    return [each.name for each in graph.input] + [each.name for each in graph.initializer]


def _weight(tensor: TensorProto) -> Weight:
    return Weight.of(read_tensor(StoredTensor(tensor), DataFiles()))


def _prune(graph: GraphProto, needed: set[str]) -> None:
    needed.update(each.name for each in graph.output)
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if needed.isdisjoint(node.output):
            del graph.node[index]
            continue
        needed.update(filter(None, node.input))
        for each in subgraphs(node):
            _prune(each, needed)


def attribute(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)
