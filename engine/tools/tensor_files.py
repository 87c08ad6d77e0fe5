"""Reading and writing `.npz` files, whose arrays are keyed by tensor name."""

import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from glowcfg.engine.ir import Array, Dims, TensorSpec
from glowcfg.engine.runtime.requests.inputs import check_dtype, check_names, check_shapes
from glowcfg.errors import InputError, did_you_mean
from glowcfg.files import note_read, replacing

_ADVICE = "Save the tensors by name with numpy.savez(FILE, name=array)."
_NOT_ARCHIVES = {
    b"": f"this is an empty file. {_ADVICE}",
    npy.MAGIC_PREFIX: f"this is a .npy file, which names no tensor. {_ADVICE}",
    b"versio": "this is a git-LFS pointer, not the tensors. Fetch them with `git lfs pull`.",
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, SyntaxError, TokenError, RuntimeError)


def read_tensors(path: Path, specs: Mapping[str, TensorSpec]) -> dict[str, Array]:
    """A model's inputs. Each header is checked against the file and the model before its array is read."""
    with _opened(path) as members:
        check_names(specs, members)
        for name, member in members.items():
            if not _is_raw(member.dtype, specs[name].dtype):
                check_dtype(specs[name], member.dtype)
        check_shapes(specs, {name: member.shape for name, member in members.items()})
        return {name: member.read(specs[name].dtype) for name, member in members.items()}


def read_like(path: Path, outputs: Mapping[str, Array]) -> dict[str, Array]:
    """What some or all of these outputs should be."""
    note_read(path, "the expected outputs")
    with _opened(path) as members:
        check_expected(outputs, {name: (member.shape, member.dtype) for name, member in members.items()})
        return {name: member.read(outputs[name].dtype) for name, member in members.items()}


def check_expected(outputs: Mapping[str, Array], stored: Mapping[str, tuple[Dims, np.dtype[Any]]]) -> None:
    listed = f" Its outputs are: {', '.join(outputs)}."
    if not stored:
        raise InputError(f"there is no tensor to compare the model with.{listed}")
    for name, (shape, dtype) in stored.items():
        if name not in outputs:
            raise InputError(f"the model has no output '{name}'.{did_you_mean(name, outputs) or listed}")
        if dtype.kind not in "biuf" and not _is_raw(dtype, outputs[name].dtype):
            raise InputError(f"'{name}' is {dtype.name}; expected real numbers.")
        if shape != outputs[name].shape:
            raise InputError(
                f"'{name}' has shape {list(shape)}, but the model gives {list(outputs[name].shape)}. "
                "Were these outputs made from the same inputs?"
            )


def _is_raw(stored: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """The format cannot name the types that ml_dtypes adds, and stores them as raw bytes."""
    return stored.kind == wanted.kind == "V" and stored.itemsize == wanted.itemsize


class _Member:
    """An array in an archive, of which only the header has been read."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
        self._archive, self._entry = archive, entry
        with archive.open(entry) as stream:
            self.shape, self.dtype = _header(stream)
            self._nbytes = entry.file_size - stream.tell()

    def read(self, wanted: np.dtype[Any]) -> Array:
        if prod(self.shape) * self.dtype.itemsize != self._nbytes:
            raise ValueError(f"{self._entry.filename} lacks the {list(self.shape)} elements of its header")
        with self._archive.open(self._entry) as stream:
            array: Array = npy.read_array(stream, allow_pickle=False)
        return array.view(wanted) if _is_raw(self.dtype, wanted) else array


@contextmanager
def _opened(path: Path) -> Iterator[dict[str, _Member]]:
    """The arrays by name. An error from within the block gets the file's name too. Nothing is unpickled."""
    try:
        with path.open("rb") as stream:
            magic = stream.read(len(npy.MAGIC_PREFIX))
            if not magic.startswith(b"PK"):
                raise InputError(_NOT_ARCHIVES.get(magic, f"this is not a .npz file. {_ADVICE}"))
            with zipfile.ZipFile(stream) as archive:
                entries = archive.infolist()
                if stray := next((each for each in entries if not each.filename.endswith(".npy")), None):
                    raise InputError(f"this archive holds {stray.filename}, which is no array. {_ADVICE}")
                yield {each.filename.removesuffix(".npy"): _Member(archive, each) for each in entries}
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError:
        raise InputError(f"{path}: its arrays do not fit in this machine's memory.") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is truncated or damaged ({error}). {_ADVICE}") from None


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[np.generic]]:
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    try:
        shape, _, dtype = read(stream)
    except (ArithmeticError, LookupError, TypeError) as error:  # NumPy evaluates it as a Python literal
        raise ValueError(f"a header is malformed: {error}") from None
    return shape, dtype


def write_tensors(path: Path, tensors: Mapping[str, Array], *, as_batch: bool = False) -> None:
    # Not numpy.savez, which would take a tensor named `file` or `allow_pickle` for its own argument.
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.comment = _batch_mark(path) if as_batch else b""
        for name, array in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)


def _batch_mark(path: Path) -> bytes:
    """It has the name, since a file that the user has renamed is theirs."""
    return b"glowcfg outputs of the batch " + os.fsencode(path.name)


def holds_batch_outputs(path: Path) -> bool:
    """Whether a run over a folder of batches wrote the file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _batch_mark(path)
    except (OSError, *_DAMAGE):
        return False
