"""Places a plan's buffers in one arena. Buffers that are never live together share memory."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence

from glowcfg.engine import symbolic
from glowcfg.engine.backends.cpu.views import Buffer
from glowcfg.engine.memory import ALIGNMENT
from glowcfg.engine.symbolic import round_up


def place(steps: Sequence[Iterable[Buffer]]) -> int:
    """Sets the offsets of the buffers that each step touches, and returns the arena's size."""
    last_use = {buffer: index for index, buffers in enumerate(steps) for buffer in buffers}
    space, shelves = _FreeSpace(), _Shelves()
    live: set[Buffer] = set()
    for index, buffers in enumerate(steps):
        touched = dict.fromkeys(buffers)
        for buffer in [each for each in touched if each not in live]:
            if (old := buffer.may_overwrite) and old in live and last_use[old] == index:
                buffer.offset = old.offset
                shelves.pass_on(old, buffer)
                live.remove(old)
            elif symbolic.varies(buffer.nbytes):
                shelves.take(buffer)
            else:
                buffer.offset = space.take(_padded(int(buffer.nbytes)))
            live.add(buffer)
        for buffer in touched:
            if last_use[buffer] == index and buffer in live:
                live.remove(buffer)
                if not shelves.release(buffer):
                    space.release(buffer.offset, buffer.offset + _padded(int(buffer.nbytes)))
    return shelves.lay_out(space.size)


def _padded(nbytes: int) -> int:
    return round_up(max(nbytes, 1), ALIGNMENT)


@symbolic.per_size
def _end(start: int, *sizes: int) -> int:
    return start + _padded(max(sizes))


class _Shelves:
    """Places for the buffers whose sizes vary. Each holds one at a time, and is as large as its largest.

    Which buffers share one changes no result, so the sizes at hand may decide that without a guard.
    """

    def __init__(self) -> None:
        self._shelves: list[list[Buffer]] = []
        self._present_bytes: list[int] = []
        self._homes: dict[Buffer, int] = {}
        self._free: list[int] = []  # the one that was used last comes first

    def take(self, buffer: Buffer) -> None:
        """Uses the tightest that fits, or else the largest."""
        nbytes, sizes = symbolic.at_present(buffer.nbytes), self._present_bytes
        if not self._free:
            self._free.append(len(self._shelves))
            self._shelves.append([])
            sizes.append(0)
        number = min(self._free, key=lambda each: (sizes[each] < nbytes, abs(sizes[each] - nbytes)))
        self._free.remove(number)
        self._shelves[number].append(buffer)
        self._homes[buffer], sizes[number] = number, max(sizes[number], nbytes)

    def pass_on(self, old: Buffer, new: Buffer) -> None:
        if old in self._homes:
            self._homes[new] = self._homes[old]
            self._shelves[self._homes[new]].append(new)

    def release(self, buffer: Buffer) -> bool:
        if buffer in self._homes:
            self._free.insert(0, self._homes[buffer])
        return buffer in self._homes

    def lay_out(self, start: int) -> int:
        for shelf in self._shelves:
            for buffer in shelf:
                buffer.offset = start
            start = _end(start, *{symbolic.identity(each.nbytes): each.nbytes for each in shelf}.values())
        return start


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
