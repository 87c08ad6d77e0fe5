"""Glow's pipeline file, and the three built-in pipelines, which are kept in that format."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated

from glowcfg import conf
from glowcfg.engine.passes.names import GLOW_PASSES
from glowcfg.engine.passes.pipeline import CompilationMode, Convergence, DceMode, Entry, Pipeline
from glowcfg.errors import SettingsError
from glowcfg.sources.data_file import KnownWord, bind_data
from glowcfg.sources.document import read_document


@dataclass
class _WrittenEntry:
    """An entry under Glow's keys."""

    passName: Annotated[str, KnownWord(GLOW_PASSES, "a pass that `glowcfg passes` lists")]
    convergenceMode: Convergence
    enabledCompilationModes: tuple[CompilationMode, ...]
    dceMode: DceMode

    def __post_init__(self) -> None:
        self.entry()

    def entry(self) -> Entry:
        return Entry.from_dict(vars(self))


@cache
def built_in(name: str) -> Pipeline:
    """`default`, `fp16` or `fold`. Below its comment each file is also JSON, so PyYAML is not needed."""
    text = Path(conf.__path__[0], "pipeline", "passes", f"{name}.yaml").read_text("utf-8")
    _comment, _, entries = text.partition("\n")
    return Pipeline(tuple(map(Entry.from_dict, json.loads(entries))))


def load(path: Path) -> Pipeline:
    """Read a pipeline file. One error lists each bad entry, with its line."""
    root = read_document(path).root
    if type(root.content) is not list:
        raise SettingsError(
            f"{root.origin}: expected a list of passes. `glowcfg passes --format yaml` writes a pipeline "
            "file to start from."
        )
    return Pipeline(tuple(written.entry() for written in bind_data(root, list[_WrittenEntry], "passes")))


def dumps(pipeline: Pipeline) -> str:
    """The text of a pipeline file."""
    import yaml  # late, as it is slow to import

    entries = [entry.to_dict() for entry in pipeline]
    return yaml.safe_dump(
        entries, default_flow_style=None, sort_keys=False, explicit_start=True, explicit_end=True
    )
