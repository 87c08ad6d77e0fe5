"""What a trial printed: keeping it within bounds, and finding the line that matters."""

import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from glowcfg.phrases import abridge, size
from glowcfg.schema.secrecy import masked

STDOUT, STDERR = "stdout.log", "stderr.log"
#: How much of its start and of its end a log keeps.
HEAD_BYTES, TAIL_BYTES = 16 * 2**20, 4 * 2**20
#: How Python names an exception, and how Hydra quotes one.
EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception)\b(?=[:(]|$)")
_SEARCHED_BYTES = 2**16


class BoundedLog:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._total, self._tail_bytes = 0, 0
        self._tail: deque[bytes] = deque()

    def write(self, piece: bytes) -> None:
        room = max(0, HEAD_BYTES - self._total)
        self._total += len(piece)
        self._file.write(piece[:room])
        self._file.flush()
        if rest := piece[room:]:
            self._tail.append(rest)
            self._tail_bytes += len(rest)
            while self._tail_bytes - len(self._tail[0]) >= TAIL_BYTES:
                self._tail_bytes -= len(self._tail.popleft())

    def close(self) -> None:
        with self._file:
            if (lost := self._total - HEAD_BYTES - self._tail_bytes) > 0:
                self._file.write(f"\n[glowcfg left out {size(lost)} of output here]\n".encode())
            self._file.writelines(self._tail)


def last_line(log: Path, secrets: Sequence[str]) -> str | None:
    lines = _last_lines(log, secrets)
    return abridge(lines[-1], 300) if lines else None


def complaint_in(log: Path, secrets: Sequence[str]) -> str | None:
    """The last exception, since advice or a library's farewell may follow it, or else the last line."""
    lines = _last_lines(log, secrets)[-30:]
    found = [line for line in lines if EXCEPTION.match(line)] or lines
    return abridge(found[-1], 300) if found else None


def _last_lines(log: Path, secrets: Sequence[str]) -> list[str]:
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - _SEARCHED_BYTES))
        text = masked(stream.read().decode(errors="replace"), secrets)
    return [line.strip() for line in text.splitlines() if line.strip()]
