"""What the optimizer will run under a configuration, worked out without a model."""

from dataclasses import replace
from typing import NamedTuple

from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.passes.names import GLOW_PASSES
from glowcfg.engine.passes.pipeline import DceMode, Entry, Pipeline
from glowcfg.engine.passes.pipeline_file import built_in
from glowcfg.engine.passes.settings import Settings, check_settings
from glowcfg.engine.passes.stages import FP16, common_stages, own_stage
from glowcfg.engine.passes.target import Target


class StagePreview(NamedTuple):
    name: str
    numbers: str
    summary: str


class Preview(NamedTuple):
    pipelines: dict[str, Pipeline]  # each as on its first run, without the entries that flags leave out
    stages: list[StagePreview]  # those that run anything
    others: list[str]  # Glow's passes that none of the pipelines names


def preview(config: GlowConfig, target: Target) -> Preview:
    settings = check_settings(config, target)
    running: dict[str, Pipeline] = {}
    stages, before = [], 0
    for name, pipeline in (*common_stages(settings.main, config), own_stage(target)):
        running[name] = kept = _as_run(pipeline, before, settings)
        if kept and (name != FP16 or config.fp16.convert_to_fp16):
            last = before + len(pipeline)
            numbers = f"{before + 1}-{last}" if len(pipeline) > 1 else str(last)
            stages.append(StagePreview(name, numbers, _summary(kept, running)))
        before += len(pipeline)
    pipelines = {name: running[name] for name in ("fold", "default", "fp16", "backend")}
    shown = {entry.name for each in (built_in("fold"), settings.main, built_in("fp16")) for entry in each}
    return Preview(pipelines, stages, [name for name in GLOW_PASSES if name not in shown])


def _as_run(pipeline: Pipeline, before: int, settings: Settings) -> Pipeline:
    kept = (
        entry for number, entry in enumerate(pipeline, before + 1) if not settings.omission(entry, number)
    )
    return Pipeline(
        tuple(entry if settings.runs_dce_before(entry) else _without_dce(entry) for entry in kept)
    )


def _without_dce(entry: Entry) -> Entry:
    return replace(entry, dce=DceMode.NONE)


def _summary(pipeline: Pipeline, known: dict[str, Pipeline]) -> str:
    """The passes, with a whole pipeline that is among them given by its name."""
    names = _names(pipeline)
    for name in ("default", "fold", "fp16"):
        if len(known.get(name, ())) > 1:
            names = names.replace(_names(known[name]), f"the {name} pipeline")
    return names


def _names(pipeline: Pipeline) -> str:
    return ", ".join(entry.name for entry in pipeline)
