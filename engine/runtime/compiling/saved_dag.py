"""Saving a compiled network as a DAG."""

import os
from typing import BinaryIO

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.journal import Journal, file_stem
from glowcfg.engine.onnx.dag import SavedPartition
from glowcfg.engine.precision.dummies import Dummies
from glowcfg.engine.runtime.compiling.compilation import CompiledModel

_SAVE_DAG = flag_key("onnxifi.save_dag")
_SAVE_DAG_IN_ZIP_MODE = flag_key("onnxifi.save_dag_in_zip_mode")
_SAVE_DAG_WITH_CONSTANTS = flag_key("onnxifi.save_dag_with_constants")

_LOCATION = "GLOW_DAG_SERIALIZATION_LOC"


def write_dag(
    compiled: CompiledModel,
    stream: BinaryIO,
    config: GlowConfig,
    *,
    with_constants: bool,
    as_zip: bool,
    comment: str = "",
) -> None:
    from glowcfg.engine.onnx.export.dag import DagWriter  # late, since few compiles write a model

    dag, dummies = compiled.dag, Dummies()
    logical = {id: number for number, id in enumerate(sorted(dag.bytes_by_device()))}
    partitions = [
        SavedPartition(
            each.function.clone(each.name, ir.Module()),
            each.kind.name,
            [logical[id] for id in each.devices],
            each.hints.cores,
        )
        for each in dag.partitions
    ]
    if config.generic.use_tracked_dummy_quant_params:
        for each in partitions:
            dummies.substitute(each.function)
    writer = DagWriter(
        dag.name, partitions, dag.links, compiled.inputs, list(compiled.outputs), compiled.folds
    )
    (writer.write_zip if as_zip else writer.write_text)(
        stream, {**compiled.metadata, **dummies.metadata}, with_constants, comment
    )


def save_as_flags_say(compiled: CompiledModel, config: GlowConfig, journal: Journal) -> None:
    flags, stem = config.onnxifi, file_stem(compiled.dag.name)
    name = os.environ.get(_LOCATION) or journal.name_for_model(stem, ".onnxtxt")
    with journal.writing(name) as stream:
        write_dag(
            compiled,
            stream,
            config,
            with_constants=flags.save_dag_with_constants,
            as_zip=flags.save_dag_in_zip_mode,
            comment=journal.model_mark(),
        )
    journal.acted(_SAVE_DAG, f"wrote {name}")
    journal.acted(_SAVE_DAG_IN_ZIP_MODE, f"wrote {name} as a zip archive")
    if any(each.function.of_kind(ir.Constant) for each in compiled.dag.partitions):
        journal.acted(_SAVE_DAG_WITH_CONSTANTS, f"put the weights in {name}")
