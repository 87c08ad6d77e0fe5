"""What the commands that show settings look at. They are written once, for declared flags and for trees."""

from collections.abc import Sequence

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.layers import Layer
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.output.export import export
from glowcfg.output.table import Row, leaves_of, row_of, rows_of
from glowcfg.schema.containers import OPEN, Dict, Record
from glowcfg.schema.definition import Definition


def _holds_keys(flag: Definition) -> bool:
    """Such a flag serves as a group, as an open `model` does in `--package model`."""
    return flag.type is OPEN or isinstance(flag.type, Dict | Record)


class Subject:
    """A program's declared flags."""

    #: The files that applied, weakest first, where they are known.
    layers: Sequence[Layer] = ()

    def __init__(self, config: Config) -> None:
        self.config = config

    @property
    def whole(self) -> Config:
        """With whatever else an interpolation may read, or be read by."""
        return self.config

    def holder_of(self, name: str) -> Config:
        return self.config

    def row(self, name: str) -> Row:
        return row_of(self.config, name)

    def values(self, groups: Sequence[str] = (), changed: bool = False) -> list[Row]:
        """Rows that do not overlap, and that together make up the configuration."""
        registry = snapshot_of(self.config).registry
        known = [name for name in registry.groups if name]
        known += [key for key, flag in registry.flags.items() if _holds_keys(flag)]
        groups = [group.replace("/", ".") for group in groups]
        for group in groups:
            if group not in known:
                hint = did_you_mean(group, known)
                raise SettingsError(
                    f"there is no group {group}.{hint} The groups are {', '.join(known) or 'none'}."
                )
        prefixes = tuple(f"{group}." for group in groups) or ""
        rows = (row for row in rows_of(self.config) if f"{row.definition.key}.".startswith(prefixes))
        return [row for row in rows if row.is_changed or not changed]

    def table(self, groups: Sequence[str] = (), changed: bool = False) -> list[Row]:
        """Each flag's row, and then one for each leaf within it."""
        rows = []
        for row in self.values(groups, changed):
            rows += [row, *(leaf for leaf in leaves_of(self.config, row) if leaf is not row)]
        return [row for row in rows if row.is_changed or not changed]

    def checked(self, rows: list[Row]) -> list[Row]:
        """The rows that are about to be shown. It raises an error if one lacks a value that was asked for."""
        return rows

    def export(self, rows: Sequence[Row], form: str) -> str:
        return export(rows, form, snapshot_of(self.config).registry.naming)

    def choices(self) -> dict[str, str | None]:
        """The option of each group that a defaults list names, where that is known."""
        return {}
