"""The ways to name a model: a file, a file on the Hugging Face Hub, or a built-in example."""

import hashlib
import os
import re
import stat
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import unquote

from glowcfg.engine.onnx import Model, RoomCheck, load_model
from glowcfg.engine.onnx.editing.structure import load_structure
from glowcfg.engine.onnx.examples import EXAMPLES
from glowcfg.engine.onnx.node_order import all_nodes
from glowcfg.engine.onnx.reader import read_file
from glowcfg.engine.onnx.storage.external_data import is_inside
from glowcfg.errors import ModelError, did_you_mean
from glowcfg.files import note_read, user_path

if TYPE_CHECKING:
    from onnx import ModelProto

_HUB_ADDRESS = re.compile(
    r"hf://(?:models/)?+(?!(?:buckets|datasets|kernels|spaces)/)(?P<repo>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/pr/[0-9]+|refs/convert/[^/]+|[^/]+))?+/(?P<path>.+)"
)
_COMMIT = re.compile("[0-9a-f]{40}")

_SourceT = TypeVar("_SourceT")


class Identity(NamedTuple):
    source: str
    sha256: str
    external_data: dict[str, str]  # the hash of each such file


def open_model(source: "str | os.PathLike[str] | ModelProto", check_room: RoomCheck | None = None) -> Model:
    if isinstance(source, str) and source.startswith("example:"):
        return replace(load_model(_example(source), None, check_room), source=source)
    if isinstance(source, str) and source.startswith("hf:"):
        hosted = _HubModel(source)
        model = load_model(hosted.model, hosted.fetch, check_room)
        return replace(model, source=f"hf://{hosted.repo}/{hosted.path}")
    if isinstance(source, str | os.PathLike):
        return replace(load_model(path := user_path(source), None, check_room), source=path.absolute())
    return load_model(source, None, check_room)


def structure_of(source: "str | os.PathLike[str] | ModelProto") -> "ModelProto":
    """The message of a model that loads, without the main graph's weights."""
    if isinstance(source, str) and source.startswith("example:"):
        return load_structure(_example(source))
    if isinstance(source, str) and source.startswith("hf:"):
        hosted = _HubModel(source)
        return load_structure(hosted.model, hosted.fetch)
    return load_structure(user_path(source) if isinstance(source, str | os.PathLike) else source)


def pinned(source: _SourceT) -> _SourceT | str:
    """An address on the Hub with its commit, so that no later push changes what it names."""
    return _HubModel(source).pinned if isinstance(source, str) and source.startswith("hf:") else source


def identify(source: "str | os.PathLike[str]") -> Identity:
    """Hashes a model's files, and names it so that it is found from anywhere, and at any later time."""
    if isinstance(source, str) and source.startswith("example:"):
        content = _example(source).SerializeToString(deterministic=True)
        return Identity(source, hashlib.sha256(content).hexdigest(), {})
    if isinstance(source, str) and source.startswith("hf:"):
        hosted = _HubModel(source)
        path, name = hosted.model, hosted.pinned
        locate: Callable[[str], Path] = hosted.fetch
    else:
        path = user_path(source).absolute()
        name, locate = str(path), lambda name: path.parent / name
    sha256 = file_digest(path)
    external = {each: locate(each) for each in _external_files(path)}
    for file in external.values():  # a sweep's own process never loads them
        note_read(file, "the model's weights")
    return Identity(name, sha256, {each: file_digest(file) for each, file in external.items()})


def file_digest(path: Path) -> str:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ModelError(f"{path} is not a regular file, so a record could not find it again.")
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _external_files(path: Path) -> list[str]:
    try:
        with read_file(path) as (model, stored):
            tensors = [each.proto for each in stored]
    except ModelError as error:
        raise ModelError(f"cannot load {path}: {error}") from None
    for node in all_nodes([*model.graph.node, *(node for each in model.functions for node in each.node)]):
        tensors += [tensor for each in node.attribute for tensor in (each.t, *each.g.initializer)]
    named = {entry.value for each in tensors for entry in each.external_data if entry.key == "location"}
    # Loading refuses a file outside the model's folder, so such a one is not read here either.
    return sorted(name for name in named if is_inside(name))


def _example(source: str) -> "ModelProto":
    if (name := source.removeprefix("example:")) not in EXAMPLES:
        known = ", ".join(f"example:{each}" for each in EXAMPLES)
        raise ModelError(
            f"there is no example:{name}.{did_you_mean(name, EXAMPLES)} The built-ins are {known}."
        )
    return EXAMPLES[name]()


class _HubModel:
    """A model on the Hub. Fetching its own file settles the commit, from which every other file comes."""

    def __init__(self, address: str) -> None:
        parts = _HUB_ADDRESS.fullmatch(address)
        if not parts:
            raise ModelError(
                f"{address}: expected hf://OWNER/REPO[@REVISION]/PATH, where PATH is an ONNX file "
                "in a repository of models."
            )
        self.address, self.repo, self.path = address, parts["repo"], PurePosixPath(parts["path"])
        self.revision = parts["revision"] and unquote(parts["revision"])
        self._fetched: dict[str, Path] = {}
        self.model, self.pinned = self.fetch(self.path.name), address
        commit = self.model.parents[len(self.path.parts) - 1].name  # the cache's folder for this snapshot
        if _COMMIT.fullmatch(commit):
            self.revision, self.pinned = commit, f"hf://{self.repo}@{commit}/{self.path}"

    def fetch(self, name: str) -> Path:
        """The model's own file, or one beside it."""
        if name not in self._fetched:
            self._fetched[name] = self._download(name)
        return self._fetched[name]

    def _download(self, name: str) -> Path:
        try:
            from huggingface_hub import hf_hub_download
        except ImportError:
            raise ModelError(f"{self.address} needs the hub extra: pip install 'glowcfg[hub]'") from None
        path = self.path.parent / name
        try:
            return Path(hf_hub_download(self.repo, str(path), revision=self.revision))
        except Exception as error:  # those of its HTTP library come through, and share no base with its own
            raise ModelError(f"{self.address}: cannot download {path}. {self._cause_of(error)}") from None

    def _cause_of(self, error: Exception) -> str:
        """In the terms of an address, where the library would speak of its own arguments."""
        from huggingface_hub import errors

        match error:
            case errors.GatedRepoError():
                return f"{self.repo} is gated. Ask for access on its page, and set HF_TOKEN to your token."
            case errors.RepositoryNotFoundError():
                return f"The Hub has no model {self.repo}. If it is private, set HF_TOKEN to your token."
            case errors.RevisionNotFoundError():
                return f"{self.repo} has no branch, tag or commit {self.revision or 'main'}."
            case errors.LocalEntryNotFoundError():  # it blames the connection, whatever its cause was
                cause = " ".join(str(error.__cause__ or error).split())
                return f"It is not in the cache, and asking the Hub failed: {cause}"
            case errors.EntryNotFoundError():
                return f"{self.repo} has no such file. Many keep their ONNX files in the folder onnx/."
        return " ".join(str(error).split())
