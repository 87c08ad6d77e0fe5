"""Pipelines: lists of passes, each with the way that it is run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from glowcfg.engine.passes.driver import pass_named
from glowcfg.engine.passes.names import DCE
from glowcfg.errors import SettingsError


class Convergence(Enum):
    ONE_PASS = "one_pass"
    UNTIL_FIXED_POINT = "until_fixed_point"


class CompilationMode(Enum):
    INFER = "infer"
    TRAIN = "train"


class DceMode(Enum):
    BEFORE_PASS = "before_pass"
    NONE = "none"


@dataclass(frozen=True)
class Entry:
    name: str
    convergence: Convergence = Convergence.ONE_PASS
    modes: frozenset[CompilationMode] = frozenset(CompilationMode)
    dce: DceMode = DceMode.BEFORE_PASS

    def __post_init__(self) -> None:
        pass_named(self.name)  # a misspelt one fails here
        if self.name == DCE and self.dce is DceMode.BEFORE_PASS:
            raise SettingsError("DCE cannot run before itself. Give it `dceMode: none`.")

    @classmethod
    def from_dict(cls, written: Mapping[str, Any]) -> "Entry":
        modes = frozenset(map(CompilationMode, written["enabledCompilationModes"]))
        return cls(
            written["passName"], Convergence(written["convergenceMode"]), modes, DceMode(written["dceMode"])
        )

    @property
    def mode_names(self) -> list[str]:
        return [mode.value for mode in CompilationMode if mode in self.modes]

    def to_dict(self) -> dict[str, str | list[str]]:
        """The entry as a pipeline file holds it."""
        return {
            "passName": self.name,
            "convergenceMode": self.convergence.value,
            "enabledCompilationModes": self.mode_names,
            "dceMode": self.dce.value,
        }

    @property
    def remarks(self) -> str:
        """How it differs from an entry that runs once, in both modes, after DCE."""
        remarks = {
            "until a fixed point": self.convergence is Convergence.UNTIL_FIXED_POINT,
            f"{self.mode_names[0]} only" if self.modes else "in no mode": len(self.modes) < 2,
            "without DCE first": self.dce is DceMode.NONE,
        }
        return ", ".join(remark for remark, applies in remarks.items() if applies)

    def __str__(self) -> str:
        return f"{self.name} ({self.remarks})" if self.remarks else self.name


@dataclass(frozen=True)
class Pipeline:
    """It never changes: each edit gives a new one."""

    entries: tuple[Entry, ...] = ()

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def push_front(self, entry: Entry) -> "Pipeline":
        return Pipeline((entry, *self))

    def push_back(self, entry: Entry) -> "Pipeline":
        return Pipeline((*self, entry))

    def without(self, *names: str) -> "Pipeline":
        """The pipeline, less every entry for these passes."""
        return Pipeline(tuple(entry for entry in self if entry.name not in names))

    def __str__(self) -> str:
        return "\n".join(f"{number}. {entry}" for number, entry in enumerate(self, 1))
