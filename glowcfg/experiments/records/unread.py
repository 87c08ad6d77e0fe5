"""The settings that no recorded run has ever read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from glowcfg.errors import SettingsError
from glowcfg.experiments.records.record_file import RECORD, RunRecord, names_record
from glowcfg.origin import Origin
from glowcfg.output.table import Row
from glowcfg.phrases import counted
from glowcfg.problems import warn
from glowcfg.reads.verdict import is_under, lineage
from glowcfg.sources.data_file import bind_stored


@dataclass(frozen=True)
class _Reads:
    """Each key stands for all under it. A run that failed, or had no main function, tells nothing."""

    read: list[str] | None = None
    copied: list[str] | None = None


def never_read(rows: Sequence[Row], folder: Path) -> list[Row]:
    """Of the rows, those that some run had, and that no run read or copied out."""
    if not folder.is_dir():
        raise SettingsError(f"--unread takes a folder of records, but {folder} is none.")
    paths = [path for path in sorted(folder.rglob("*.json")) if path.is_file() and names_record(str(path))]
    had: set[str] = set()
    read: set[str] = set()
    copied: set[str] = set()
    for path in paths:
        record = RECORD.read(path)
        reads = bind_stored(record.report or {}, _Reads, Origin("file", str(path)), "report")
        if reads.read is not None and _is_of(record, rows):
            had.update(record.origins)
            read.update(reads.read)
            copied.update(reads.copied or ())
    if not had and rows:
        raise SettingsError(
            f"{folder} holds {counted(len(paths), 'record')}, and none says what this program read. "
            "`run --app FILE.py --out DIR` and sweeps leave such records of the runs that end well."
        )
    newer = {row.definition.key for row in _untouched(rows, had)}
    unread = _untouched([row for row in rows if row.definition.key not in newer], read)
    dead = _untouched(unread, copied)
    if len(dead) < len(unread):
        hidden = counted(len(unread) - len(dead), "other setting")
        warn(f"cannot tell whether any run read {hidden}, since one copied the settings out whole.")
    return dead


def _is_of(record: RunRecord, rows: Sequence[Row]) -> bool:
    return any(row.definition.key.partition(".")[0] in record.config for row in rows)


def _untouched(rows: Sequence[Row], keys: set[str]) -> list[Row]:
    holders = {outer for key in keys for outer in lineage(key)}
    return [
        row for row in rows if row.definition.key not in holders and not is_under(row.definition.key, keys)
    ]
