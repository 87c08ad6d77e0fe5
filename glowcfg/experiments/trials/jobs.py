"""What a trial's process is handed, and what it hands back.

A trial is one run of a program for a sweep, a bisection, a tuning or a replay.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from glowcfg.experiments.changes import Edit
from glowcfg.experiments.code import digests_of, imported_files
from glowcfg.experiments.trials.hosting import JOB_VARIABLE
from glowcfg.files import replacing

#: The folder in which a trial may write.
FOLDER_VARIABLE = "GLOWCFG_OUT"
_OUTCOME_FILE = ".outcome.json"


@dataclass(frozen=True)
class TrialReport:
    """What only the trial's own process knows. None leaves a field of its record as it was planned."""

    metrics: dict[str, Any] | None = None
    report: dict[str, Any] | None = None
    config: dict[str, Any] | None = None
    origins: dict[str, str] | None = None
    #: Why it counts as failed, though its process ends well.
    reason: str | None = None
    #: Any other fields of its record.
    more: dict[str, Any] = field(default_factory=dict)
    #: The SHA-256 of each of the program's files that it imported.
    code: dict[str, str | None] = field(default_factory=dict)

    @property
    def fields(self) -> dict[str, Any]:
        own = {"report": self.report, "config": self.config, "origins": self.origins}
        return {name: value for name, value in own.items() if value is not None} | self.more


@dataclass(frozen=True)
class TrialJob:
    #: For declared flags, by key, as `handover` writes them.
    values: dict[str, Any] | None = None
    #: For a Hydra program, which composes for itself.
    edits: Sequence[Edit] = ()
    #: What its own resolvers are to give, as a record holds that.
    answers: dict[str, list[Any]] = field(default_factory=dict)
    #: What parsing is to return beside the configuration.
    arguments: Sequence[str] = ()
    #: Anything else that the trial's program needs.
    work: dict[str, Any] = field(default_factory=dict)
    folder: str = ""

    def encoded(self, folder: Path) -> bytes:
        return json.dumps(vars(self) | {"folder": str(folder.absolute())}, default=str).encode()

    def report(self, outcome: TrialReport) -> None:
        fields = vars(outcome) | {"code": digests_of(imported_files())}
        with replacing(Path(self.folder, _OUTCOME_FILE)) as stream:
            stream.write(json.dumps(fields, default=str).encode())


def take_outcome(folder: Path) -> TrialReport:
    """What a trial reported there. It knows nothing if the trial never came so far."""
    path = folder / _OUTCOME_FILE
    if not path.exists():
        return TrialReport()
    fields = json.loads(path.read_bytes(), parse_constant=lambda name: str(float(name)))
    path.unlink()
    return TrialReport(**fields)


def pipe_name(descriptor: int) -> str:
    return f"{descriptor}:{os.fstat(descriptor).st_ino}"


@cache
def own_job() -> TrialJob | None:
    """The job of this process, if it is a trial."""
    name = os.environ.pop(JOB_VARIABLE, "")
    try:
        descriptor = int(name.partition(":")[0])
        if pipe_name(descriptor) != name:  # a program that a trial starts gets the variable, but no pipe
            return None
    except (ValueError, OSError):
        return None
    with os.fdopen(descriptor, "rb") as stream:
        return job_from(json.load(stream))


def job_from(fields: dict[str, Any]) -> TrialJob:
    return replace(TrialJob(**fields), edits=[Edit(*edit) for edit in fields["edits"]])
