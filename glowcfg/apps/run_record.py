"""How a run under `run --app` went, and the record of that, for a program of either kind."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from glowcfg.apps.script import Script
from glowcfg.composition.config import Config
from glowcfg.errors import Error
from glowcfg.experiments.masking import secret_texts
from glowcfg.experiments.metrics import metrics_of
from glowcfg.reads.verdict import Verdict


class RunResult(NamedTuple):
    config: Config
    #: Hydra's overrides, or a glowcfg program's positional arguments.
    arguments: Sequence[str]
    config_name: str | None
    status: int
    #: By `main`.
    returned: object
    #: None if the run failed, or was cut short.
    verdict: Verdict | None
    #: Of a Hydra program's own resolvers.
    answers: Mapping[str, list[Any]] = {}
    #: `multirun` if it only holds what the jobs of a Hydra sweep have in common.
    command: str = "run"

    @property
    def metrics(self) -> dict[str, Any]:
        return metrics_of(self.returned, secret_texts(self.config))


def prepare_record(folder: Path, script: Script) -> None:
    """Fails before the program has spent hours, if the record could not be written after them."""
    # Late, since most runs leave no record.
    from glowcfg.experiments.records.commit import source_state
    from glowcfg.experiments.records.recording import will_record

    will_record(folder)
    source_state(script.path)  # it keeps its answer, which the run's own files must not change
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"--out cannot make the folder {folder}: {error.strerror}.") from None


def write_record(folder: Path, script: Script, result: RunResult) -> None:
    from glowcfg.experiments.records.record_file import RECORD, RECORD_FILE
    from glowcfg.experiments.records.recording import new_record, report_of, set_records_aside

    record = new_record(
        script.name, result.command, result.config, result.arguments, result.config_name, script.path
    )
    ending = {"status": result.status, "metrics": result.metrics}
    record = replace(record, answers=dict(result.answers), report=report_of(result.verdict), result=ending)
    if result.command != "multirun":  # which made room before its first job
        set_records_aside(folder)
    RECORD.write(folder / RECORD_FILE, record)
