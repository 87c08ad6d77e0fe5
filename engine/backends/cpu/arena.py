"""Places a plan's buffers in one arena. Buffers that are never live together share memory."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence

from glowcfg.engine.backends.cpu.views import Buffer
from glowcfg.engine.memory import ALIGNMENT


def place(steps: Sequence[Iterable[Buffer]]) -> int:
    """Sets the offsets of the buffers that each step touches, and returns the arena's size."""
    last_use = {buffer: index for index, buffers in enumerate(steps) for buffer in buffers}
    space = _FreeSpace()
    live: set[Buffer] = set()
    for index, buffers in enumerate(steps):
        touched = dict.fromkeys(buffers)
        for buffer in [each for each in touched if each not in live]:
            if (old := buffer.may_overwrite) and old in live and last_use[old] == index:
                buffer.offset = old.offset
                live.remove(old)
            else:
                buffer.offset = space.take(_padded(buffer))
            live.add(buffer)
        for buffer in touched:
            if last_use[buffer] == index and buffer in live:
                live.remove(buffer)
                space.release(buffer.offset, buffer.offset + _padded(buffer))
    return space.size


def _padded(buffer: Buffer) -> int:
    return -(-max(buffer.nbytes, 1) // ALIGNMENT) * ALIGNMENT


class _FreeSpace:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # in order, and never adjacent

    def take(self, nbytes: int) -> int:
        """Uses the tightest gap that fits, or else grows the arena."""
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= nbytes]
        if fitting:
            start, end = min(fitting, key=lambda gap: gap[1] - gap[0])
            self._gaps.remove((start, end))
            if start + nbytes < end:
                insort(self._gaps, (start + nbytes, end))
            return start
        ends_in_gap = self._gaps and self._gaps[-1][1] == self.size
        start = self._gaps.pop()[0] if ends_in_gap else self.size
        self.size = start + nbytes
        return start

    def release(self, start: int, end: int) -> None:
        at = bisect_left(self._gaps, (start, end))
        if at < len(self._gaps) and self._gaps[at][0] == end:
            end = self._gaps.pop(at)[1]
        if at > 0 and self._gaps[at - 1][1] == start:
            at -= 1
            start = self._gaps.pop(at)[0]
        self._gaps.insert(at, (start, end))
