"""Glow's device file: a YAML list of devices, each with a name, a backend and a block of parameters."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from glowcfg.engine import ir
from glowcfg.engine.backends import BACKENDS
from glowcfg.engine.partition import NodeLists
from glowcfg.engine.passes.names import spelling_in
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.origin import Origin
from glowcfg.problems import Problems, warn
from glowcfg.schema.node import TreeNode
from glowcfg.schema.scalars import Boolean, Integer
from glowcfg.sources.data_file import KnownWord, Unread, bind_data
from glowcfg.sources.document import read_document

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


@dataclass
class _WrittenDevice:
    """A device under Glow's keys."""

    backendName: Annotated[str, KnownWord(BACKENDS)]
    name: str | None = None
    parameters: Unread | None = None


def read_device_file(path: Path) -> list[Description]:
    root, problems = read_document(path).root, Problems()
    if type(root.content) is not list or not root.content:
        raise SettingsError(f"{root.origin}: expected a list of devices, each starting with `- name:`.")
    devices = bind_data(root, list[_WrittenDevice], "devices")
    described = [_describe(device, number, problems) for number, device in enumerate(devices)]
    problems.refuse()
    return described


def _describe(device: _WrittenDevice, number: int, problems: Problems) -> Description:
    written: dict[str, str] = {}
    values = {}
    parameters = _parameters(device.parameters, problems) if device.parameters else []
    for where, key, text in parameters:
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
    return _description(device.name or f"device_{number}", device.backendName, written, values)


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


def _parameters(block: TreeNode, problems: Problems) -> list[tuple[Origin, str, str]]:
    """Each with its place, key and value. Glow has a block of text here; a mapping will do as well."""
    found = []
    if isinstance(block.content, dict):
        for key, node in block.content.items():
            items = node.content if isinstance(node.content, list) else [node]
            found.append((node.origin, key, ",".join(str(each.content or "") for each in items)))
    elif isinstance(block.content, list):
        problems.add(block.origin, 'expected `parameters: |`, and then lines of "key": "value".')
    else:
        first = block.line + 1 if "\n" in block.content else block.line  # a block starts below its `|`
        for number, line in enumerate(block.content.split("\n"), first):
            if match := _PARAMETER.fullmatch(line.strip()):
                found.append((block.source.at(number), match[1].strip(), match[2].strip()))
            elif line.strip() and not line.lstrip().startswith("#"):
                expected = 'expected "key": "value", both in straight double quotes'
                problems.add(block.source.at(number), f"{expected}, but found: {line.strip()}")
    return found
