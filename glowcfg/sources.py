"""The ways to name a model: a file, a file on the Hugging Face Hub, or a built-in example."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import unquote

from glowcfg.engine.onnx import Model, load_model
from glowcfg.engine.onnx.examples import EXAMPLES
from glowcfg.errors import ModelError, did_you_mean

if TYPE_CHECKING:
    from onnx import ModelProto

_HUB_ADDRESS = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<path>.+)")


def open_model(source: "str | os.PathLike[str] | ModelProto") -> Model:
    if isinstance(source, str) and source.startswith("example:"):
        return _example(source.removeprefix("example:"))
    if isinstance(source, str) and source.startswith("hf:"):
        return _from_hub(source)
    return load_model(Path(source).expanduser() if isinstance(source, str | os.PathLike) else source)


def _example(name: str) -> Model:
    if name not in EXAMPLES:
        known = ", ".join(f"example:{each}" for each in EXAMPLES)
        raise ModelError(
            f"there is no example:{name}.{did_you_mean(name, EXAMPLES)} The built-ins are {known}."
        )
    return load_model(EXAMPLES[name]())


def _from_hub(address: str) -> Model:
    parts = _HUB_ADDRESS.fullmatch(address)
    if not parts:
        raise ModelError(f"{address}: expected hf://OWNER/REPO[@REVISION]/PATH, where PATH is an ONNX file.")
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise ModelError(f"{address} needs the hub extra: pip install 'glowcfg[hub]'") from None

    def download(path: PurePosixPath) -> Path:
        revision = parts["revision"] and unquote(parts["revision"])
        try:
            return Path(hf_hub_download(parts["repo"], str(path), revision=revision))
        except Exception as error:  # those of its HTTP library come through, and share no base with its own
            cause = " ".join(str(error).split())
            raise ModelError(f"{address}: cannot download {path}. {cause}") from None

    path = PurePosixPath(parts["path"])
    return load_model(download(path), locate=lambda name: download(path.parent / name))
