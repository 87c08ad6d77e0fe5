"""From ONNX's element types and stored tensors to ours, with every size checked."""

from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import SparseTensorProto, TensorProto, checker, external_data_helper, helper, numpy_helper

from glowcfg.engine import ir
from glowcfg.engine.ir import Array
from glowcfg.engine.memory import aligned_bytes
from glowcfg.engine.onnx.known import require_affordable
from glowcfg.engine.onnx.rereading import KeptFile
from glowcfg.errors import ModelError

_PLAIN_KINDS = (kind for kind in ir.ElemKind if ir.ElemKind.of(kind.dtype) is kind)
_KINDS: dict[int, ir.ElemKind] = {helper.np_dtype_to_tensor_dtype(kind.dtype): kind for kind in _PLAIN_KINDS}


class StoredTensor(NamedTuple):
    proto: TensorProto
    raw: Array | None = None  # the bytes of `raw_data`, if they were kept out of the message
    file: KeptFile | None = None  # where they can be read again
    offset: int = 0


class DataFiles(NamedTuple):
    """Where a model's external data is."""

    folder: Path | None = None  # holds the model's file, if it came from one
    locate: Callable[[str], Path] | None = None  # fetches a file instead, and vouches for any link to it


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


def read_tensor(tensor: StoredTensor, files: DataFiles) -> Array:
    try:
        return _read(tensor.proto, tensor.raw, files)
    except (ModelError, TypeError, ValueError) as error:
        raise ModelError(f"tensor '{tensor.proto.name}': {error}") from None


def read_sparse_tensor(sparse: SparseTensorProto, files: DataFiles) -> Array:
    values, indices = (read_tensor(StoredTensor(each), files) for each in (sparse.values, sparse.indices))
    require_affordable(ir.Type.of(values).with_dims(*sparse.dims))
    try:
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        dense[np.unravel_index(indices, dense.shape) if indices.ndim == 1 else tuple(indices.T)] = values
    except (IndexError, TypeError, ValueError) as error:
        raise ModelError(f"sparse tensor '{sparse.values.name}': {error}") from None
    return dense


def _read(proto: TensorProto, raw: Array | None, files: DataFiles) -> Array:
    type = ir.Type(element_kind(proto.data_type), tuple(proto.dims))
    if any(size < 0 for size in type.dims):
        raise ModelError(f"its shape {list(type.dims)} has a negative dimension")
    if external_data_helper.uses_external_data(proto):
        raw = _read_external(proto, files)
    elif raw is None and proto.HasField("raw_data"):
        raw = _aligned(proto.raw_data)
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


def _aligned(data: bytes) -> Array:
    array = aligned_bytes(len(data))
    array.data[:] = data
    return array


def external_path(proto: TensorProto, files: DataFiles) -> Path:
    folder, location = _external_place(proto, files)
    return folder / location


def _external_place(proto: TensorProto, files: DataFiles) -> tuple[Path, str]:
    """A folder, and the place in it of the tensor's file."""
    location = {entry.key: entry.value for entry in proto.external_data}.get("location", "")
    if Path(location).is_absolute() or ".." in Path(location).parts:
        raise ModelError(
            f"its data is in '{location}', outside the model's folder; expected a path inside it"
        )
    if files.locate:
        found = files.locate(location).resolve()
        return found.parent, found.name
    if files.folder is None:
        raise ModelError(f"its data is in '{location}'; pass the model's path, so that this can be found")
    return files.folder, location


def _read_external(proto: TensorProto, files: DataFiles) -> Array:
    folder, location = _external_place(proto, files)
    # Asked for as plain bytes, so that the caller can compare the count with the shape.
    request = TensorProto(name=proto.name, data_location=TensorProto.EXTERNAL)
    for entry in proto.external_data:
        request.external_data.add(key=entry.key, value=location if entry.key == "location" else entry.value)
    try:
        external_data_helper.load_external_data_for_tensor(request, str(folder))
    except (checker.ValidationError, OSError, ValueError) as error:
        raise ModelError(
            f"its data in '{location}' cannot be read: {str(error).rstrip('.')}. External data "
            "must be whole, and not a symbolic or hard link, which could expose "
            "another file; copy the real file there"
        ) from None
    return _aligned(request.raw_data)
