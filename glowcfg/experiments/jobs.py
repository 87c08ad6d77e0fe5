"""What a trial's process is handed, and what it hands back.

A trial is one run of a program for a sweep, a bisection, a tuning or a replay.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from glowcfg.experiments.code import imported_files
from glowcfg.files import replacing

#: Tells a process that it is a trial. It names a pipe that holds the job.
JOB_VARIABLE = "GLOWCFG_JOB"
#: The folder in which a trial may write.
FOLDER_VARIABLE = "GLOWCFG_OUT"
OUTCOME_FILE = ".outcome.json"


class Edit(NamedTuple):
    """A change to a composed tree. In the value's text, `${...}` interpolates."""

    path: Sequence[str | int]
    value: object = None
    removes: bool = False


@dataclass(frozen=True)
class Outcome:
    """The fields of the trial's record that only its own process knows. None leaves one as it was planned."""

    metrics: dict[str, Any] | None = None
    report: dict[str, Any] | None = None
    config: dict[str, Any] | None = None
    origins: dict[str, str] | None = None


@dataclass(frozen=True)
class Job:
    #: For declared flags, by key: the origin's fields, and the value as JSON holds it.
    values: dict[str, Any] = field(default_factory=dict)
    #: For a Hydra program, which composes for itself.
    edits: Sequence[Edit] = ()
    #: What parsing is to return beside the configuration.
    arguments: Sequence[str] = ()
    #: Anything else that the trial's program needs.
    work: dict[str, Any] = field(default_factory=dict)
    folder: str = ""
    #: When its process was started. It takes a core from then on, long before it can read a clock.
    started: float = 0

    def report(self, outcome: Outcome) -> None:
        known = {name: value for name, value in asdict(outcome).items() if value is not None}
        with replacing(Path(self.folder, OUTCOME_FILE)) as stream:
            stream.write(json.dumps({"record": known, "code": imported_files()}, default=str).encode())


def pipe_name(descriptor: int) -> str:
    return f"{descriptor}:{os.fstat(descriptor).st_ino}"


@cache
def own_job() -> Job | None:
    """The job of this process, if it is a trial."""
    name = os.environ.pop(JOB_VARIABLE, "")
    try:
        descriptor = int(name.partition(":")[0])
        if pipe_name(descriptor) != name:  # a program that a trial starts gets the variable, but no pipe
            return None
    except (ValueError, OSError):
        return None
    with os.fdopen(descriptor, "rb") as stream:
        fields = json.load(stream)
    return Job(**fields | {"edits": [Edit(*edit) for edit in fields["edits"]]})
