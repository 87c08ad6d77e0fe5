"""`glowcfg.compile`. The package imports this module late, since it brings in NumPy and the engine."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from glowcfg.composition.process import current
from glowcfg.engine.runtime import Network
from glowcfg.errors import SettingsError
from glowcfg.flags.glow import GlowConfig
from glowcfg.sources import open_model

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["Network", "compile"]


def compile(
    model: "str | os.PathLike[str] | ModelProto",
    config: GlowConfig | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    out: str | os.PathLike[str] = ".",
) -> Network:
    """Loads a model and compiles it, by default under the process-wide configuration.

    `model` is an ONNX file, `hf://OWNER/REPO[@REVISION]/PATH`, `example:NAME` or an `onnx.ModelProto`.
    Symbolic dimensions take their sizes from `dims`, or else from each run's inputs.
    Files that flags ask for go under `out`.
    """
    if config is None:
        config = current()
    if not isinstance(config, GlowConfig):
        raise SettingsError(
            f"expected a configuration with Glow's flags, but got {type(config).__name__}. "
            "Make one with glowcfg.compose([...])."
        )
    network = Network(lambda: open_model(model), config, Path(out).absolute())
    network._compile_ahead(dims)
    return network
