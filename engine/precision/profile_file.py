"""Glow's quantization profile: three YAML documents, with a version, the model's hash and the histograms."""

import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from glowcfg.engine.precision.histograms import Histogram
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.flags.yamlnode import Node
from glowcfg.phrases import abridge

FORMAT = "glowcfg profile 1"
HOW_TO_MAKE = "Make one with `glowcfg run MODEL quantization=profile --inputs FOLDER`."

_ENTRY_KEYS = ("NodeOutputName", "Min", "Max", "Histogram")
_DEPTH = 3  # the list of entries, an entry, and its histogram
_MAX_BYTES = 256 * 2**20
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Profile(NamedTuple):
    model_hash: int
    histograms: Mapping[str, Histogram]


class _Mistake(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def dumps(profile: Profile) -> str:
    lines = ["---", f"GlowToolsVersion: '{FORMAT}'", "..."]
    lines += ["---", f"GraphPreLowerHash: 0x{profile.model_hash:016X}", "...", "---"]
    for name, each in profile.histograms.items():
        lines += [
            f"- NodeOutputName: {_quoted(name)}",
            f"  Min: {_decimal(each.low)}",
            f"  Max: {_decimal(each.high)}",
            f"  Histogram: [ {', '.join(map(str, each.counts.astype(np.int64).tolist()))} ]",
        ]
    return "\n".join([*lines, *([] if profile.histograms else ["[]"]), "...", ""])


def _quoted(name: str) -> str:
    style = "'" if name.isprintable() else '"'
    return yaml.safe_dump(name, default_style=style, allow_unicode=True, width=math.inf).strip()


def _decimal(value: float) -> str:
    return np.format_float_positional(np.float32(value), trim="0")


def load(path: Path) -> Profile:
    try:
        with path.open("rb") as stream:
            content = stream.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise ValueError(f"it is over the limit of {_MAX_BYTES >> 20} MiB")
        return _profile(_documents(content))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise SettingsError(f"cannot read the profile {path}: {reason}. {HOW_TO_MAKE}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        has_tab = any(b"\t" in text for text in content.splitlines()[line - 1 : line])
        hint = " Indent with spaces, not tabs." if has_tab else ""
        raise SettingsError(f"{path}:{line}: not valid YAML: {error.problem}.{hint}") from None
    except yaml.reader.ReaderError as error:
        raise SettingsError(f"{path}: not UTF-8 text: {error.reason}. Save it as UTF-8.") from None
    except _Mistake as mistake:
        raise SettingsError(f"{path}:{mistake.line}: {mistake}") from None


def _documents(content: bytes) -> list[Node]:
    """From events, since the loaders that build objects recurse without limit, and expand aliases."""
    events = yaml.parse(content, yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader)
    starts = (event for event in events if isinstance(event, yaml.NodeEvent))
    return [node for event in starts if not (node := _node(event, events, _DEPTH)).is_null]


def _node(event: yaml.Event, events: Iterator[yaml.Event], depth: int) -> Node:
    line = event.start_mark.line + 1 if event.start_mark else 1
    if isinstance(event, yaml.ScalarEvent):
        return Node(event.value, line)
    if isinstance(event, yaml.AliasEvent) or not depth:
        raise _Mistake(line, f"this is not a quantization profile. {HOW_TO_MAKE}")
    members = []
    while not isinstance(member := next(events), yaml.CollectionEndEvent):
        members.append(_node(member, events, depth - 1))
    if isinstance(event, yaml.SequenceStartEvent):
        return Node(members, line)
    fields: dict[str, Node] = {}
    for key, value in zip(members[::2], members[1::2], strict=True):
        if fields.setdefault(_text(key).lower(), value) is not value:
            raise _Mistake(key.line, f"{abridge(_text(key))} is given twice.")
    return Node(fields, line)


def _profile(documents: list[Node]) -> Profile:
    if len(documents) != 3:
        expected = "three YAML documents: GlowToolsVersion, GraphPreLowerHash and the list of tensors"
        raise _Mistake(1, f"expected {expected}, but found {len(documents)}. {HOW_TO_MAKE}")
    (version,), (hash,) = (
        _fields(documents[0], "GlowToolsVersion"),
        _fields(documents[1], "GraphPreLowerHash"),
    )
    if (words := _text(version).lower().split())[:1] == ["glowcfg"] and words != FORMAT.split():
        raise _Mistake(version.line, f"expected '{FORMAT}'; a later glowcfg wrote this. {HOW_TO_MAKE}")
    if not re.fullmatch(r"(?i)0x[\da-f]{1,16}|0|[1-9]\d{0,19}", _text(hash), re.ASCII):
        raise _Mistake(hash.line, "GraphPreLowerHash must be a number, such as 0x00000000DEADBEEF.")
    histograms: dict[str, Histogram] = {}
    for entry in _items(documents[2], "tensors"):
        name, low, high, counts = _fields(entry, *_ENTRY_KEYS)
        if _text(name) in histograms:
            raise _Mistake(name.line, f"{abridge(_text(name))} has an earlier entry.")
        if _number(low) > _number(high):
            raise _Mistake(low.line, f"Min is {_text(low)}, which is above Max, {_text(high)}.")
        values = np.array([_number(each) for each in _items(counts, "counts")])
        if (values < 0).any():
            raise _Mistake(counts.line, "a count in the Histogram is negative.")
        histograms[_text(name)] = Histogram(_number(low), _number(high), values)
    return Profile(int(_text(hash), 0), histograms)


def _fields(node: Node, *keys: str) -> list[Node]:
    if not isinstance(node.content, dict):
        raise _Mistake(node.line, f"expected {', '.join(keys)}, each with a colon, a space and its value.")
    for key in sorted(node.content.keys() - {key.lower() for key in keys}):
        advice = did_you_mean(key, keys) or f" Expected {', '.join(keys)}."
        raise _Mistake(node.content[key].line, f"there is no key {abridge(key)}.{advice}")
    if missing := [key for key in keys if key.lower() not in node.content]:
        raise _Mistake(node.line, f"the entry lacks {', '.join(missing)}.")
    return [node.content[key.lower()] for key in keys]


def _items(node: Node, what: str) -> list[Node]:
    if not isinstance(node.content, list):
        raise _Mistake(node.line, f"expected a list of {what}.")
    return node.content


def _text(node: Node) -> str:
    if not isinstance(node.content, str):
        raise _Mistake(node.line, "expected a single value.")
    return node.content


def _number(node: Node) -> float:
    try:
        value = float(_text(node))
    except ValueError:
        value = math.nan
    if not abs(value) <= _FLOAT32_MAX * (1 + 2**-25):  # the largest float32 is written rounded up
        found = abridge(_text(node)) or "nothing"
        raise _Mistake(node.line, f"expected a finite number, such as -1.5, but found {found}.")
    return value
