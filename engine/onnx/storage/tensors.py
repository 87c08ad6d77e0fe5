"""From ONNX's element types and stored tensors to ours, with every size checked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from threading import Thread
from typing import BinaryIO, NamedTuple

import numpy as np
from onnx import SparseTensorProto, TensorProto, external_data_helper, helper, numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.memory import aligned_bytes
from glowcfg.engine.onnx.known_values import require_affordable
from glowcfg.engine.onnx.storage import nibbles
from glowcfg.engine.onnx.storage.external_data import DataFiles
from glowcfg.errors import ModelError

_SHARED_BYTES = 2**21  # fewer are read in about the time that it takes to start a thread
_PLAIN_KINDS = (kind for kind in ir.ElemKind if ir.ElemKind.of(kind.dtype) is kind)
_KINDS: dict[int, ir.ElemKind] = {helper.np_dtype_to_tensor_dtype(kind.dtype): kind for kind in _PLAIN_KINDS}


class Span(NamedTuple):
    """Bytes of an open file, which go straight into an array."""

    stream: BinaryIO
    offset: int
    size: int

    def read(self) -> Array:
        array = aligned_bytes(self.size)
        if self.size >= _SHARED_BYTES and self._read_in_halves(array):
            return array
        self.stream.seek(self.offset)
        if self.stream.readinto(array.data) != self.size:  # type: ignore[attr-defined]
            raise ModelError("its file was cut short while it was being read")
        return array

    def _read_in_halves(self, array: Array) -> bool:
        """Most of the time goes on the array's fresh pages, which two threads get twice as fast.

        After any failure it gives False, and a plain read then finds out what is wrong.
        """
        half, counts = self.size // 2, []

        def read(start: int, end: int) -> None:
            with suppress(OSError):  # such as that the stream is no file
                counts.append(os.preadv(self.stream.fileno(), [array[start:end].data], self.offset + start))

        helper = Thread(target=read, args=(half, self.size), name="glowcfg-reader")
        try:
            helper.start()
        except RuntimeError:
            return False
        read(0, half)
        helper.join()
        return sum(counts) == self.size


class StoredTensor(NamedTuple):
    proto: TensorProto
    raw: Span | None = None  # the bytes of `raw_data`, if they were kept out of the message


def element_kind(code: int) -> ir.ElemKind:
    if code not in _KINDS:
        name = TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else code
        raise ModelError(
            f"the element type {name} is not supported; "
            "expected bool, an integer of 8 to 64 bits, or a float of 16 to 64 bits"
        )
    return _KINDS[code]


def element_code(kind: ir.ElemKind) -> int:
    return helper.np_dtype_to_tensor_dtype(kind.dtype)


@contextmanager
def _naming(tensor: StoredTensor) -> Iterator[None]:
    try:
        yield
    except (ModelError, OSError, TypeError, ValueError) as error:
        raise ModelError(f"tensor '{tensor.proto.name}': {error}") from None


def read_tensor(tensor: StoredTensor, files: DataFiles) -> Array:
    with _naming(tensor):
        return _read(tensor, files)


def read_nibbles(tensor: StoredTensor, files: DataFiles) -> tuple[ir.Type, Array]:
    """The type that holds a 4-bit tensor's values, and its bytes, still packed."""
    with _naming(tensor):
        return _type_of(tensor.proto), _packed_nibbles(tensor, files)


def bytes_in_files(tensor: StoredTensor, files: DataFiles) -> int:
    """What reading the tensor would add to memory."""
    if not external_data_helper.uses_external_data(tensor.proto):
        return tensor.raw.size if tensor.raw else 0
    with _naming(tensor):
        return files.place_of(tensor.proto, _stored_bytes(tensor.proto)).size


def read_sparse_tensor(sparse: SparseTensorProto, files: DataFiles) -> Array:
    values, indices = (read_tensor(StoredTensor(each), files) for each in (sparse.values, sparse.indices))
    require_affordable(ir.Type.of(values).with_dims(*sparse.dims))
    try:
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        dense[np.unravel_index(indices, dense.shape) if indices.ndim == 1 else tuple(indices.T)] = values
    except (IndexError, TypeError, ValueError) as error:
        raise ModelError(f"sparse tensor '{sparse.values.name}': {error}") from None
    return dense


def _type_of(proto: TensorProto) -> ir.Type:
    kind = nibbles.WIDER_KINDS.get(proto.data_type) or element_kind(proto.data_type)
    type = ir.Type(kind, tuple(proto.dims))
    if any(size < 0 for size in type.dims):
        raise ModelError(f"its shape {list(type.dims)} has a negative dimension")
    return type


def _stored_bytes(proto: TensorProto) -> int:
    nbytes = _type_of(proto).nbytes
    return (nbytes + 1) // 2 if proto.data_type in nibbles.WIDER_KINDS else nbytes


def _packed_nibbles(tensor: StoredTensor, files: DataFiles) -> Array:
    proto, raw = tensor.proto, _raw_bytes(tensor, files)
    packed = np.array(proto.int32_data, np.int32).astype(np.uint8) if raw is None else raw
    if packed.size != (needed := _stored_bytes(proto)):
        raise ModelError(
            f"{list(proto.dims)} in 4 bits needs {needed:,} bytes, but the model holds {packed.size:,}"
        )
    return packed


def _read(tensor: StoredTensor, files: DataFiles) -> Array:
    proto, type = tensor.proto, _type_of(tensor.proto)
    if proto.data_type in nibbles.WIDER_KINDS:
        values = nibbles.widened(type.dims, type.kind, _packed_nibbles(tensor, files))
        return values.astype(helper.tensor_dtype_to_np_dtype(proto.data_type))
    raw = _raw_bytes(tensor, files)
    if raw is None:
        count = len(getattr(proto, helper.tensor_dtype_to_field(proto.data_type)))
        if count != prod(type.dims):
            raise ModelError(f"{type} needs {type.size:,} values, but the model holds {count:,}")
        return numpy_helper.to_array(proto)
    if raw.size != type.nbytes:
        raise ModelError(f"{type} needs {type.nbytes:,} bytes, but the model holds {raw.size:,}")
    if type.kind is ir.ElemKind.BOOL:  # kernels rely on a boolean being 0 or 1
        return raw.astype(np.bool_).reshape(type.dims)
    return raw.view(type.dtype).reshape(type.dims)


def _raw_bytes(tensor: StoredTensor, files: DataFiles) -> Array | None:
    if external_data_helper.uses_external_data(tensor.proto):
        path, offset, size = files.place_of(tensor.proto, _stored_bytes(tensor.proto))
        with path.open("rb") as stream:
            return Span(stream, offset, size).read()
    if tensor.raw:
        return tensor.raw.read()
    if not tensor.proto.HasField("raw_data"):
        return None
    data = tensor.proto.raw_data
    array = aligned_bytes(len(data))
    array.data[:] = data
    return array
