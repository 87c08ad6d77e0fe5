"""Reading and writing `.npz` files, whose arrays are keyed by tensor name."""

import zipfile
import zlib
from collections.abc import Mapping
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from glowcfg.engine.ir import Array, TensorSpec
from glowcfg.engine.runtime.inputs import check_dtype, check_names, check_shapes
from glowcfg.errors import InputError
from glowcfg.files import replacing

_ADVICE = "Save the tensors by name with numpy.savez(FILE, name=array)."
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, SyntaxError, TokenError, RuntimeError)


def read_tensors(path: Path, specs: Mapping[str, TensorSpec]) -> dict[str, Array]:
    """Checks each header against the file and the model before reading its array. Never unpickles."""
    try:
        with path.open("rb") as stream:
            magic = stream.read(len(npy.MAGIC_PREFIX))
            if not magic.startswith(b"PK"):
                found = (
                    "a .npy file, which names no tensor" if magic == npy.MAGIC_PREFIX else "not a .npz file"
                )
                raise InputError(f"this is {found if magic else 'an empty file'}. {_ADVICE}")
            with zipfile.ZipFile(stream) as archive:
                members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
                check_names(specs, members)
                return {name: _read(archive, member, specs[name]) for name, member in members.items()}
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{path}: its arrays do not fit in this machine's memory.") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is truncated or damaged ({error}). {_ADVICE}") from None


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo, spec: TensorSpec) -> Array:
    with archive.open(member) as stream:
        shape, dtype = _header(stream)
        # The format cannot name the types that ml_dtypes adds, and stores them as raw bytes.
        is_raw = dtype.kind == spec.dtype.kind == "V" and dtype.itemsize == spec.dtype.itemsize
        if not is_raw:
            check_dtype(spec, dtype)
        check_shapes({spec.name: spec}, {spec.name: shape})
        if prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(
                f"'{spec.name}' does not hold the {list(shape)} elements that its header promises"
            )
        stream.seek(0)
        array: Array = npy.read_array(stream, allow_pickle=False)
        return array.view(spec.dtype) if is_raw else array


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def write_tensors(path: Path, tensors: Mapping[str, Array]) -> None:
    # Not numpy.savez, which would take a tensor named `file` or `allow_pickle` for its own argument.
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
