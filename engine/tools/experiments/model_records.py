"""What the record of a run holds about its model, inputs and outputs, and whether that is still so."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from glowcfg.engine.backends.nnpi.options import OPTIONS
from glowcfg.engine.backends.processor import supported_isas
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.model_source import file_digest, identify
from glowcfg.engine.runtime import Network
from glowcfg.engine.runtime.compiling.model_loader import files_read
from glowcfg.engine.tools.documents import plain
from glowcfg.engine.tools.workload import Tensors, Workload
from glowcfg.errors import Error, InputError, ModelError
from glowcfg.experiments.formats import Format
from glowcfg.experiments.records.record_file import RECORD, RECORD_FILE, RunRecord
from glowcfg.experiments.records.recording import record_of, will_record
from glowcfg.files import user_path

Place: TypeAlias = str | os.PathLike[str] | None

#: The variables that the engine reads for itself.
_VARIABLES = [option.variable for option in OPTIONS.values() if option.variable]

#: The SHA-256 of each tensor of each batch, by their names.
Digests = dict[str, dict[str, str]]


@dataclass(frozen=True)
class RecordedModel:
    source: str
    sha256: str
    external_data: dict[str, str]


@dataclass(frozen=True)
class RecordedInputs:
    path: str | None  # None if they were made from the seed
    sha256: Digests


@dataclass(frozen=True)
class RecordedFile:
    """A file that a flag reads."""

    named: str  # as it stands in the flag's value
    path: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class ModelRecord(RunRecord):
    model: RecordedModel | None
    inputs: RecordedInputs | None
    seed: int | None
    dims: dict[str, int]
    files: dict[str, RecordedFile]
    outputs: Digests | None


MODEL_RECORD = Format(RECORD.name, RECORD.version, ModelRecord)


def read_model_record(path: Path) -> ModelRecord:
    if (record := RECORD.read(path)).program != "glowcfg":
        raise _no_model(record)
    return MODEL_RECORD.read(path)


def _no_model(record: RunRecord) -> Error:
    return Error(f"the record names no model, as {record.program} left it. Name that program with --app.")


class Recorder:
    """Makes the records of one workload. It must exist before the runs whose outputs it is to hold."""

    def __init__(self, workload: Workload, inputs: Path | None, command: str, *, runs: bool = True) -> None:
        self.workload, self._path, self._command, self._runs = workload, inputs, command, runs
        self.outputs: Digests = {}
        self._files: dict[Path, str] = {}
        workload.observers.append(self._observe)

    @classmethod
    def repeating(cls, record: ModelRecord, command: str, model: Place = None, inputs: Place = None) -> Self:
        """For a record's own workload. `model` and `inputs` say where those are, if they have moved."""
        if record.model is None:
            raise _no_model(record)
        if (seed := record.seed) is None or seed < 0:
            raise Error(f"the record's seed is {json.dumps(seed)}; expected an integer, 0 or more.")
        stored = inputs or (record.inputs.path if record.inputs else None)
        path = Path(stored) if stored else None
        workload = Workload(model or record.model.source, path, None if path else record.dims, seed)
        has_only_plan = record.outputs is None and record.report is not None
        return cls(workload, path, command, runs=not has_only_plan)

    @cached_property
    def model(self) -> RecordedModel:
        source = self.workload.pinned
        if not isinstance(source, str | os.PathLike):
            raise ModelError("a record must be able to find its model again. Save it, and give its path.")
        name, sha256, external_data = identify(source)
        return RecordedModel(source=name, sha256=sha256, external_data=external_data)

    @cached_property
    def inputs(self) -> RecordedInputs | None:
        if not (self._path or self._runs):
            return None
        hashes = {name: digests(batch) for name, batch in self.workload.batches.named()}
        path = str(user_path(self._path).absolute()) if self._path else None
        return RecordedInputs(path=path, sha256=hashes)

    def planned(self, config: GlowConfig) -> ModelRecord:
        """All that is known before the run."""
        shared = record_of("glowcfg", self._command, config)
        shared.environment.update({name: os.environ[name] for name in _VARIABLES if os.environ.get(name)})
        return ModelRecord(
            **vars(shared),
            model=self.model,
            inputs=self.inputs,
            seed=self.workload.seed,
            dims=dict(self.workload.dims),
            files={key: self._file(named) for key, named in files_read(config).items()},
            outputs=None,
        )

    def completed(self, config: GlowConfig, network: Network) -> ModelRecord:
        """Runs the batches now, unless the command has."""
        if self._runs and len(self.outputs) < len(self.workload.batches):
            self.workload.observers[:] = [self._observe]
            for _ in self.workload.outputs(network):
                pass
        record = self.planned(config)
        return replace(
            record,
            processor=record.processor | {"instruction_sets": supported_isas()},
            report=plain(network.report),
            outputs=self.outputs if self._runs else None,
        )

    def keep(self, folder: Path, config: GlowConfig, network: Network, document: Mapping[str, Any]) -> Path:
        """`document` is the command's own result, which holds the report's keys too."""
        record = self.completed(config, network)
        result = {key: value for key, value in document.items() if key not in (record.report or {})}
        return write_record(folder, record, result or None)

    def require_same(self, recorded: ModelRecord, config: GlowConfig) -> None:
        """Refuses, by name, whatever is missing or no longer what the record says."""
        if (then := recorded.model) is not None:
            _require_present("model", self.workload.source)
            now = self.model
            files = {**then.external_data, **now.external_data}
            changed = [it for it in files if then.external_data.get(it) != now.external_data.get(it)]
            if then.sha256 != now.sha256 or changed:
                part = f"its external data in {changed[0]}" if then.sha256 == now.sha256 else "its SHA-256"
                raise ModelError(f"the model {now.source} has changed since the record: {part} differs.")
        for key, named in files_read(config).items():
            file = recorded.files.get(key)
            if file and user_path(named).absolute() == Path(file.path):
                _require_present(f"file of {key}", named)
                if self._file(named).sha256 != file.sha256:
                    raise Error(f"{file.path}, the file of {key}, has changed since the record.")
        if self._path:
            _require_present("inputs", self._path)
        if recorded.inputs and self.inputs:
            self._require_same_inputs(recorded.inputs.sha256, self.inputs.sha256)

    def _observe(self, name: str, outputs: Tensors) -> None:
        if name not in self.outputs:  # later runs are trials of other settings
            self.outputs[name] = digests(outputs)

    def _require_same_inputs(self, then: Digests, now: Digests) -> None:
        if changed := differing(then, now):
            what = f"the inputs in {self._path}" if self._path else "the inputs that the seed gives"
            raise InputError(f"{what} have changed since the record: {', '.join(changed[:5])}.")

    def _file(self, named: str) -> RecordedFile:
        path = user_path(named).absolute()
        if path not in self._files:
            self._files[path] = file_digest(path)
        return RecordedFile(named=named, path=str(path), sha256=self._files[path])


def write_record(folder: Path, record: ModelRecord, result: Mapping[str, Any] | None = None) -> Path:
    will_record(folder)
    MODEL_RECORD.write(path := folder / RECORD_FILE, replace(record, result=plain(result)))
    return path


def memory_bytes(report: Mapping[str, Any]) -> int:
    """What the network takes on all of its devices."""
    return sum(each["bytes"] * len(each["devices"]) for each in report["partitions"])


def digests(tensors: Tensors) -> dict[str, str]:
    """Each covers the element type, the shape and every bit."""
    found = {}
    for name, array in tensors.items():
        digest = hashlib.sha256(f"{array.dtype.name}{list(array.shape)}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        found[name] = digest.hexdigest()
    return found


def differing(then: Digests, now: Digests) -> list[str]:
    """The tensors whose hashes differ. A lone batch is named for its file, which may have been renamed."""
    if len(then) == len(now) == 1:
        then, now = ({"": next(iter(each.values()))} for each in (then, now))
    return [
        f"{name} in {batch}" if batch else name
        for batch in {**then, **now}
        for name in {**then.get(batch, {}), **now.get(batch, {})}
        if then.get(batch, {}).get(name) != now.get(batch, {}).get(name)
    ]


@contextmanager
def recorded_variables(record: ModelRecord) -> Iterator[None]:
    """Gives the engine's own variables the values that they had, or none. A record can set no other."""
    before = {name: os.environ.pop(name) for name in _VARIABLES if name in os.environ}
    try:
        for name in _VARIABLES:
            if not (value := record.environment.get(name) or "").isprintable():
                raise Error(f"the record's variable {name} holds control characters.")
            os.environ[name] = value
        yield
    finally:
        for name in _VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(before)


def _require_present(role: str, source: object) -> None:
    is_address = isinstance(source, str) and source.startswith(("example:", "hf:"))
    if not is_address and not os.path.exists(user_path(str(source))):  # noqa: PTH110
        advice = f" If it has moved, say where with --{role}." if role in ("model", "inputs") else ""
        raise Error(f"{source}, the record's {role}, is missing.{advice}")
