"""Glow's quantization profile: three YAML documents, with a version, the model's hash and the histograms."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import yaml

from glowcfg.engine.precision.histograms import Histogram
from glowcfg.errors import SettingsError
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.schema.definition import Scalar
from glowcfg.schema.node import TreeNode
from glowcfg.sources.data_file import Placed, bind_data
from glowcfg.sources.text_file import read_text
from glowcfg.sources.yaml_file import parse_yaml_documents

FORMAT = "glowcfg profile 1"
HOW_TO_MAKE = "Make one with `glowcfg run MODEL quantization=profile --inputs FOLDER`."

_MAX_BYTES = 256 * 2**20
_MAX_VALUES = 20_000_000
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Profile(NamedTuple):
    model_hash: int
    histograms: Mapping[str, Histogram]


class _Float32(Scalar):
    name, holds, expected = "double", float, "a finite number, such as -1.5"

    def convert(self, value: object) -> float:
        try:
            number = float(str(value))
        except ValueError:
            raise self.error() from None
        if not abs(number) <= _FLOAT32_MAX * (1 + 2**-25):  # the largest float32 is written rounded up
            raise self.error()
        return number


class _Counts(Scalar):
    """A histogram has thousands, so they are read at once."""

    name, holds, expected = "list[double]", np.ndarray, "a list of counts, none of them negative"
    reads_containers = True

    def read(self, node: TreeNode) -> Any:
        try:
            counts = np.array([float(item.content) for item in node.content])
        except (AttributeError, TypeError, ValueError):
            raise self.error() from None
        if type(node.content) is not list or not ((counts >= 0) & (counts <= _FLOAT32_MAX)).all():
            raise self.error()
        return counts


@dataclass
class _ToolsVersion:
    GlowToolsVersion: str | None

    def __post_init__(self) -> None:
        words = (self.GlowToolsVersion or "").lower().split()
        if words[:1] == ["glowcfg"] and words != FORMAT.split():
            raise ValueError(f"expected '{FORMAT}'; a later glowcfg wrote this. {HOW_TO_MAKE}")


@dataclass
class _ModelHash:
    GraphPreLowerHash: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(?i)0x[\da-f]{1,16}|0|[1-9]\d{0,19}", self.GraphPreLowerHash, re.ASCII):
            raise ValueError("GraphPreLowerHash must be a number, such as 0x00000000DEADBEEF.")


@dataclass
class _WrittenTensor:
    NodeOutputName: Placed
    Min: Annotated[float, _Float32()]
    Max: Annotated[float, _Float32()]
    Histogram: Annotated[Any, _Counts()]

    def __post_init__(self) -> None:
        if self.Min > self.Max:
            raise ValueError(f"Min is {self.Min:g}, which is above Max, {self.Max:g}.")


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
        text = read_text(path, _MAX_BYTES, "profile").removeprefix("\ufeff")
    except SettingsError as error:
        raise SettingsError(f"{error} {HOW_TO_MAKE}") from None
    return _parsed(path, text)


@lru_cache(maxsize=1)
def _parsed(path: Path, text: str) -> Profile:
    """A search compiles with one profile many times, and parsing it takes longer than the passes do."""
    documents = parse_yaml_documents(text, Origin("file", str(path)), _MAX_VALUES)
    if len(documents) != 3:
        expected = "three YAML documents: GlowToolsVersion, GraphPreLowerHash and the list of tensors"
        raise SettingsError(f"{path}:1: expected {expected}, but found {len(documents)}. {HOW_TO_MAKE}")
    bind_data(documents[0], _ToolsVersion)
    model_hash = int(bind_data(documents[1], _ModelHash).GraphPreLowerHash, 0)
    histograms: dict[str, Histogram] = {}
    for tensor in bind_data(documents[2], list[_WrittenTensor], "tensors"):
        name, origin = tensor.NodeOutputName
        if name in histograms:
            raise SettingsError(f"{origin}: {abridge(name)} has an earlier entry.")
        histograms[name] = Histogram(tensor.Min, tensor.Max, tensor.Histogram)
    return Profile(model_hash, histograms)
