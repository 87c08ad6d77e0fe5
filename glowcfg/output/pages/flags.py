"""One searchable page of all the settings, with where each value came from."""

import itertools
from collections.abc import Sequence

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.output.pages import render
from glowcfg.output.table import Row
from glowcfg.schema.definition import REQUIRED


def flags_page(title: str, config: Config, rows: Sequence[Row]) -> str:
    sections = [
        (group, [_entry(config, row) for row in members])
        for group, members in itertools.groupby(sorted(rows, key=_is_nested), _section_of)
    ]
    return render("flags.html", title, sections=sections, count=len(rows))


def _is_nested(row: Row) -> bool:
    return len(row.definition.path) > 1


def _section_of(row: Row) -> str:
    return str(row.definition.path[0]) if _is_nested(row) else ""


def _entry(config: Config, row: Row) -> dict[str, object]:
    flag = row.definition
    earlier = [] if row.value is REQUIRED else snapshot_of(config).history(flag, row.value)[:-1]
    return {
        "key": flag.key,
        "doc": row.doc,
        "type": row.type_name,
        "value": row.shown,
        "written": "" if row.written in (None, row.value) else flag.show(row.written),
        "unresolved": row.unresolved,
        "is_changed": row.is_changed,
        "default": "none" if row.default is REQUIRED else flag.show(row.default),
        "origin": row.origin,
        "earlier": [(flag.show(value), str(origin)) for origin, value in reversed(earlier)],
    }
