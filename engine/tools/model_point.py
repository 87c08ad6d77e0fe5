"""The process of one point of a model's sweep."""

import os
import time
from math import isfinite
from pathlib import Path

from glowcfg.composition.composer import composer_for
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.ir import RANDOM_KEY
from glowcfg.engine.tools.accuracy import Accuracy
from glowcfg.engine.tools.model_records import Recorder, memory_bytes, recorded_variables
from glowcfg.engine.tools.model_sweep import Work
from glowcfg.engine.tools.tensor_files import write_tensors
from glowcfg.engine.tools.timing import bench
from glowcfg.engine.tools.workload import Workload
from glowcfg.errors import Error
from glowcfg.experiments.record_file import Record
from glowcfg.experiments.sweeping import jobs
from glowcfg.reads.verdict import refuse_inert

_FLOAT32 = "float32"


def main() -> None:
    job = jobs.own_job()
    if job is None:
        raise SystemExit("This module is started by `glowcfg sweep`.")
    folder, record = Path(os.environ[jobs.FOLDER_VARIABLE]), job["record"]
    config = jobs.config_in(job, composer_for(GlowConfig, "glowcfg"))
    result = jobs.new_result(float(os.environ[jobs.STARTED_VARIABLE]))
    try:
        with recorded_variables(record):
            record = _measure(record, config, Work(**job["work"]), folder, result)
    except Error as error:
        result["reason"] = str(error)
    result["ok"], result["ended"] = result["reason"] is None, time.time()
    jobs.finish(folder, record, result)


def _measure(planned: Record, config: GlowConfig, work: Work, folder: Path, result: jobs.Result) -> Record:
    recorder = Recorder.repeating(planned, planned["command"])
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
    result["latency_ms"] = bench(network, list(workload.batches), work.seconds).latency_ms
    record, report = recorder.completed(config, network), network.report
    del network
    result["error"] = accuracy.absolute if isfinite(accuracy.absolute) else None
    result["memory_bytes"], result["inert_flags"] = memory_bytes(report), report["inert_flags"]
    if work.strict:
        refuse_inert(report["inert"])
    if work.checks and not accuracy.ok:
        from glowcfg.engine.tools.checking import examine  # late, since most points do without it

        found = examine(criterion, config, accuracy, report, by_node=False, seeks_fix=False)
        at = (
            f". The first bad node is '{found.first_bad_node}': {found.detail}"
            if found.first_bad_node
            else ""
        )
        result["reason"] = accuracy.complaint + at
    elif result["error"] is None:
        result["reason"] = _not_finite(accuracy)
    return record


def _float32(workload: Workload, sweep_folder: Path) -> Path:
    """The outputs to compare with. They are slow to compute, so the first point does it for all."""
    folder, is_folder = sweep_folder / _FLOAT32, workload.batches.folder is not None
    folder.mkdir(exist_ok=True)
    with jobs.locked(folder):
        for name, read in workload.batches.readers.items():
            if not (path := folder / (name if is_folder else "outputs.npz")).exists():
                write_tensors(path, workload.expected(name, read()))
    return folder if is_folder else path


def _not_finite(accuracy: Accuracy) -> str:
    name = next(name for name, error in accuracy.outputs.items() if not isfinite(error.absolute))
    return f"output '{name}' is NaN or infinite where float32's is not. `glowcfg check` finds the node"


if __name__ == "__main__":
    main()
