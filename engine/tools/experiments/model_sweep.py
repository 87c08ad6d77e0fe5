"""A sweep of Glow's flags over a model."""

import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from glowcfg.composition.composer import Composer, composer_for
from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.journal import Journal
from glowcfg.engine.model_source import file_digest
from glowcfg.engine.partition.optimizer import check_algorithms
from glowcfg.engine.passes import Target, check_settings
from glowcfg.engine.runtime.hosting.devices import describe_devices
from glowcfg.engine.tools.accuracy import Criterion
from glowcfg.engine.tools.batches import files_in
from glowcfg.engine.tools.documents import plain
from glowcfg.engine.tools.experiments.model_records import ModelRecord, Recorder
from glowcfg.engine.tools.experiments.model_table import ModelSweep, model_table
from glowcfg.engine.tools.workload import Inputs, Workload
from glowcfg.errors import SettingsError
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.experiments.sweeping.points import Checked, points_of
from glowcfg.experiments.sweeping.running import Progress, SweepPlan, run_sweep
from glowcfg.experiments.trials.programs import TrialOrder
from glowcfg.files import guarding, user_path
from glowcfg.sources.command_line import Request

_DUMP_GRAPH_PATH = flag_key("debug.dump_graph_path")
_DUMP_PROFILE = flag_key("quantization.dump_profile")

#: -P keeps a user's own `glowcfg` or `onnx.py` in the working directory from being imported.
_POINT = (sys.executable, "-P", "-m", "glowcfg.engine.tools.experiments.model_point")


class Work(NamedTuple):
    """What each point does, beyond being timed and compared with float32."""

    seconds: float = 1
    #: Whether a point fails if its error is beyond the tolerance.
    checks: bool = False
    tolerance: float | None = None
    atol: float = 0
    expect: str | None = None
    strict: bool = False
    #: The name of a file for the outputs, in each point's folder.
    outputs: str | None = None
    min_cosine: float | None = None
    mask: str | None = None

    def criterion(self, workload: Workload, expect: Inputs | None = None) -> Criterion:
        return Criterion(
            workload, self.tolerance, self.atol, expect, min_cosine=self.min_cosine, mask=self.mask
        )


@guarding()
def sweep(
    model: str | os.PathLike[str],
    settings: Sequence[str],
    *,
    inputs: str | os.PathLike[str] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    seconds: float = 1,
    min_cosine: float | None = None,
    mask: str | None = None,
    out: str | os.PathLike[str] | None = None,
) -> ModelSweep:
    """Times a model and measures its error at each combination of settings, such as `fp16=default,clip`.

    Each point is timed for `seconds`. The records and the table go in `out`, or else under `multirun/`.
    `mask` and `min_cosine` are those of `check`.
    """
    composer, path = composer_for(GlowConfig, "glowcfg"), None if inputs is None else Path(inputs)
    recorder = Recorder(Workload(model, path, dims, seed), path, "sweep")
    folder = None if out is None else user_path(out)
    work = Work(seconds, checks=min_cosine is not None, min_cosine=min_cosine, mask=mask)
    return sweep_line(composer, composer.request_for(settings), recorder, work, folder)


def sweep_line(
    composer: Composer[GlowConfig],
    request: Request,
    recorder: Recorder,
    work: Work,
    out: Path | None,
    progress: Progress = lambda folder, done, total: None,
    checked: Checked = lambda done, total: None,
    options: Sequence[str] = (),
) -> ModelSweep:
    launcher, request = Launcher.taken_from(request)
    points = points_of(composer, request, check=_check, options=options, checked=checked)
    work.criterion(recorder.workload).require_mask()  # and refuses a bad bound
    expected = [] if work.expect is None else files_in(Path(work.expect)) or [Path(work.expect)]
    _ = recorder.workload.batches.first  # a bad model or bad inputs would fail every point alike
    title, settings = str(recorder.workload.source), [point.settings for point in points]

    def record(number: int) -> ModelRecord:
        return recorder.planned(points[number].config)

    def order(number: int) -> TrialOrder:
        return TrialOrder.of(
            _POINT, points[number].config, work={"work": work._asdict(), "record": plain(record(number))}
        )

    identity = [work, *map(file_digest, expected)]
    plan = SweepPlan(title, settings, order, record, partial(model_table, title, settings), identity)
    return run_sweep(plan, launcher, out, progress)


def _check(config: GlowConfig) -> None:
    """What the engine would refuse on any machine and for any model."""
    check_settings(config, Target(config.onnxifi.backend_name or "CPU"))
    check_algorithms(config)
    describe_devices(config, Journal())
    for key in (_DUMP_GRAPH_PATH, _DUMP_PROFILE):
        path = user_path(str(config[key]))
        if path.is_absolute() or ".." in path.parts:
            raise SettingsError(
                f"every point would write to {path}. Give {key} a path inside each point's own folder."
            )
