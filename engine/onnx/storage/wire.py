"""Reading a binary model so that its weights go straight from the file into arrays.

Protobuf's own parser would hold three copies of them: the file's bytes, the message and the arrays.
"""

from collections.abc import Iterator
from io import SEEK_END
from typing import BinaryIO

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

from glowcfg.engine.onnx.storage.tensors import Span, StoredTensor

_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}
_ENCODINGS = {_VARINT, _DELIMITED, *_FIXED_WIDTHS}
_SHIFTS = tuple(range(0, 70, 7))


class Truncated(DecodeError):
    """A field runs past the end of the file."""


def split_model(stream: BinaryIO) -> tuple[ModelProto, list[StoredTensor]]:
    """The model without its main graph's initializers, and those. Their bytes stay in the stream."""
    size = stream.seek(0, SEEK_END)
    stream.seek(0)
    model, tensors = ModelProto(), []
    for graph_end in _merge_except(model, ModelProto.GRAPH_FIELD_NUMBER, stream, size):
        for tensor_end in _merge_except(model.graph, GraphProto.INITIALIZER_FIELD_NUMBER, stream, graph_end):
            header, raw = TensorProto(), None
            for raw_end in _merge_except(header, TensorProto.RAW_DATA_FIELD_NUMBER, stream, tensor_end):
                offset = stream.tell()
                raw = Span(stream, offset, raw_end - offset)
                stream.seek(raw_end)
            tensors.append(StoredTensor(header, raw))
    return model, tensors


def _merge_except(
    message: ModelProto | GraphProto | TensorProto, wanted: int, stream: BinaryIO, end: int
) -> Iterator[int]:
    """Parse up to `end` into `message`, but leave each `wanted` field to the caller, yielding its end."""
    others, position = bytearray(), stream.tell()  # counted here, since asking a file is a system call
    while position < end:
        head = bytearray()
        number, encoding = divmod(_read_varint(stream, head), 8)
        if number == 0 or encoding not in _ENCODINGS:
            raise DecodeError
        value = _FIXED_WIDTHS.get(encoding) or _read_varint(stream, head)
        length = 0 if encoding == _VARINT else value
        position += len(head) + length
        if position > end:
            raise Truncated if stream.seek(0, SEEK_END) == end else DecodeError
        if number == wanted and encoding == _DELIMITED:
            yield position
        else:
            others += head + stream.read(length)
    message.MergeFromString(bytes(others))


def _read_varint(stream: BinaryIO, copy: bytearray) -> int:
    value = 0
    for shift in _SHIFTS:
        if not (byte := stream.read(1)):
            raise Truncated
        copy += byte
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError
