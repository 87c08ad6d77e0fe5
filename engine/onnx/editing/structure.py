"""Reading a model's message again, since a loaded model keeps none."""

from collections.abc import Callable
from pathlib import Path

from onnx import ModelProto

from glowcfg.engine.onnx.checks import normalize
from glowcfg.engine.onnx.reader import read_file, split_message
from glowcfg.engine.onnx.storage.external_data import DataFiles
from glowcfg.engine.onnx.storage.weights import take_weights


def load_structure(source: Path | ModelProto, locate: Callable[[str], Path] | None = None) -> ModelProto:
    """Without the main graph's weights, and with its nodes named and in order, as the importer has them."""
    if isinstance(source, ModelProto):
        model, files = split_message(source)[0], DataFiles(locate=locate)
    else:
        with read_file(source) as (model, _):
            files = DataFiles(source.parent, locate)
    normalize(model)
    take_weights(model, [], files)
    return model
