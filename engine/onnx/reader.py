"""From a file or a message to the model's structure, with its weights set apart."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, BytesIO, TextIOWrapper
from pathlib import Path
from typing import BinaryIO, TypeVar

from google.protobuf import text_format
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, checker, parser

from glowcfg.engine.onnx.dag import read_archive
from glowcfg.engine.onnx.storage.tensors import StoredTensor
from glowcfg.engine.onnx.storage.wire import Truncated, split_model
from glowcfg.errors import ModelError
from glowcfg.files import note_read

_TEXT_SUFFIXES = {".onnxtxt", ".onnxtext", ".textproto", ".txtpb", ".prototxt", ".pbtxt"}
_ARCHIVED_MODEL = "model.onnx"
_IMPOSTORS = {
    b"version https://git-lfs": "it is a git-LFS pointer, not the model; fetch that with `git lfs pull`",
    b"\x1f\x8b": "it is compressed with gzip; unpack it first",
    b"<!doctype": "it is a web page, not an ONNX model; download the raw file",
    b"<html": "it is a web page, not an ONNX model; download the raw file",
}
_OPENS_WITH_FIELD = re.compile(r"(?:\s|#[^\n]*+)*+\w+\s*[:{]")

_MessageT = TypeVar("_MessageT", ModelProto, GraphProto)


@contextmanager
def read_file(path: Path) -> Iterator[tuple[ModelProto, list[StoredTensor]]]:
    """The model without its main graph's initializers, and those, which can be read within the block."""
    note_read(path, "the model")
    try:
        with path.open("rb") as stream:
            _refuse_impostors(stream)
            if stream.peek(4).startswith(b"PK\x03\x04"):
                yield _unzip(stream)
            elif path.suffix.lower() in _TEXT_SUFFIXES:
                yield split_message(_parse_text(stream.read()))
            else:
                yield _parse_binary(stream if stream.seekable() else BytesIO(stream.read()))
    except OSError as error:
        raise ModelError(f"it cannot be read: {error.strerror}") from None


def split_message(model: ModelProto) -> tuple[ModelProto, list[StoredTensor]]:
    """As `read_file`. The message is left as it is."""
    structure = _copy_without(model, "graph")
    structure.graph.CopyFrom(_copy_without(model.graph, "initializer"))
    return structure, [StoredTensor(tensor) for tensor in model.graph.initializer]


def _copy_without(message: _MessageT, omitted: str) -> _MessageT:
    kept = {field.name: value for field, value in message.ListFields() if field.name != omitted}
    return type(message)(**kept)


def _refuse_impostors(stream: BufferedReader) -> None:
    opening = stream.peek(64)[:64].lower()
    if not opening:
        raise ModelError("the file is empty; expected an ONNX model")
    for signature, explanation in _IMPOSTORS.items():
        if opening.lstrip().startswith(signature):
            raise ModelError(explanation)


def _unzip(stream: BinaryIO) -> tuple[ModelProto, list[StoredTensor]]:
    """The model in an archive that `onnxifi.save_model` or `onnxifi.save_dag` wrote."""
    try:
        with zipfile.ZipFile(stream) as archive:
            if dag := read_archive(archive):
                return dag
            if archive.getinfo(_ARCHIVED_MODEL).file_size > checker.MAXIMUM_PROTOBUF:
                raise ModelError(f"its {_ARCHIVED_MODEL} is larger than 2 GiB, which is the limit")
            return _parse_binary(BytesIO(archive.read(_ARCHIVED_MODEL)))
    except KeyError:
        raise ModelError(
            f"it is a zip archive with no {_ARCHIVED_MODEL}, such as a PyTorch checkpoint or an .npz file; "
            "expected an ONNX model"
        ) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ModelError(f"it is a zip archive that is truncated or damaged: {error}") from None


def _parse_binary(stream: BinaryIO) -> tuple[ModelProto, list[StoredTensor]]:
    try:
        return split_model(stream)
    except Truncated:
        raise ModelError(
            "the file ends in the middle of its data: it is truncated, or is not an ONNX model; "
            "download or export it again"
        ) from None
    except DecodeError:
        raise ModelError(
            "the file is damaged, or is not an ONNX model; one in a text syntax must be named .onnxtxt"
        ) from None


def _parse_text(data: bytes) -> ModelProto:
    """Glow writes protobuf's text syntax under the extension that onnx uses for its own."""
    try:
        text = TextIOWrapper(BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise ModelError(
            "it is not UTF-8 text; save it as UTF-8 or, if it is binary, name it .onnx"
        ) from None
    is_protobuf = _OPENS_WITH_FIELD.match(text)
    try:
        return text_format.Parse(text, ModelProto()) if is_protobuf else parser.parse_model(text)
    except (text_format.ParseError, parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        syntax = "protobuf's" if is_protobuf else "ONNX's"
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        raise ModelError(f"it is not a model in {syntax} text syntax: {' '.join(reason.split())}") from None
