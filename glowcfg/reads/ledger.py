"""The keys that a run has read, in its own process and in its workers."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet


class ReadLedger:
    """A key stands for everything under it, and the empty key for the whole configuration.

    A copy in another process, forked or unpickled, writes each new key to a file that `collect` reads.
    """

    def __init__(self) -> None:
        self.read: set[str] = set()
        #: What was copied out whole, after which its reads cannot be seen.
        self.copied: set[str] = set()
        #: What the program has assigned to. A value that it had not read by then is lost.
        self.overwritten: set[str] = set()
        self.has_travelled = False
        self._owner = os.getpid()
        # Only a worker makes the file, and importing tempfile would slow every program's start.
        self._file = Path(
            os.environ.get("TMPDIR") or "/tmp", f"glowcfg-reads-{os.urandom(12).hex()}"
        ).absolute()
        _LEDGERS.add(self)

    def __getstate__(self) -> dict[str, Any]:
        self.has_travelled = True
        return vars(self)

    def note(self, key: str) -> None:
        if key not in self.read:
            self.read.add(key)
            self._pass_on("read", key)

    def note_whole(self, key: str) -> None:
        if key not in self.copied:
            self.copied.add(key)
            self._pass_on("copied", key)

    def collect(self) -> None:
        """Takes in what the workers noted. If they had nowhere to note it, they may have read anything."""
        if self.has_travelled and not os.access(self._file.parent, os.W_OK):
            self.copied.add("")
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            lines = self._file.read_text("ascii").splitlines()
            self._file.unlink()
            for kind, key in map(json.loads, lines):
                (self.read if kind == "read" else self.copied).add(key)

    def _pass_on(self, kind: str, key: str) -> None:
        if os.getpid() == self._owner:
            return
        with suppress(OSError):  # a worker that outlives the run has nobody to tell
            os.kill(self._owner, 0)
            descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o600)
            with os.fdopen(descriptor, "w", encoding="ascii") as stream:
                stream.write(json.dumps([kind, key]) + "\n")


_LEDGERS: WeakSet[ReadLedger] = WeakSet()


def _before_fork() -> None:
    for ledger in _LEDGERS:
        ledger.has_travelled = True


os.register_at_fork(before=_before_fork)
