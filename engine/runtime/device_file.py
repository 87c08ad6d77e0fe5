"""Glow's device file: a YAML list of devices, each with a name, a backend and a block of parameters."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from glowcfg.engine import ir
from glowcfg.engine.backends import BACKENDS
from glowcfg.engine.partition import NodeLists
from glowcfg.engine.passes.names import spelling_in
from glowcfg.errors import did_you_mean
from glowcfg.flags.types import Boolean, Integer
from glowcfg.flags.yamlfile import Node, read_root
from glowcfg.problems import Problems, warn

_KEYS = ("name", "backendName", "parameters")
_PARAMETER = re.compile(r'"([^"]*)"\s*:\s*"([^"]*)"\s*,?\s*(?:#.*)?')
_MILLISECONDS = Integer("uint32", None, None, None)


def _kinds(text: str) -> frozenset[str]:
    kinds = set()
    for word in filter(None, map(str.strip, text.split(","))):
        if not (kind := spelling_in(ir.KINDS, word)):
            raise ValueError(f"there is no kind of node {word}.{did_you_mean(word, ir.KINDS)}")
        kinds.add(kind)
    return frozenset(kinds)


_READERS: dict[str, Callable[[str], Any]] = {
    "supportedNodes": _kinds,
    "nonSupportedNodes": _kinds,
    "memory": Integer("uint32", None, None, "KiB").convert,
    "present": Boolean().convert,
    "startDelayMs": _MILLISECONDS.convert,
    "runDelayMs": _MILLISECONDS.convert,
    "deviceID": str,  # these two name real hardware, and Glow's own files have them
    "platformID": str,
}


@dataclass(frozen=True)
class Description:
    name: str
    backend: str
    parameters: Mapping[str, str] = field(default_factory=dict)  # as they were written, for the backend
    lists: NodeLists = field(default_factory=NodeLists)
    memory: int | None = None  # in bytes
    present: bool = True
    start_seconds: float = 0
    run_seconds: float = 0  # added to each run


def read_device_file(path: Path) -> list[Description]:
    root, problems = read_root(path), Problems()
    items = root.content if isinstance(root.content, list) else []
    if not items:
        problems.add(
            f"{path}:{max(root.line, 1)}", "expected a list of devices, each starting with `- name:`."
        )
    found = [_describe(item, number, path, problems) for number, item in enumerate(items)]
    problems.refuse()
    return [each for each in found if each]


def _describe(item: Node, number: int, path: Path, problems: Problems) -> Description | None:
    if not isinstance(item.content, dict):
        problems.add(f"{path}:{item.line}", f"expected a device, with the keys {', '.join(_KEYS)}.")
        return None
    fields: dict[str, Node] = {}
    for key, node in item.content.items():
        if (known := spelling_in(_KEYS, key)) is None:
            advice = did_you_mean(key, _KEYS) or f" Expected {', '.join(_KEYS)}."
            problems.add(f"{path}:{node.line}", f"a device has no key {key}.{advice}")
        elif known != "parameters" and not isinstance(node.content, str):
            problems.add(f"{path}:{node.line}", f"{key} takes one word.")
        elif not node.is_null:
            fields[known] = node
    given = fields.get("backendName", Node("", item.line))
    backend = spelling_in(BACKENDS, str(given.content).strip())
    if not backend:
        advice = did_you_mean(str(given.content), BACKENDS)
        problems.add(f"{path}:{given.line}", f"backendName must be one of {', '.join(BACKENDS)}.{advice}")

    written: dict[str, str] = {}
    values = {}
    for where, key, text in _parameters(fields.get("parameters", Node("", item.line)), path, problems):
        key = spelling_in(_READERS, key) or key
        if written.setdefault(key, text) != text:
            problems.add(where, f"the parameter {key} has two values.")
        if key not in _READERS:
            warn(f"{where}: no device reads the parameter {key}.{did_you_mean(key, _READERS)}")
            continue
        try:
            values[key] = _READERS[key](text)
        except ValueError as error:
            problems.add(where, f"{key} is {text!r}: {error}")
    name = str(fields["name"].content) if "name" in fields else f"device_{number}"
    return _description(name, backend or "", written, values)


def _description(
    name: str, backend: str, written: Mapping[str, str], values: Mapping[str, Any]
) -> Description:
    return Description(
        name,
        backend,
        written,
        NodeLists(values.get("supportedNodes", frozenset()), values.get("nonSupportedNodes", frozenset())),
        values["memory"] * 1024 if "memory" in values else None,
        values.get("present", True),
        values.get("startDelayMs", 0) / 1000,
        values.get("runDelayMs", 0) / 1000,
    )


def _parameters(block: Node, path: Path, problems: Problems) -> list[tuple[str, str, str]]:
    """Each with its place, key and value. Glow has a block of text here; a mapping will do as well."""
    found = []
    if isinstance(block.content, dict):
        for key, node in block.content.items():
            items = node.content if isinstance(node.content, list) else [node]
            found.append((f"{path}:{node.line}", key, ",".join(str(each.content) for each in items)))
    elif isinstance(block.content, list):
        problems.add(f"{path}:{block.line}", 'expected `parameters: |`, and then lines of "key": "value".')
    else:
        for number, line in enumerate(block.content.split("\n"), block.line + ("\n" in block.content)):
            if match := _PARAMETER.fullmatch(line.strip()):
                found.append((f"{path}:{number}", match[1].strip(), match[2].strip()))
            elif line.strip() and not line.lstrip().startswith("#"):
                expected = 'expected "key": "value", both in straight double quotes'
                problems.add(f"{path}:{number}", f"{expected}, but found: {line.strip()}")
    return found
