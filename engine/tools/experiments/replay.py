"""Repeating a run from its record."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from glowcfg.composition.composer import Composer, composer_for
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.tools.experiments.model_records import (
    ModelRecord,
    Place,
    Recorder,
    differing,
    read_model_record,
    recorded_variables,
    write_record,
)
from glowcfg.errors import Error
from glowcfg.experiments.records.record_file import compose_recorded, record_path
from glowcfg.experiments.records.recording import will_record
from glowcfg.files import guarding, note_read, user_path
from glowcfg.sources.command_line import Request

_PLAN = ("name", "backend", "devices", "bytes")


@dataclass(frozen=True)
class Replay:
    identical: bool
    config: GlowConfig
    #: `outputs`, or `plan` for the record of a command that ran nothing.
    compared: str
    differences: Sequence[str]
    #: What was not as it had been, and so may explain a difference: settings, versions and the processor.
    changes: Sequence[str]
    report: Mapping[str, Any] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"config": self.config.to_dict()}


def replay(
    record: str | os.PathLike[str],
    settings: Sequence[str] = (),
    *,
    model: Place = None,
    inputs: Place = None,
    out: Place = None,
) -> Replay:
    """Repeats the run that left a `record.json`, under any further settings, and compares the outputs' bits.

    `model` and `inputs` say where those are now, if they have moved. `out` gets the replay's own record.
    """
    composer = composer_for(GlowConfig, "glowcfg")
    return replay_line(record, composer, composer.request_for(settings), model, inputs, out)


@guarding()
def replay_line(
    name: str | os.PathLike[str],
    composer: Composer[GlowConfig],
    request: Request,
    model: Place,
    inputs: Place,
    out: Place,
) -> Replay:
    path = record_path(name)
    record = _with_full_paths(read_model_record(path))
    if record.outputs is None and record.report and record.command not in ("compile", "replay"):
        raise Error(f"{path}: outputs is null; expected the hashes of what the run gave.")
    note_read(path, "the record")
    if out is not None:
        will_record(user_path(out))
    recorder = Recorder.repeating(record, "replay", model, inputs)
    config = compose_recorded(composer, request, record, path, to_run=True)
    with recorded_variables(record):
        recorder.require_same(record, config)
        again = recorder.completed(config, recorder.workload.network(config, out or "."))
    report = again.report or {}
    differences = _differences(record, again)
    if out is not None:
        write_record(user_path(out), again, {"replay_of": str(path.absolute()), "identical": not differences})
    compared = "plan" if again.outputs is None else "outputs"
    return Replay(not differences, config, compared, differences, _changes(record, again), report)


def _with_full_paths(record: ModelRecord) -> ModelRecord:
    """Flags may have named files from another working directory."""
    config = dict(record.config)
    for key, file in record.files.items():
        group, _, name = key.partition(".")
        values = config.get(group)
        is_elsewhere = os.path.abspath(file.named) != file.path  # noqa: PTH100 (Path raises on a NUL)
        if is_elsewhere and isinstance(values, dict) and isinstance(value := values.get(name), str):
            config[group] = values | {name: file.path.join(value.rsplit(file.named or file.path, 1))}
    return replace(record, config=config)


def _differences(then: ModelRecord, now: ModelRecord) -> list[str]:
    if then.outputs is not None:
        return differing(then.outputs, now.outputs or {})
    if then.report is None:
        return ["the recorded run failed, and this one did not"]
    before, after = _plan(then.report), _plan(now.report or {})
    return [part for part in after if before[part] != after[part]]


def _plan(report: Mapping[str, Any]) -> dict[str, object]:
    listed = report.get("partitions")
    partitions = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return {"nodes": report.get("nodes"), "partitions": [[*map(each.get, _PLAN)] for each in partitions]}


def _changes(then: ModelRecord, now: ModelRecord) -> list[str]:
    before, after = _facts(then), _facts(now)
    changed = [name for name in before if name in after and before[name] != after[name]]
    shown = partial(json.dumps, ensure_ascii=False)
    return [f"{name} was {shown(before[name])}, and is {shown(after[name])}" for name in changed]


def _facts(record: ModelRecord) -> dict[str, object]:
    groups = {group: values for group, values in record.config.items() if isinstance(values, dict)}
    return {
        **{f"{group}.{name}": value for group, values in groups.items() for name, value in values.items()},
        **{f"the version of {name}": version for name, version in record.versions.items()},
        **{f"the processor's {name}": fact for name, fact in record.processor.items()},
    }
