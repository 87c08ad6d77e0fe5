"""The stages of optimisation, in Glow's order."""

from collections.abc import Callable
from typing import NamedTuple

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes.driver import Context, pass_names
from glowcfg.engine.passes.manager import PassManager, PassRun
from glowcfg.engine.passes.names import FUSE_ACTIVATIONS, LOWER, QUANTIZE_CONSTANTS
from glowcfg.engine.passes.pipeline import Entry, Pipeline
from glowcfg.engine.passes.pipeline_file import built_in
from glowcfg.engine.passes.settings import Settings, check_settings
from glowcfg.engine.passes.target import Target

_PIPELINE_FILE = flag_key("pipeline.file")

FP16 = "fp16"
#: They change the types of a function's inputs and outputs, so they must not run on a partition.
BOUNDARY_PASSES = pass_names("FoldElemKindConversionIntoInputs", "FoldElemKindConversionIntoOutputs")
_FOLD_TILE_ADD = Entry("FoldTileAddIntoBatchedAdd")
_SINK_CONVERSIONS = Entry("SinkConversions")


class PassStage(NamedTuple):
    name: str
    pipeline: Pipeline


def _of(*names: str) -> Pipeline:
    return Pipeline(tuple(map(Entry, names)))


def backend_pipeline(main: Pipeline, config: GlowConfig) -> Pipeline:
    pipeline = main.push_front(_FOLD_TILE_ADD)
    return pipeline.push_back(_SINK_CONVERSIONS) if config.generic.sink_tanh_below_concat else pipeline


def common_stages(main: Pipeline, config: GlowConfig) -> list[PassStage]:
    """What `optimize` runs."""
    return [
        PassStage("fold", built_in("fold")),
        PassStage("default", main),
        PassStage("lower", _of(LOWER)),
        PassStage(FP16, built_in("fp16")),  # precision is settled just before, and decides whether this runs
        PassStage("after lowering", main),
        PassStage("fuse", _of(FUSE_ACTIVATIONS, LOWER)),
        PassStage("after fusing", main),
        PassStage("backend", backend_pipeline(main, config).push_front(Entry(QUANTIZE_CONSTANTS))),
        PassStage("final lowering", _of(LOWER)),  # passes may have made kinds that the backend does not run
    ]


def own_stage(target: Target) -> PassStage:
    """What `specialize` runs."""
    return PassStage(target.name, _of(*target.own_passes))


def optimize(
    function: ir.Function,
    config: GlowConfig,
    target: Target,
    journal: Journal,
    settings: Settings | None = None,
    precision: Callable[[], bool] = lambda: False,
) -> list[PassRun]:
    """Edit the function through Glow's stages. What is left has only standard kinds, which any tool reads.

    `precision` quantizes or converts the function after lowering, and says whether it now has float16 to
    tidy. It is no optimisation, so no `pipeline` flag leaves it out.
    """
    settings = settings or check_settings(config, target)
    manager = PassManager(Context(function, config, journal, target), settings)
    manager.verify()
    for stage in common_stages(settings.main, config):
        if stage.name != FP16 or manager.settle_precision(precision):
            manager.run(*stage)
        else:
            manager.skip(stage.pipeline)
    if settings.main != built_in("default") and config.pipeline.optimize:
        journal.acted(_PIPELINE_FILE, f"ran its {len(settings.main)} entries as the main pipeline")
    return manager.finish("compilation_log")


def specialize(
    function: ir.Function,
    config: GlowConfig,
    target: Target,
    journal: Journal,
    settings: Settings | None = None,
) -> list[PassRun]:
    """Run the backend's own passes on a function that `optimize` has been through."""
    if not target.own_passes:
        return []
    settings = settings or check_settings(config, target)
    earlier = [entry for stage in common_stages(settings.main, config) for entry in stage.pipeline]
    manager = PassManager(Context(function, config, journal, target), settings, entries_before=len(earlier))
    manager.run(*own_stage(target))
    return manager.finish(f"{target.name}_compilation_log")
