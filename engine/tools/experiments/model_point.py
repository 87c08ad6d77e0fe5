"""The process of one point of a model's sweep."""

from collections.abc import Mapping
from math import isfinite
from pathlib import Path
from typing import Any

from glowcfg.composition.composer import composer_for
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.ir import RANDOM_KEY
from glowcfg.engine.tools.accuracy import Accuracy, Criterion
from glowcfg.engine.tools.experiments.model_records import (
    ModelRecord,
    Recorder,
    memory_bytes,
    recorded_variables,
)
from glowcfg.engine.tools.experiments.model_sweep import Work
from glowcfg.engine.tools.tensor_files import write_tensors
from glowcfg.engine.tools.timing import bench
from glowcfg.engine.tools.workload import Workload
from glowcfg.errors import Error
from glowcfg.experiments.locks import locked
from glowcfg.experiments.trials.handover import config_in
from glowcfg.experiments.trials.jobs import TrialReport, own_job
from glowcfg.origin import DEFAULT
from glowcfg.reads.verdict import refuse_inert
from glowcfg.sources.data_file import bind_stored

_FLOAT32 = "float32"


def main() -> None:
    job = own_job()
    if job is None:
        raise SystemExit("This module is started by `glowcfg sweep`.")
    planned = bind_stored(job.work["record"], ModelRecord, DEFAULT)
    config = config_in(job.values or {}, composer_for(GlowConfig, "glowcfg"))
    try:
        with recorded_variables(planned):
            outcome = _measure(planned, config, Work(**job.work["work"]), Path(job.folder))
    except Error as error:
        outcome = TrialReport(reason=str(error))
    job.report(outcome)


def _measure(planned: ModelRecord, config: GlowConfig, work: Work, folder: Path) -> TrialReport:
    recorder = Recorder.repeating(planned, planned.command)
    recorder.require_same(planned, config)
    workload = recorder.workload
    # The points may differ in their seeds, so those of a model that draws random numbers share no outputs.
    is_shared = not work.expect and RANDOM_KEY not in workload.model.inputs
    criterion = work.criterion(workload, _float32(workload, folder.parent) if is_shared else work.expect)
    network = workload.network(config, folder)
    if name := work.outputs:
        target = folder / name
        workload.observers.append(
            lambda batch, outputs: write_tensors(
                target / batch if workload.batches.folder else target, outputs
            )
        )
    accuracy = criterion.judge(network, config)
    latency_ms = bench(network, list(workload.batches), work.seconds).latency_ms
    record, report = recorder.completed(config, network), network.report
    del network
    metrics = {
        "latency_ms": latency_ms,
        "error": accuracy.absolute if isfinite(accuracy.absolute) else None,
        "memory_bytes": memory_bytes(report),
    }
    try:
        reason = _why_failed(criterion, config, work, accuracy, report)
    except Error as error:
        reason = str(error)
    more = {"outputs": record.outputs, "processor": record.processor}
    return TrialReport(metrics, record.report, reason=reason, more=more)


def _why_failed(
    criterion: Criterion, config: GlowConfig, work: Work, accuracy: Accuracy, report: Mapping[str, Any]
) -> str | None:
    if work.strict:
        refuse_inert(report["inert"])
    if work.checks and not accuracy.ok:
        from glowcfg.engine.tools.checker import examine  # late, since most points do without it

        found = examine(criterion, config, accuracy, report, by_node=False, seeks_fix=False)
        if found.first_bad_node:
            return f"{accuracy.complaint}. The first bad node is '{found.first_bad_node}': {found.detail}"
        return accuracy.complaint
    return None if isfinite(accuracy.absolute) else _not_finite(accuracy)


def _float32(workload: Workload, sweep_folder: Path) -> Path:
    """The outputs to compare with. They are slow to compute, so the first point does it for all."""
    folder, is_folder = sweep_folder / _FLOAT32, workload.batches.folder is not None
    folder.mkdir(exist_ok=True)
    with locked(folder):
        for name, read in workload.batches.readers.items():
            if not (path := folder / (name if is_folder else "outputs.npz")).exists():
                write_tensors(path, workload.expected(name, read()))
    return folder if is_folder else path


def _not_finite(accuracy: Accuracy) -> str:
    name = next(name for name, error in accuracy.outputs.items() if not isfinite(error.absolute))
    return f"output '{name}' is NaN or infinite where float32's is not. `glowcfg check` finds the node"


if __name__ == "__main__":
    main()
