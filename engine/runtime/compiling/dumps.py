"""The files and logs that flags ask for, as a function is compiled and run."""

import json
import logging
import zipfile
from collections.abc import Mapping
from typing import BinaryIO, cast

from glowcfg.engine import ir
from glowcfg.engine.backends import DeviceBackend, Executable
from glowcfg.engine.flags import FlagKey, GlowConfig, flag_key
from glowcfg.engine.flags.quantization import quantizes
from glowcfg.engine.ir import Array
from glowcfg.engine.journal import Journal, file_stem
from glowcfg.engine.partition import Dag
from glowcfg.phrases import printable

_DUMP_BACKEND_SPECIFIC_IR_JSON = flag_key("debug.dump_backend_specific_ir_json")
_DUMP_GRAPH = flag_key("debug.dump_graph")
_DUMP_GRAPH_PATH = flag_key("debug.dump_graph_path")
_DUMP_INITIAL_LOADED_GRAPH = flag_key("debug.dump_initial_loaded_graph")
_DUMP_PARTITION = flag_key("debug.dump_partition")
_LOG_PARTITION = flag_key("debug.log_partition")
_USE_CUSTOM_OPS_FOR_EXPORT = flag_key("generic.use_custom_ops_for_export")
_SAVE_IO = flag_key("onnxifi.save_io")
_SAVE_MODEL = flag_key("onnxifi.save_model")

_logger = logging.getLogger("glowcfg.partition")


def dump_loaded(function: ir.Function, config: GlowConfig, journal: Journal) -> None:
    stem = file_stem(function.name)
    if config.debug.dump_initial_loaded_graph:
        _write(ir.to_dot(function), f"initial_graph__{stem}.dot", journal, _DUMP_INITIAL_LOADED_GRAPH)
    if config.onnxifi.save_model:
        from glowcfg.engine.onnx.export import write_model  # late, since few compiles write a model

        custom_ops = config.generic.use_custom_ops_for_export
        name = journal.name_for_model(stem, ".zip")
        with (
            journal.writing(name) as stream,
            zipfile.ZipFile(stream, "w") as archive,
            archive.open("model.onnx", "w", force_zip64=True) as member,
        ):
            archive.comment = journal.model_mark().encode()
            write_model(function, cast(BinaryIO, member), custom_ops=custom_ops)
        journal.acted(_SAVE_MODEL, _saved_model_effect(name, config))
        operators = "Glow's custom" if custom_ops else "standard"
        journal.acted(_USE_CUSTOM_OPS_FOR_EXPORT, f"saved the model with {operators} operators")


def _saved_model_effect(name: str, config: GlowConfig) -> str:
    effect = f"wrote {name}, the model as it was loaded"
    if config.fp16.convert_to_fp16 or quantizes(config.quantization):
        return f"{effect}, without the precision settings; `glowcfg export` applies them"
    return effect


def dump_final(function: ir.Function, tag: str, config: GlowConfig, journal: Journal) -> None:
    """`tag` is the backend's name, aot if the function goes on no device, or dbg_err after a failure."""
    if config.debug.dump_graph:
        name = _on_dump_path(f"final_graph_{tag}_{file_stem(function.name)}.dot", config, journal)
        _write(ir.to_dot(function), name, journal, _DUMP_GRAPH, _DUMP_GRAPH_PATH)


def dump_partitions(dag: Dag, config: GlowConfig, journal: Journal, *, is_ahead_of_time: bool) -> None:
    _log(dag, config, journal)
    for part in dag.partitions:
        dump_final(part.function, "aot" if is_ahead_of_time else part.kind.name, config, journal)
        if config.debug.dump_partition:
            name = f"partitionLogicalID{part.devices[0]}__{file_stem(part.name)}__{part.kind.name}.dot"
            _write(ir.to_dot(part.function), name, journal)
    if config.debug.dump_partition:
        _write(_dag_dot(dag), "DAG.dot", journal, _DUMP_PARTITION)


def dump_backend_json(function: ir.Function, backend: DeviceBackend, executable: Executable) -> None:
    """A backend without a form of its own has the nodes that it compiled, after its own passes."""
    config, journal = backend.config, backend.journal
    if config.debug.dump_backend_specific_ir_json:
        nodes = [
            {
                "name": node.name,
                "kind": node.kind,
                "type": str(node.type),
                "inputs": [each.name for each in node.operands],
            }
            for node in function.in_order()
        ]
        document = backend.describe(executable) or {"backend": backend.kind.name, "nodes": nodes}
        name = _on_dump_path(f"backend_specific_ir_{file_stem(function.name)}.json", config, journal)
        flags = _DUMP_BACKEND_SPECIFIC_IR_JSON, _DUMP_GRAPH_PATH
        _write(json.dumps(document, indent=1), name, journal, *flags)


def dump_tensors(name: str, tensors: Mapping[str, Array], journal: Journal) -> None:
    from glowcfg.engine.onnx.export.dag import tensors_file

    with journal.writing(name) as stream:
        stream.write(tensors_file(tensors))
    journal.acted(_SAVE_IO, "wrote the inputs and outputs of each run")


def _log(dag: Dag, config: GlowConfig, journal: Journal) -> None:
    for note in dag.notes:
        _logger.info("%s", printable(note))
    if len(dag.partitions) == len(dag.partitions[0].devices) == 1:
        return
    journal.acted(_LOG_PARTITION, "kept the partitions out of the log")
    if not config.debug.log_partition:
        return
    for part in dag.partitions:
        noun = "devices" if len(part.devices) > 1 else "device"
        where = f"{part.kind.name} {noun} {', '.join(map(str, part.devices))}"
        _logger.info("Partition %s: %s bytes on %s", printable(part.name), f"{part.nbytes:,}", where)


def _dag_dot(dag: Dag) -> str:
    import graphviz  # late, since few compilations draw a graph

    graph = graphviz.Digraph(
        graph_attr={"label": ir.dot_label(f"{dag.name} ({dag.scheme})"), "labelloc": "t"},
        node_attr={"shape": "box", "style": "rounded", "fontname": "Helvetica"},
    )
    makers: dict[str, int] = {}
    for number, part in enumerate(dag.partitions):
        where = f"{part.kind.name} {', '.join(map(str, part.devices))}"
        graph.node(f"p{number}", ir.dot_label(part.name, where, f"{part.nbytes:,} bytes"))
        for node in (node for node in part.function.inputs if node.name in dag.links):
            graph.edge(f"p{makers[node.name]}", f"p{number}", ir.dot_label(node.name, str(node.type)))
        makers |= dict.fromkeys((save.output.name for save in part.function.saves), number)
    return str(graph.source)


def _on_dump_path(name: str, config: GlowConfig, journal: Journal) -> str:
    path = config.debug.dump_graph_path
    return f"{path}/{name}" if path and (journal.folder / path).is_dir() else path + name


def _write(text: str, name: str, journal: Journal, *flags: FlagKey) -> None:
    with journal.writing(name) as stream:
        stream.write(text.encode())
    for key in flags:
        journal.acted(key, f"wrote {name}")
