"""Writing a quantization profile from batches of real inputs."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glowcfg.engine import ir
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal
from glowcfg.engine.model_source import open_model
from glowcfg.engine.precision.profiler import Profiler, refuse_nan
from glowcfg.engine.runtime.requests.inputs import admit, check_shapes
from glowcfg.engine.tools.batches import Batches
from glowcfg.errors import InputError
from glowcfg.files import guarding, user_path, will_write
from glowcfg.live.process import current

if TYPE_CHECKING:
    from onnx import ModelProto


@guarding()
def calibrate(
    model: "str | os.PathLike[str] | ModelProto",
    batches: Iterable[Mapping[str, Any]],
    path: str | os.PathLike[str] = "profile.yaml",
    config: GlowConfig | None = None,
) -> Path:
    """Writes the profile that `quantization.load_profile` reads, once every batch has been taken in.

    The batches are read one at a time, and their shapes may differ. Of `config`, by default the
    process-wide one, only `quantization.histogram_bins` matters.
    """
    if isinstance(batches, Mapping | str | os.PathLike) or not isinstance(batches, Iterable):
        found = type(batches).__name__
        raise InputError(f"expected an iterable of batches, such as [{{name: array}}], but got a {found}.")
    will_write(user_path(path), "the profile")
    loaded = open_model(model)
    profiler = Profiler(loaded, (config or current(GlowConfig)).quantization.histogram_bins)
    for number, batch in enumerate(batches, 1):
        try:
            arrays = admit(loaded.inputs, batch)
            check_shapes(loaded.inputs, {name: array.shape for name, array in arrays.items()})
            types = {name: ir.Type.of(array) for name, array in arrays.items()}
            profiler.observe(loaded.import_function(types, arrays).function, arrays)
        except InputError as error:
            raise InputError(f"batch {number}: {error}") from None
    if not profiler.batches:
        raise InputError("there is no batch to calibrate on. An iterator can be used only once.")
    profiler.write(os.fspath(path), Journal())
    return user_path(path)


def require_calibration_data(batches: Batches | None) -> None:
    """Looks at every batch before the first is run, since each run replaces the profile."""
    if batches is None:
        raise InputError(
            "quantization.dump_profile needs real inputs: made-up ones give ranges that real ones overflow. "
            "Give a .npz file or a folder of them with --inputs."
        )
    for name, batch in batches.named():
        with batches.blaming(name):
            refuse_nan(batch)
