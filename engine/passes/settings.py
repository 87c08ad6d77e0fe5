"""The `pipeline` flags, checked and turned into what the optimizer works with."""

from dataclasses import dataclass

from glowcfg.engine.flags import FlagKey, GlowConfig, flag_key
from glowcfg.engine.flags.pipeline import PipelineFlags
from glowcfg.engine.passes import pipeline_file
from glowcfg.engine.passes.driver import PASSES
from glowcfg.engine.passes.names import ALL, DCE, LOWER, spelling_in
from glowcfg.engine.passes.pipeline import CompilationMode, DceMode, Entry, Pipeline
from glowcfg.engine.passes.target import Target
from glowcfg.errors import did_you_mean
from glowcfg.files import user_path
from glowcfg.phrases import abridge
from glowcfg.problems import Problems

_PIPELINE_MODE = flag_key("pipeline.mode")
_PIPELINE_OPTIMIZE = flag_key("pipeline.optimize")
_STOP_AFTER = flag_key("pipeline.stop_after")

_DISABLE = flag_key("pipeline.disable")
LOG = flag_key("pipeline.log")
VERIFY = {"before": flag_key("pipeline.verify_before"), "after": flag_key("pipeline.verify_after")}
DUMP = {"before": flag_key("pipeline.dump_before"), "after": flag_key("pipeline.dump_after")}
_LISTS = (_DISABLE, *VERIFY.values(), *DUMP.values(), LOG)


@dataclass(frozen=True)
class Settings:
    flags: PipelineFlags
    main: Pipeline
    #: For each flag that lists passes: those passes, properly spelt.
    listed: dict[FlagKey, frozenset[str]]

    def omission(self, entry: Entry, number: int) -> FlagKey | None:
        """The flag that keeps this entry from running. None stops lowering, since backends need it."""
        flags = self.flags
        reasons = {
            _PIPELINE_OPTIMIZE: not flags.optimize,
            _DISABLE: entry.name in self.listed[_DISABLE],
            _PIPELINE_MODE: CompilationMode(flags.mode) not in entry.modes,
            _STOP_AFTER: flags.stop_after is not None and number > flags.stop_after,
        }
        return next((key for key, applies in reasons.items() if applies and entry.name != LOWER), None)

    def runs_dce_before(self, entry: Entry) -> bool:
        """Lowering always has it, so that no backend is handed a node that nothing reads."""
        return entry.name == LOWER or (entry.dce is DceMode.BEFORE_PASS and DCE not in self.listed[_DISABLE])


def check_settings(config: GlowConfig, target: Target) -> Settings:
    """Refuse misspelt passes and a bad pipeline file. It needs no model, so it can come first.

    The result suits any target. Given to `optimize`, it keeps a later edit of the file from taking effect.
    """
    problems = Problems()
    listed = {key: _passes_in(key, config, problems) for key in _LISTS}
    if spelling_in(config.pipeline.disable, LOWER):
        problems.add(None, f"pipeline.disable cannot hold {LOWER}: the {target.name} backend needs it.")
    problems.refuse()
    file = config.pipeline.file
    main = pipeline_file.load(user_path(file)) if file else pipeline_file.built_in("default")
    return Settings(config.pipeline, main, listed)


def _passes_in(key: FlagKey, config: GlowConfig, problems: Problems) -> frozenset[str]:
    passes = set[str]()
    for written in config[key]:
        if name := spelling_in((*PASSES, ALL), written):
            passes.update(PASSES if name == ALL else [name])
        else:
            shown = abridge(written)
            hint = did_you_mean(shown, PASSES) or " `glowcfg passes` lists them."
            problems.add(config.history(key)[-1].origin, f"{key}: there is no pass {shown}.{hint}")
    return frozenset(passes)
