"""A JSON Schema for config files, with which editors complete and check them."""

import math
from typing import Any

from glowcfg.composition.folders import PRESET, SearchPath
from glowcfg.composition.table import Row, rows_of
from glowcfg.flags.config import Config
from glowcfg.flags.definition import REQUIRED
from glowcfg.flags.types import FALSE_WORDS, TRUE_WORDS, Boolean, Choice, Double, FlagType, Integer, List

Schema = dict[str, Any]

_INTERPOLATION: Schema = {"type": "string", "pattern": r"\$\{"}
_DECIMAL = r"[+-]?[0-9_.]+([eE][+-]?[0-9]+)?"


def json_schema(config: Config, search: SearchPath, program: str) -> Schema:
    names: Schema = {"type": "array", "items": {"type": "string"}}
    presets: Schema = {"type": "string", "examples": search.options(PRESET)}
    properties: dict[str, Schema] = {
        "$schema": {"type": "string"},
        "defaults": {"description": "Hydra's defaults list.", "type": "array"},
        PRESET: {"description": "Presets to apply below this file.", "anyOf": [presets, names]},
    }
    for group in search.flag_groups:
        declared = config._groups.get(group)
        properties[group] = {
            "description": (declared and declared.__doc__) or "",
            "type": ["object", "string", "null"],
            "examples": search.options(group),
            "properties": {},
            "additionalProperties": False,
        }
    for row in rows_of(config):
        group = row.definition.group
        (properties[group]["properties"] if group else properties)[row.definition.attribute] = _flag(row)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"Settings for {program}",
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
    }


def _flag(row: Row) -> Schema:
    definition = row.definition
    forms = [*_forms(definition.type), _INTERPOLATION, *[{"type": "null"}] * definition.optional]
    schema: Schema = {"description": row.doc, "anyOf": forms}
    if row.default is not REQUIRED and not definition.secret:
        schema["default"] = definition.plain(row.default)
    return schema


def _forms(kind: FlagType) -> list[Schema]:
    """A value in its own JSON type, and then as the text that also stands for it."""
    match kind:
        case Boolean():
            words = "|".join(
                "".join(f"[{it}{it.upper()}]" for it in word) for word in (*TRUE_WORDS, *FALSE_WORDS)
            )
            return [{"type": "boolean"}, {"type": "integer", "minimum": 0, "maximum": 1}, _text(words)]
        case Integer():
            size = "( *([kKmMgGtT][iI]?)?[bB])?" if kind.unit else ""
            number = {"type": "integer", "minimum": kind.minimum, "maximum": kind.maximum}
            return [number, _text(f"{_DECIMAL}{size}|[+-]?0[xX][0-9a-fA-F]+")]
        case Double():
            limits = {"minimum": kind.minimum, "maximum": kind.maximum}
            finite = {name: limit for name, limit in limits.items() if math.isfinite(limit)}
            return [{"type": "number", **finite}, _text(f"{_DECIMAL}|[+-]?inf")]
        case Choice():
            return [{"enum": list(kind.choices)}]
        case List():
            items = {"anyOf": [*_forms(kind.item), _INTERPOLATION]}
            return [{"type": "array", "items": items}, {"type": ["string", "number"]}]
    return [{"type": ["string", "number", "boolean"]}]  # a string flag keeps the text of any scalar


def _text(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^({pattern})$"}
