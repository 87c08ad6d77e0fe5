"""Saving a partitioned network as a DAG."""

import os
from typing import BinaryIO

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal, file_stem
from glowcfg.engine.onnx.dag import SavedPartition
from glowcfg.engine.onnx.export.dag import DagWriter
from glowcfg.engine.precision.dummies import Dummies
from glowcfg.engine.runtime.compilation import Partitioned

_LOCATION = "GLOW_DAG_SERIALIZATION_LOC"


def write_dag(
    partitioned: Partitioned,
    stream: BinaryIO,
    config: GlowConfig,
    *,
    with_constants: bool,
    as_zip: bool,
    comment: str = "",
) -> None:
    dag, dummies = partitioned.dag, Dummies()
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
    for each in partitions if config.generic.use_tracked_dummy_quant_params else ():
        dummies.substitute(each.function)
    writer = DagWriter(
        dag.name, partitions, dag.links, partitioned.inputs, list(partitioned.outputs), partitioned.folds
    )
    (writer.write_zip if as_zip else writer.write_text)(
        stream, {**partitioned.metadata, **dummies.metadata}, with_constants, comment
    )


def save_as_flags_say(partitioned: Partitioned, config: GlowConfig, journal: Journal) -> None:
    flags, stem = config.onnxifi, file_stem(partitioned.dag.name)
    name = os.environ.get(_LOCATION) or journal.name_for_model(stem, ".onnxtxt")
    with journal.writing(name) as stream:
        write_dag(
            partitioned,
            stream,
            config,
            with_constants=flags.save_dag_with_constants,
            as_zip=flags.save_dag_in_zip_mode,
            comment=journal.model_mark(),
        )
    journal.acted("onnxifi.save_dag", f"wrote {name}")
    journal.acted("onnxifi.save_dag_in_zip_mode", f"wrote {name} as a zip archive")
    if any(each.function.of_kind(ir.Constant) for each in partitioned.dag.partitions):
        journal.acted("onnxifi.save_dag_with_constants", f"put the weights in {name}")
