"""Writing a partitioned network as one model in Glow's custom operators."""

import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import BinaryIO

from google.protobuf import text_format
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import file_stem
from glowcfg.engine.onnx import dag
from glowcfg.engine.onnx import glow_format as glow
from glowcfg.engine.onnx.export.custom import custom_model
from glowcfg.errors import ModelError

_MAX_BYTES = 2**31 - 2**20  # of a protobuf message, less room for the rest of it


class DagWriter:
    """`folds` holds constants that are saved as the functions that compute them."""

    def __init__(
        self,
        name: str,
        partitions: Sequence[dag.SavedPartition],
        links: Collection[str],
        inputs: Mapping[str, ir.Type],
        outputs: Sequence[str],
        folds: Mapping[ir.Constant, ir.Function],
    ) -> None:
        self._partitions = partitions
        self._merged = ir.Module().create_function(name)
        self._sources: dict[str, ir.Function] = {}  # by each node's name in the merged function
        self._storage: dict[ir.Node, ir.Node] = {}
        functions = [each.function for each in partitions]
        used = {node.name: node for function in functions for node in function.inputs}
        unused = {name: ir.Placeholder(type) for name, type in inputs.items() if name not in used}
        for each in dict.fromkeys([*inputs, *used]):
            self._merged.add(replace((used | unused)[each]).named(each))
        self._folds = self._stand_in_for(folds, taken={*outputs, *links})
        for function in functions:
            self._merge(function)

        self._model = custom_model(self._merged, with_data=False)
        graph = self._model.graph
        self._join(graph, {*links, *self._folds.values()}, outputs)
        self._arrange(graph, links={each.name for each in graph.value_info})

    def write_text(
        self, stream: BinaryIO, metadata: Mapping[str, str], with_constants: bool, comment: str
    ) -> None:
        if with_constants:
            _require_portable("the DAG", sum(node.type.nbytes for node in self._merged.of_kind(ir.Constant)))
        weights = list(self._weights(with_constants))
        self._finish(metadata).graph.initializer.extend(weights)
        stream.write(text_format.MessageToString(self._model).encode())
        if comment:
            stream.write(f"# {comment}\n".encode())

    def write_zip(
        self, stream: BinaryIO, metadata: Mapping[str, str], with_constants: bool, comment: str
    ) -> None:
        root = file_stem(self._merged.name)
        with zipfile.ZipFile(stream, "w") as archive:
            archive.comment = comment.encode()
            archive.writestr(zipfile.ZipInfo(f"{root}/weights"), f"{len(self._model.graph.initializer)}\n")
            for number, weight in enumerate(self._weights(with_constants)):
                archive.writestr(zipfile.ZipInfo(f"{root}/weight_{number}"), weight.SerializeToString())
            archive.writestr(zipfile.ZipInfo(f"{root}/model"), self._finish(metadata).SerializeToString())

    def _stand_in_for(
        self, folds: Mapping[ir.Constant, ir.Function], taken: Collection[str]
    ) -> dict[ir.Function, str]:
        """A folded constant is merged as if a partition of its own made it. Gives each one's name."""
        names = {}
        for constant, recipe in folds.items():
            if any(constant in each.function for each in self._partitions):
                name = f"{constant.name}.folded" if constant.name in taken else constant.name
                self._storage[constant] = ir.Placeholder(constant.type, layout=constant.layout).named(name)
                self._merged.add(self._storage[constant])
                names[recipe] = self._storage[constant].name
                self._merge(recipe, saved_as=names[recipe])
        return names

    def _merge(self, function: ir.Function, saved_as: str = "") -> None:
        copies: dict[ir.Node, ir.Node] = {}
        for node in ir.post_order(function.saves):
            if isinstance(node, ir.Placeholder):
                copies[node] = self._merged.find(node.name) or node
                continue
            copy = node.with_operands(*map(copies.__getitem__, node.operands)).named(node.name, node.origins)
            if isinstance(copy, ir.Save) and saved_as:
                copy = ir.Save(copy.input, ir.Placeholder(copy.type).named(saved_as)).named(node.name)
            copies[node] = self._storage.setdefault(node, copy) if isinstance(node, ir.Constant) else copy
            self._merged.add(copies[node])
            self._sources[copies[node].name] = function

    def _join(self, graph: GraphProto, links: Collection[str], outputs: Sequence[str]) -> None:
        """A link is an input and an output of the merged function, and becomes one inner value."""
        inner = {glow.own_name(each): each for each in graph.input if glow.own_name(each) in links}
        renamed = {
            each.name: inner[glow.own_name(each)].name
            for each in graph.output
            if glow.own_name(each) in inner
        }
        for node in graph.node:
            node.output[:] = [renamed.get(each, each) for each in node.output]
        by_name = {glow.own_name(each): each for each in graph.output}
        ends = GraphProto(
            input=[each for each in graph.input if glow.own_name(each) not in links],
            output=[by_name[name] for name in outputs],
            value_info=inner.values(),
        )
        graph.ClearField("input")
        graph.ClearField("output")
        graph.MergeFrom(ends)

    def _arrange(self, graph: GraphProto, links: Collection[str]) -> None:
        """Puts the static placeholders' dummy nodes first, then the folds, then each partition's nodes."""
        by_source: dict[ir.Function, list[NodeProto]] = {}
        for node in graph.node:
            by_source.setdefault(self._sources[node.name], []).append(node)
        inner = {glow.own_name(each): each for each in graph.value_info}
        ordered = GraphProto()
        for static in (each for each in self._merged.inputs if each.static):
            ordered.node.append(_typed_node(dag.STATIC_DUMMY, static.name, static.host_type or static.type))
        for recipe, name in self._folds.items():
            folded, fold_name = inner.pop(name), f"{name}.fold"
            ordered.node.append(_typed_node(dag.FOLD, fold_name, recipe.saves[0].type, folded.name))
            body = GraphProto(name=fold_name, node=by_source[recipe], output=[folded])
            ordered.node[-1].attribute.append(helper.make_attribute(dag.FOLD_GRAPH, body))
            tensor = folded.type.tensor_type
            stub = graph.initializer.add(
                name=folded.name, data_type=tensor.elem_type, dims=recipe.saves[0].dims
            )
            stub.external_data.add(key="ConstFoldNodeName", value=fold_name)
            stub.external_data.add(key="ConstFoldResNo", value="0")
        for each in self._partitions:
            for node in by_source.get(each.function, ()):
                node.attribute.append(helper.make_attribute(dag.PARTITION, each.function.name))
                if node.op_type == "Identity" and node.output[0] in links:
                    node.attribute.append(helper.make_attribute("isIntermediateOutputForDAG", 1))
                ordered.node.append(node)
        ordered.value_info.extend(inner.values())
        graph.ClearField("node")
        graph.ClearField("value_info")
        graph.MergeFrom(ordered)

    def _weights(self, with_data: bool) -> Iterator[TensorProto]:
        """One at a time, so that no more than one is ever held twice."""
        for header in self._model.graph.initializer:
            constant = None if header.external_data else self._merged.find(glow.own_name(header))
            if with_data and isinstance(constant, ir.Constant):
                _require_portable(f"the weight '{constant.name}'", constant.type.nbytes)
                tensor = numpy_helper.from_array(constant.array, header.name)
                tensor.doc_string = header.doc_string
                yield tensor
            else:
                yield header

    def _finish(self, metadata: Mapping[str, str]) -> ModelProto:
        """The model without its initializers."""
        facts = {**metadata, dag.VERSION_KEY: dag.VERSION, dag.COUNT_KEY: len(self._partitions)}
        for number, each in enumerate(self._partitions):
            size = sum(node.type.nbytes for node in each.function.of_kind(ir.Storage, ir.Save))
            own = {"name": each.function.name, "numLogicalDevices": len(each.devices)}
            own |= {f"logicalDevice_{index}": device for index, device in enumerate(each.devices)}
            own |= {"backendName": each.backend, "size": size, "BackendHint_executionUnits": each.cores}
            own |= {"numBackendSpecificOpts": 0, "replicationCount": 1}
            facts |= {f"partition_{number}_{key}": value for key, value in own.items()}
        for key, value in facts.items():
            self._model.metadata_props.add(key=key, value=str(value))
        self._model.graph.ClearField("initializer")
        return self._model


def _typed_node(op_type: str, name: str, type: ir.Type, *outputs: str) -> NodeProto:
    node = NodeProto(name=name, op_type=op_type, output=outputs)
    node.attribute.extend(
        glow.attribute(key, value) for key, value in glow.type_attributes("o0", type).items()
    )
    return node


def _require_portable(what: str, nbytes: int) -> None:
    if nbytes > _MAX_BYTES:
        raise ModelError(
            f"{what} takes {nbytes:,} bytes, and one ONNX message holds at most 2 GiB. "
            "With onnxifi.save_dag_in_zip_mode=true, that limit holds for each weight by itself."
        )


def tensors_file(tensors: Mapping[str, Array]) -> bytes:
    """As Glow saves a run's inputs or outputs: a bare graph, whose initializers they are."""
    initializers = [numpy_helper.from_array(array, name) for name, array in tensors.items()]
    return GraphProto(initializer=initializers).SerializeToString()
