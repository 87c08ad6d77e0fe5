"""Glow's pipeline file, and the three built-in pipelines, which are kept in that format."""

from collections.abc import Collection
from enum import Enum
from functools import cache
from pathlib import Path
from typing import TypeVar

import yaml

from glowcfg import conf
from glowcfg.engine.passes.names import GLOW_PASSES, spelling_in
from glowcfg.engine.passes.pipeline import CompilationMode, Convergence, DceMode, Entry, Pipeline
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.flags import yamlfile
from glowcfg.phrases import abridge
from glowcfg.problems import Problems

_KEYS = tuple(Entry("EmptyPass").to_dict())
_SEE_SAMPLE = "`glowcfg passes --format yaml` writes a pipeline file to start from."
_EnumT = TypeVar("_EnumT", bound=Enum)


class _Mistake(Exception):
    def __init__(self, node: yamlfile.Node, message: str) -> None:
        super().__init__(message)
        self.line = node.line


@cache
def built_in(name: str) -> Pipeline:
    """`default`, `fp16` or `fold`."""
    return load(Path(conf.__path__[0], "pipeline", "passes", f"{name}.yaml"))


def load(path: Path) -> Pipeline:
    """Read a pipeline file. One refusal lists each bad entry, with its line."""
    root = yamlfile.read_root(path)
    if not isinstance(root.content, list):
        raise SettingsError(f"{path}:{root.line}: expected a list of passes. {_SEE_SAMPLE}")
    entries, problems = [], Problems()
    for item in root.content:
        try:
            entries.append(_entry(item))
        except _Mistake as mistake:
            problems.add(f"{path}:{mistake.line}", mistake)
    problems.refuse()
    return Pipeline(tuple(entries))


def dumps(pipeline: Pipeline) -> str:
    """The text of a pipeline file."""
    entries = [entry.to_dict() for entry in pipeline]
    return yaml.safe_dump(
        entries, default_flow_style=None, sort_keys=False, explicit_start=True, explicit_end=True
    )


def _entry(item: yamlfile.Node) -> Entry:
    if not isinstance(item.content, dict):
        raise _Mistake(item, f"expected an entry with the keys {', '.join(_KEYS)}. {_SEE_SAMPLE}")
    given: dict[str, yamlfile.Node] = {}
    for written, value in item.content.items():
        key = _word(yamlfile.Node(written, value.line), "key", _KEYS)
        if given.setdefault(key, value) is not value:
            raise _Mistake(value, f"{key} is also on line {given[key].line}.")
    if missing := [key for key in _KEYS if key not in given]:
        raise _Mistake(item, f"the entry lacks {', '.join(missing)}. Each needs all four keys.")
    name, convergence, modes, dce = (given[key] for key in _KEYS)
    if not isinstance(modes.content, list):
        raise _Mistake(modes, "enabledCompilationModes is a list, such as [infer, train].")
    try:
        return Entry(
            _word(name, "pass", GLOW_PASSES),
            _member(convergence, "convergenceMode", Convergence),
            frozenset(_member(mode, "compilation mode", CompilationMode) for mode in modes.content),
            _member(dce, "dceMode", DceMode),
        )
    except SettingsError as error:
        raise _Mistake(dce, str(error)) from None


def _member(node: yamlfile.Node, what: str, choices: type[_EnumT]) -> _EnumT:
    return choices(_word(node, what, [member.value for member in choices]))


def _word(node: yamlfile.Node, what: str, known: Collection[str]) -> str:
    options = "`glowcfg passes` lists them." if known is GLOW_PASSES else f"Expected {' or '.join(known)}."
    if not isinstance(node.content, str) or not node.content:
        raise _Mistake(node, f"the {what} must be one word. {options}")
    if word := spelling_in(known, node.content):
        return word
    written = abridge(node.content)
    raise _Mistake(node, f"there is no {what} {written}.{did_you_mean(written, known) or ' ' + options}")
