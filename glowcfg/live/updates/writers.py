"""Which files some process has written to and not closed yet. Only Linux says, through inotify."""

import ctypes
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

_MODIFY, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x8, 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _EXCLUDE_UNLINKED = 0x4000, 0x4000000
_WANTED = _MODIFY | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _EXCLUDE_UNLINKED
_EVENT = struct.Struct("iIII")


class Writers:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        start = getattr(self._libc, "inotify_init1", None)
        self._descriptor: int = start(os.O_NONBLOCK | os.O_CLOEXEC) if start else -1
        self._watched: dict[int, Path] = {}
        self._unclosed: set[Path] = set()
        self._created: set[Path] = set()

    def follow(self, paths: Iterable[Path]) -> None:
        """A folder tells of new files. A file that is mounted by itself tells only of itself."""
        real = {Path(os.path.realpath(path)) for path in paths} if self._descriptor >= 0 else set()
        for path in real | {path.parent for path in real}:
            number = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), _WANTED)
            if number >= 0:
                self._watched[number] = path

    def are_writing(self, paths: Iterable[Path]) -> bool:
        for path, kind in self._events():
            self._unclosed.discard(path)
            self._created.discard(path)
            if kind & _MODIFY:
                self._unclosed.add(path)
            elif kind & _CREATE:
                self._created.add(path)
        real = {Path(os.path.realpath(path)) for path in paths}
        # A new link is never closed, but nor is it an empty file that waits for its first write.
        return bool(real & self._unclosed) or any(map(_is_empty, real & self._created))

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)

    def _events(self) -> Iterator[tuple[Path, int]]:
        while self._descriptor >= 0:
            try:
                events, at = os.read(self._descriptor, 2**16), 0
            except BlockingIOError:
                return
            while at < len(events):
                number, kind, _, length = _EVENT.unpack_from(events, at)
                at += _EVENT.size + length
                if kind & _OVERFLOW:  # the closing may be among what was lost
                    self._unclosed.clear()
                elif number in self._watched and kind & _WANTED:
                    yield self._watched[number] / os.fsdecode(events[at - length : at].rstrip(b"\0")), kind


def _is_empty(path: Path) -> bool:
    try:
        return path.stat().st_size == 0
    except OSError:
        return False
