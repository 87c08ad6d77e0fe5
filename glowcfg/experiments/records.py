"""Making the record of a run. This part serves any program; `model_records` adds what a model needs."""

import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.experiments.metrics import metrics_of
from glowcfg.experiments.record_file import RECORD, RECORD_FILE, Record
from glowcfg.files import will_write
from glowcfg.reads.verdict import Verdict

_DISTRIBUTIONS = ("glowcfg", "hydra-core", "numpy", "onnx")


def new_record(
    program: str, command: str, config: Config, arguments: Sequence[str] = (), config_name: str | None = None
) -> Record:
    snapshot = snapshot_of(config)
    return Record(
        program=program,
        command=command,
        created=now(),
        config=config.to_dict(),
        origins={key: str(snapshot.origin(snapshot.registry.flags[key])) for key in snapshot.values},
        model=None,
        inputs=None,
        seed=None,
        dims={},
        files={},
        environment={},
        versions=versions(),
        processor=processor(),
        report=None,
        outputs=None,
        result=None,
    )


def will_record(folder: Path) -> None:
    """Refuses a folder whose `record.json` is another program's, or is one that this command reads."""
    will_write(folder / RECORD_FILE, "--out", rf'"format"\s*:\s*"{RECORD.name}"')


def keep_record(folder: Path, record: Record, status: int, returned: object, verdict: Verdict | None) -> Path:
    record["report"] = verdict.to_report() if verdict else {"inert_flags": [], "read": None}
    record["result"] = {"status": status, "metrics": metrics_of(returned)}
    RECORD.write(path := folder / RECORD_FILE, record)
    return path


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def usable_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def processor() -> dict[str, object]:
    return {"name": _processor_name(), "machine": platform.machine(), "cores": len(usable_cores())}


@cache
def _processor_name() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()
