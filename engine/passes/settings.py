"""The `pipeline` flags, checked and turned into what the optimizer works with."""

from dataclasses import dataclass

from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.flags.pipeline import PipelineFlags
from glowcfg.engine.passes import pipeline_file
from glowcfg.engine.passes.driver import PASSES
from glowcfg.engine.passes.names import (
    ALL,
    LOWER,
    spelling_in,
)
from glowcfg.engine.passes.pipeline import CompilationMode, DceMode, Entry, Pipeline
from glowcfg.engine.passes.target import Target
from glowcfg.errors import did_you_mean
from glowcfg.files import user_path
from glowcfg.phrases import abridge
from glowcfg.problems import Problems

_LISTS = ("disable", "verify_before", "verify_after", "dump_before", "dump_after", "log")


@dataclass(frozen=True)
class Settings:
    flags: PipelineFlags
    main: Pipeline
    #: For each flag that lists passes, by its name within the group: those passes, properly spelt.
    listed: dict[str, frozenset[str]]

    def omission(self, entry: Entry, number: int) -> str | None:
        """The flag that keeps this entry from running. None stops lowering, since backends need it."""
        flags = self.flags
        reasons = {
            "pipeline.optimize": not flags.optimize,
            "pipeline.disable": entry.name in self.listed["disable"],
            "pipeline.mode": CompilationMode(flags.mode) not in entry.modes,
            "pipeline.stop_after": flags.stop_after is not None and number > flags.stop_after,
        }
        return next((key for key, applies in reasons.items() if applies and entry.name != LOWER), None)

    def runs_dce_before(self, entry: Entry) -> bool:
        """Lowering always has it, so that no backend is handed a node that nothing reads."""
        return entry.name == LOWER or (
            entry.dce is DceMode.BEFORE_PASS and "DCE" not in self.listed["disable"]
        )


def check_settings(config: GlowConfig, target: Target) -> Settings:
    """Refuse misspelt passes and a bad pipeline file. It needs no model, so it can come first.

    The result suits any target. Given to `optimize`, it keeps a later edit of the file from taking effect.
    """
    problems = Problems()
    listed = {flag: _passes_in(flag, config, problems) for flag in _LISTS}
    if spelling_in(config.pipeline.disable, LOWER):
        problems.add(None, f"pipeline.disable cannot hold {LOWER}: the {target.name} backend needs it.")
    problems.refuse()
    file = config.pipeline.file
    main = pipeline_file.load(user_path(file)) if file else pipeline_file.built_in("default")
    return Settings(config.pipeline, main, listed)


def _passes_in(flag: str, config: GlowConfig, problems: Problems) -> frozenset[str]:
    key, passes = f"pipeline.{flag}", set[str]()
    for written in getattr(config.pipeline, flag):
        if name := spelling_in((*PASSES, ALL), written):
            passes.update(PASSES if name == ALL else [name])
        else:
            shown = abridge(written)
            hint = did_you_mean(shown, PASSES) or " `glowcfg passes` lists them."
            problems.add(config.history(key)[-1].origin, f"{key}: there is no pass {shown}.{hint}")
    return frozenset(passes)
