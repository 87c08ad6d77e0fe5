"""Reading the files that hold settings."""

import json
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from glowcfg.errors import SettingsError
from glowcfg.files import note_read
from glowcfg.limits import MAX_BYTES

Stamp = tuple[int, ...] | None


class Uses:
    """The files that a composition read or looked for, so that it can be made again when they change."""

    def __init__(self, piped: dict[Path, bytes] | None = None) -> None:
        #: Each file's stamp from just before it was read.
        self.stamps: dict[Path, Stamp] = {}
        #: What came from pipes, which cannot be read twice.
        self.piped = dict(piped or {})

    def emptied(self) -> list[Path]:
        """The files that had content when they were read, and now have none."""
        return [
            path
            for path, stamp in self.stamps.items()
            if _size_in(stamp) and _size_in(stamp_of(path)) == 0 and path.is_file()
        ]


_uses: ContextVar[Uses | None] = ContextVar("glowcfg files in use", default=None)


@contextmanager
def recording(uses: Uses) -> Iterator[Uses]:
    token = _uses.set(uses)
    try:
        yield uses
    finally:
        _uses.reset(token)


def stamp_of(path: Path) -> Stamp:
    """What changes when a file is written or replaced, also behind a link. None for a missing file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _size_in(stamp: Stamp) -> int | None:
    return stamp[2] if stamp else None


def note_use(path: Path) -> None:
    if (uses := _uses.get()) and path.absolute() not in uses.stamps:
        uses.stamps[path.absolute()] = stamp_of(path)


def read_bytes(path: Path, limit: int = MAX_BYTES, what: str = "file of settings") -> bytes:
    uses = _uses.get()
    if uses and path.absolute() in uses.piped:
        return uses.piped[path.absolute()]
    note_read(path, f"the {what}")
    note_use(path)
    content = bytearray()
    try:
        with path.open("rb") as file:
            while len(content) <= limit and (piece := file.read(2**16)):
                content += piece
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(content) > limit:
        raise SettingsError(f"{path} is over the limit of {limit >> 20} MiB for a {what}.")
    if uses and uses.stamps[path.absolute()] == ():
        uses.piped[path.absolute()] = bytes(content)
    return bytes(content)


def read_text(path: Path, limit: int = MAX_BYTES, what: str = "file of settings") -> str:
    """The text, with its byte-order mark if it has one."""
    content = read_bytes(path, limit, what)
    try:
        return content.decode(json.detect_encoding(content).removesuffix("-sig"))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise SettingsError(f"{path}:{line}: not UTF-8 text. Save it as UTF-8.") from None
