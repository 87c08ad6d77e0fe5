"""Finding a tensor's bytes in a file beside the model, and in no other file."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from onnx import TensorProto

from glowcfg.errors import ModelError
from glowcfg.files import note_read


class DataLocation(NamedTuple):
    path: Path
    offset: int
    size: int


class DataFiles(NamedTuple):
    """Where a model's external data is."""

    folder: Path | None = None  # holds the model's file, if it came from one
    locate: Callable[[str], Path] | None = None  # fetches a file instead, and vouches for any link to it

    def place_of(self, proto: TensorProto, nbytes: int) -> DataLocation:
        """Without a `length`, a tensor takes the `nbytes` of its type, since others may follow it."""
        entries = {entry.key: entry.value for entry in proto.external_data}
        location = entries.get("location", "")
        if not is_inside(location):
            raise ModelError(
                f"its data is in '{location}', outside the model's folder; expected a path inside it"
            )
        try:
            path = self._find(location)
            status = path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise ValueError("it is not a regular file")
            offset = _count(entries, "offset", 0)
            size = _count(entries, "length", min(nbytes, max(status.st_size - offset, 0)))
            if offset + size > status.st_size:
                raise ValueError(
                    f"the file ends at byte {status.st_size:,}, before {offset + size:,}; "
                    "download or export it again"
                )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise ModelError(f"its data in '{location}' cannot be read: {reason}") from None
        note_read(path, "the model's weights")
        return DataLocation(path, offset, size)

    def _find(self, location: str) -> Path:
        if self.locate:
            return self.locate(location)
        if self.folder is None:
            raise ModelError(f"its data is in '{location}'; pass the model's path, so that this can be found")
        path, folder = self.folder / location, Path(os.path.realpath(self.folder))
        real = Path(os.path.realpath(path))
        is_own = real.is_relative_to(folder) and not path.is_symlink() and _has_one_name(path)
        if not (is_own or any(real.is_relative_to(blobs) for blobs in _hub_stores(folder))):
            raise ValueError(
                "it is behind a symbolic or hard link, which could expose another file; "
                "copy the real file there"
            )
        return path


def is_inside(location: str) -> bool:
    return not (Path(location).is_absolute() or ".." in Path(location).parts)


def _has_one_name(path: Path) -> bool:
    return path.is_dir() or path.stat().st_nlink == 1


def _hub_stores(folder: Path) -> list[Path]:
    """In the Hugging Face cache, a snapshot's files are links to its repository's blobs, or the cache's."""
    repositories = [each.parent for each in folder.parents if each.name == "snapshots"]
    caches = [each.parent for each in repositories if each.name.startswith("models--")]
    return [each / "blobs" for each in repositories + caches]


def _count(entries: dict[str, str], key: str, default: int) -> int:
    text = entries.get(key, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"its {key} is '{text}'; expected a number of bytes")
    return int(text) if text else default
