"""Making the record of a run of any program."""

import os
import platform
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.experiments.changes import dotted, origins_in
from glowcfg.experiments.folders import unused_folder
from glowcfg.experiments.json_tree import as_stored, not_text_in
from glowcfg.experiments.masking import masked_tree, variables_read_by
from glowcfg.experiments.records.commit import source_state
from glowcfg.experiments.records.links import links_in
from glowcfg.experiments.records.record_file import RECORD, RECORD_FILE, RunRecord
from glowcfg.files import will_write
from glowcfg.problems import warn
from glowcfg.reads.verdict import Verdict
from glowcfg.schema.secrecy import masked_setting

_DISTRIBUTIONS = ("glowcfg", "hydra-core", "numpy", "onnx")


def record_of(program: str, command: str, config: Config) -> RunRecord:
    """What the configuration and the machine tell.

    A Hydra project's `${...}` stay as they are written: they may give a secret, or the run's own folder.
    """
    snapshot = snapshot_of(config)
    if snapshot.registry.is_open:
        written = snapshot.root.written()
        values, variables = masked_tree(as_stored(written)), variables_read_by(written)
        not_text, links = not_text_in(written), {}
        origins = {dotted(steps): origin for steps, origin in origins_in(snapshot.root).items()}
    else:
        values, variables = config.to_dict(), {}
        not_text, links = {}, links_in(snapshot)
        origins = {key: snapshot.origin(snapshot.registry.flags[key]) for key in snapshot.values}
    return RunRecord(
        program=program,
        command=command,
        created=now(),
        config=values,
        origins={key: str(origin) for key, origin in origins.items()},
        not_text=not_text,
        links=links,
        environment=variables,
        versions=versions(),
        processor=processor(),
        report=None,
        result=None,
    )


def new_record(
    program: str,
    command: str,
    config: Config,
    arguments: Sequence[str] = (),
    config_name: str | None = None,
    file: Path | None = None,
) -> RunRecord:
    """That of a program whose code is in `file`, or else in the one that this process was started with."""
    main = file or getattr(sys.modules.get("__main__"), "__file__", None)
    git = source_state(Path(main).absolute()) if main else None
    record = record_of(program, command, config)
    shown = [masked_setting(it) if snapshot_of(config).registry.is_open else it for it in arguments]
    return replace(record, arguments=shown, config_name=config_name, git=git)


def will_record(folder: Path) -> None:
    """Refuses a folder whose `record.json` is another program's, or is one that this command reads."""
    will_write(folder / RECORD_FILE, "--out", rf'"format"\s*:\s*"{RECORD.name}"')


def set_records_aside(folder: Path, *, with_jobs: bool = False) -> None:
    """Moves the record of an earlier run out of the way. Other files stay."""
    records = list(folder.glob(RECORD_FILE))
    if with_jobs:
        records += [path for path in folder.glob(f"*/{RECORD_FILE}") if path.parent.name.isdecimal()]
    if records:
        earlier = unused_folder(folder / "earlier")
        for path in records:
            moved = earlier / path.relative_to(folder)
            moved.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # another process of a distributed run was quicker
                path.rename(moved)
        warn(f"{folder} held an earlier run's record, which is now in {earlier}.")


def report_of(verdict: Verdict | None) -> dict[str, object]:
    """A run that has no verdict blames nothing, and does not say what it read."""
    return verdict.to_report() if verdict else {"inert_flags": [], "read": None}


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def processor() -> dict[str, object]:
    return {"name": _processor_name(), "machine": platform.machine(), "cores": len(allowed_cores())}


@cache
def _processor_name() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()
