"""A JSON Schema for config files, with which editors complete and check them."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.search_path import PRESET, SearchPath
from glowcfg.output.table import Row, rows_of
from glowcfg.schema.containers import OPEN, Dict, List, Record, Tuple, Union
from glowcfg.schema.definition import REQUIRED, Definition, FlagType, Scalar
from glowcfg.schema.registry import Registry, Section, fields_in
from glowcfg.schema.scalars import FALSE_WORDS, TRUE_WORDS, Boolean, Choice, Double, Duration, Integer

Schema = dict[str, Any]

_DRAFT = "http://json-schema.org/draft-07/schema#"
#: An interpolation, or `???`.
_DEFERRED: Schema = {"type": "string", "pattern": r"\$\{|^\?\?\?$"}
_DECIMAL = r"[+-]?[0-9_.]+([eE][+-]?[0-9]+)?"
_FILE_KEYS: dict[str, Schema] = {
    "$schema": {"type": "string"},
    "defaults": {"description": "Hydra's defaults list.", "type": ["array", "null"]},
}


def json_schema(config: Config, search: SearchPath, program: str) -> Schema:
    """A file is a config file or a preset, whose keys start at the top, or else an option of one group."""
    registry = snapshot_of(config).registry
    writer = _SchemaWriter(registry, {row.definition.key: row.default for row in rows_of(config)}, search)
    whole = writer.file(registry.root)
    whole["properties"][PRESET] = {
        "description": "Presets to apply below this file.",
        **writer.options(PRESET),
    }
    for group in search.groups():
        if "/" in group:
            whole["properties"][group] = writer.options(group)
    options = [writer.file(group) for group in registry.groups.values() if group.path]
    return {
        "$schema": _DRAFT,
        "title": f"Settings for {program}",
        "type": ["object", "null"],
        # These hold for an option's file too, which only matters where a group has a flag of the same name.
        "properties": {key: it for key, it in whole["properties"].items() if not writer.is_shared(key)},
        "anyOf": [whole, *options],
        "definitions": writer.definitions,
    }


def inferred_schema(leaves: Sequence[Row]) -> Schema:
    """That of a Hydra project's top-level files. A key may be added, and a value be null or `${...}`."""
    root: Schema = {"properties": dict(_FILE_KEYS)}
    for row in leaves:
        schema, path = root, row.definition.path
        for step in itertools.takewhile(lambda step: isinstance(step, str), path):
            schema = schema.setdefault("properties", {}).setdefault(step, {})
        if all(isinstance(step, str) for step in path):
            schema |= _inferred_leaf(row)
    return {"$schema": _DRAFT, "title": "Settings of a Hydra project", "type": ["object", "null"], **root}


def _inferred_leaf(row: Row) -> Schema:
    """What an interpolation gives is left out, since it may come from this machine's environment."""
    schema: Schema = {"description": row.doc} if row.doc else {}
    if row.written is not None or row.unresolved or row.value is None:
        return schema
    kinds = {bool: "boolean", int | float: "number", str: "string", list: "array", dict: "object"}
    kind = next(name for python, name in kinds.items() if isinstance(row.value, python))
    if not isinstance(row.value, float) or math.isfinite(row.value):
        schema["default"] = row.definition.plain(row.value)
    return schema | {"anyOf": [{"type": [kind, "null"]}, _DEFERRED]}


class _SchemaWriter:
    def __init__(self, registry: Registry, defaults: dict[str, object], search: SearchPath) -> None:
        self.registry, self.defaults, self.search = registry, defaults, search
        self.definitions: dict[str, Schema] = {}
        self._inner_names = {name for key, it in registry.groups.items() if key for name in fields_in(it)}

    def is_shared(self, name: str) -> bool:
        return name in self._inner_names or "." in name

    def file(self, group: Definition) -> Schema:
        mapping = self._mapping(group)
        mapping["properties"] |= _FILE_KEYS
        mapping["patternProperties"][r"^(_|x-|\.)"] = {}
        return mapping

    def options(self, group: str) -> Schema:
        option = {"enum": self.search.options(group)}
        return {"anyOf": [option, {"type": "array", "items": option}, {"type": "null"}]}

    def _mapping(self, group: Definition) -> Schema:
        """Its members by their names, and everything further in by its dotted key."""
        properties = {name: self._member(member) for name, member in fields_in(group).items()}
        within: dict[str, Schema] = {}
        for flag in self.registry.flags_in(group):
            dotted = ".".join(map(str, flag.path[len(group.path) :]))
            properties.setdefault(dotted, {"$ref": f"#/definitions/{flag.key}"})
            if not isinstance(flag.type, Scalar):
                within[f"^{re.escape(dotted)}[.\\[]"] = {}
        return {"properties": properties, "patternProperties": within, "additionalProperties": False}

    def _member(self, member: Definition) -> Schema:
        if not isinstance(member.type, Section):
            self.definitions[member.key] = _flag(member, self.defaults[member.key])
            return self.definitions[member.key]
        forms = [{"type": "object"}, {"type": "null"}, _DEFERRED]
        if len(member.path) == 1:
            forms += self.options(member.key)["anyOf"][:2]
        return {"description": member.doc, "anyOf": forms, **self._mapping(member)}


def _flag(flag: Definition, default: object) -> Schema:
    schema: Schema = {"description": flag.doc, **_value(flag.type)}
    if default is not REQUIRED and not flag.holds_secrets:
        schema["default"] = flag.plain(default)
    return schema


def _value(kind: FlagType) -> Schema:
    if kind is OPEN:
        return {}
    null = [{"type": "null"}] if kind.nullable else []
    return {"anyOf": [*_forms(kind), _DEFERRED, *null]}


def _forms(kind: FlagType) -> list[Schema]:
    """A value in its own JSON type, and then as the text that also stands for it."""
    match kind:
        case Boolean():
            words = "|".join(_any_case(word) for word in (*TRUE_WORDS, *FALSE_WORDS))
            return [{"type": "boolean"}, {"type": "integer", "minimum": 0, "maximum": 1}, _text(words)]
        case Integer():
            size = "( *([kKmMgGtT][iI]?)?[bB])?" if kind.unit else ""
            number = {"type": "integer", "minimum": kind.minimum, "maximum": kind.maximum}
            return [number, _text(f"{_DECIMAL}{size}|[+-]?0[xX][0-9a-fA-F]+")]
        case Double():
            limits = {"minimum": kind.minimum, "maximum": kind.maximum}
            finite = {name: limit for name, limit in limits.items() if math.isfinite(limit)}
            return [{"type": "number", **finite}, _text(f"{_DECIMAL}|[+-]?inf")]
        case Duration():
            return [_text("0|-?([0-9.]+ *(ms|[dhms]) *)+"), {"const": 0}]
        case Choice():
            return [{"enum": list(dict.fromkeys([*kind.choices, *map(kind.plain, kind.meanings.values())]))}]
        case List():
            return [{"type": "array", "items": _value(kind.item)}, *_items_as_text(kind)]
        case Tuple():
            items = [_value(item) for item in kind.items]
            array = {"type": "array", "items": items, "minItems": len(items), "maxItems": len(items)}
            return [array, {"type": "string", "pattern": ","}]
        case Dict():
            return [{"type": "object", "additionalProperties": _value(kind.values)}]
        case Record():
            fields = {name: _flag(field, field.default) for name, field in kind.fields.items()}
            return [{"type": "object", "properties": fields, "additionalProperties": False}]
        case Union():
            return [form for option in kind.options for form in _value(option).get("anyOf", [{}])]
    return [{"type": ["string", "number", "boolean"]}]  # a string flag keeps the text of any scalar


def _items_as_text(kind: List) -> list[Schema]:
    """A list of single values may be text with commas."""
    if not (kind.splits_text and isinstance(kind.item, Scalar)):
        return []
    text: Schema = {"type": ["string", "number"]}
    return [text | {"pattern": "^$|[0-9]|inf"} if isinstance(kind.item, Integer | Double) else text]


def _any_case(word: str) -> str:
    return "".join(f"[{letter}{letter.upper()}]" for letter in word)


def _text(pattern: str) -> Schema:
    return {"type": "string", "pattern": f"^({pattern})$"}
