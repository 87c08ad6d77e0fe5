"""Loading a saved DAG: a model in Glow's custom operators whose nodes name their partitions."""

import zipfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from glowcfg.engine import ir, reference
from glowcfg.engine.onnx import glow_format as glow
from glowcfg.engine.onnx.glow_loader import GlowModel, load_glow_model, tensor_spec
from glowcfg.engine.onnx.storage.external_data import DataFiles
from glowcfg.engine.onnx.storage.tensors import StoredTensor
from glowcfg.errors import Error, ModelError

VERSION_KEY, VERSION = "glowcfg_dag", "1"
COUNT_KEY = "numPartitions"
PARTITION = "partitionName"
STATIC_DUMMY, FOLD, FOLD_GRAPH = "Glow__StaticPHDummyNode", "Glow__ConstFoldSubgraph", "ConstFoldSubgraph"


@dataclass(frozen=True)
class SavedPartition:
    function: ir.Function
    backend: str
    devices: Sequence[int]  # logical ones
    cores: int


@dataclass(frozen=True, eq=False)
class SavedDag(GlowModel):
    """As a model, it is its partitions joined up again."""

    partitions: Sequence[SavedPartition]
    links: Collection[str]

    def fresh_partitions(self) -> list[SavedPartition]:
        return [
            replace(each, function=each.function.clone(each.function.name, ir.Module()))
            for each in self.partitions
        ]


def read_archive(archive: zipfile.ZipFile) -> tuple[ModelProto, list[StoredTensor]] | None:
    """A DAG that was saved in zip mode; None if the archive is something else."""
    root = next(
        (name.removesuffix("weights") for name in archive.namelist() if name.endswith("/weights")), None
    )
    if root is None:
        return None

    def record(name: str) -> bytes:
        if archive.getinfo(root + name).compress_type != zipfile.ZIP_STORED:
            raise ModelError(f"its record {name} is compressed; a saved DAG's records are stored as they are")
        return archive.read(root + name)

    try:
        weights = (
            TensorProto.FromString(record(f"weight_{number}")) for number in range(int(record("weights")))
        )
        return ModelProto.FromString(record("model")), list(map(StoredTensor, weights))
    except (KeyError, ValueError, DecodeError) as error:
        raise ModelError(f"it is a saved DAG whose archive is damaged: {error}") from None


def is_dag(model: ModelProto) -> bool:
    return any(each.key == COUNT_KEY for each in model.metadata_props)


def load_dag(model: ModelProto, tensors: list[StoredTensor], files: DataFiles) -> SavedDag:
    metadata = {each.key: each.value for each in model.metadata_props}
    if (version := metadata.get(VERSION_KEY, VERSION)) != VERSION:
        raise ModelError(f"it is a saved DAG of version {version}, and this release reads {VERSION}")
    try:
        return _DagReader(model, tensors, files).dag(metadata)
    except KeyError as error:
        raise ModelError(f"it is a saved DAG in which {error} is missing") from None
    except ModelError:
        raise
    except (Error, ValueError) as error:
        raise ModelError(f"it is a saved DAG that is damaged: {error}") from None


class _DagReader:
    def __init__(self, model: ModelProto, tensors: list[StoredTensor], files: DataFiles) -> None:
        self._model, self._files, graph = model, files, model.graph
        self._declared = {each.name: each for each in (*graph.input, *graph.output, *graph.value_info)}
        self._tensors = {each.proto.name: each for each in tensors}
        self._folded: dict[str, ir.Constant] = {}
        self._nodes: dict[str, list[NodeProto]] = {}
        for node in graph.node:
            attributes = {each.name: each for each in node.attribute}
            if node.op_type == FOLD:
                self._fold(attributes[FOLD_GRAPH].g)
            elif node.op_type != STATIC_DUMMY:
                self._nodes.setdefault(attributes[PARTITION].s.decode(), []).append(node)

    def dag(self, metadata: Mapping[str, str]) -> SavedDag:
        partitions = []
        for number in range(_count(metadata[COUNT_KEY], least=1)):
            prefix = f"partition_{number}_"
            copies = _count(metadata[f"{prefix}numLogicalDevices"], least=1)
            devices = [_count(metadata[f"{prefix}logicalDevice_{index}"]) for index in range(copies)]
            function = self._function(metadata[f"{prefix}name"], self._nodes.pop(metadata[f"{prefix}name"]))
            cores = _count(metadata.get(f"{prefix}BackendHint_executionUnits", "0"))
            partitions.append(SavedPartition(function, metadata[f"{prefix}backendName"], devices, cores))
        for name in self._nodes:
            raise ModelError(f"it has nodes for a partition '{name}', which its metadata does not list")

        graph = self._model.graph
        ends = self._load(GraphProto(name=graph.name, input=graph.input), [])
        joined = ends.original
        outputs = [glow.own_name(each) for each in graph.output]
        links = _join([each.function for each in partitions], joined, outputs)
        specs = {save.output.name: tensor_spec(save.output) for save in joined.saves}
        return SavedDag(joined.name, ends.inputs, specs, ends.metadata, joined, partitions, links)

    def _fold(self, body: GraphProto) -> None:
        [output] = body.output
        self._tensors.pop(output.name, None)
        self._declared[output.name] = output
        function = self._function(body.name, body.node)
        [save] = function.saves
        if function.inputs:
            raise ModelError(f"the recorded fold '{body.name}' reads an input")
        folded = reference.fold(save.input)
        self._folded[save.output.name] = replace(folded, layout=save.output.layout).named(save.output.name)

    def _function(self, name: str, nodes: Sequence[NodeProto]) -> ir.Function:
        made = {each for node in nodes for each in node.output}
        read = dict.fromkeys(each for node in nodes for each in node.input if each not in made)
        tensors = [self._tensors[each] for each in read if each in self._tensors]
        if any(0 not in each.proto.dims and each.raw is None and _is_bare(each.proto) for each in tensors):
            raise ModelError(
                "it is a DAG that was saved without its weights, and cannot run. "
                "Save it again with onnxifi.save_dag_with_constants=true"
            )
        graph = GraphProto(
            node=nodes,
            input=[self._declared[each] for each in read if each not in self._tensors],
            output=[
                self._declared[each] for node in nodes if node.op_type == "Identity" for each in node.output
            ],
        )
        function = self._load(graph, tensors).original
        function.name = name
        for node in function.inputs:
            if node.name in self._folded:
                function.replace(node, self._folded[node.name])
        return function

    def _load(self, graph: GraphProto, tensors: list[StoredTensor]) -> GlowModel:
        part = ModelProto(graph=graph, metadata_props=self._model.metadata_props)
        return load_glow_model(part, tensors, self._files)


def _is_bare(tensor: TensorProto) -> bool:
    return {field.name for field, _ in tensor.ListFields()} <= {"name", "dims", "data_type", "doc_string"}


def _count(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"its metadata has {text!r} where a number from {least} up belongs")
    return int(text)


def _join(partitions: Sequence[ir.Function], joined: ir.Function, outputs: Sequence[str]) -> set[str]:
    """Adds the partitions to a function that has their inputs, checking that they agree. Gives the links."""
    given = {node.name: node for node in joined.inputs}
    saves: dict[str, ir.Save] = {}
    for function in partitions:
        bound: dict[ir.Node, ir.Node] = {}
        for node in function.inputs:
            is_link = node.name not in given and node.name in saves and node.name not in outputs
            bound[node] = saves[node.name].input if is_link else given[node.name]
            if bound[node].type != node.type:
                raise ModelError(
                    f"'{node.name}' is {bound[node].type}, but {function.name} takes {node.type}"
                )
        bound |= {node: replace(node).named(node.name) for node in function.of_kind(ir.Constant)}
        copies = ir.copy_nodes(function.saves, bound)
        for save in function.saves:
            if save.output.name in saves or (save.output.name in given and save.output.name not in outputs):
                raise ModelError(f"two values are named '{save.output.name}'")
            saves[save.output.name] = ir.Save(copies[save.input], save.output).named(save.name)
    for name in outputs:
        joined.add(saves.pop(name))
    return set(saves)
