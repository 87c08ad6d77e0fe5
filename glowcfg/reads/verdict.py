"""Which of the settings that a user gave did nothing, and how that is said."""

import sys
import threading
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from glowcfg.errors import SettingsError
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import warn
from glowcfg.reads.ledger import ReadLedger

#: A report's `inert`: for each key, its `reason` and `fix`.
Reasons = Mapping[str, Mapping[str, str]]

LEAVE_OUT = "Leave it out."


class Verdict(NamedTuple):
    inert: Reasons
    #: The settings that may or may not have been read, since they were copied out with others.
    undecided: list[str]
    #: The keys that the program needs, also to assign to them. Each stands for everything under it.
    read: list[str]
    copied: list[str]

    def to_report(self) -> dict[str, Any]:
        """As a record's `report` holds it."""
        return {
            "inert_flags": list(self.inert),
            "inert": self.inert,
            "undecided": self.undecided,
            "read": self.read,
            "copied": self.copied,
        }


def judge(given: Mapping[str, Origin], ledger: ReadLedger, readings: Mapping[str, Iterable[str]]) -> Verdict:
    """`given` has the key of each leaf that the user set, and `readings` what each interpolation reads."""
    ledger.collect()
    read = _through_interpolations(ledger.read, readings)
    copied = _through_interpolations(ledger.copied, readings)
    holders_of_read = {outer for key in read for outer in lineage(key)}
    holders_of_copied = {outer for key in copied for outer in lineage(key)}
    inert, undecided = {}, []
    for key, origin in given.items():
        if key in holders_of_read or is_under(key, read):
            continue
        if key in holders_of_copied or is_under(key, copied):
            undecided.append(key)
        elif key in ledger.overwritten:
            inert[key] = {
                "reason": f"the program overwrote it before reading it ({origin})",
                "fix": LEAVE_OUT,
            }
        else:
            nearest = _nearest(key, read)
            fix = f"The nearest key that it read is {nearest}." if nearest else LEAVE_OUT
            inert[key] = {"reason": f"the program never read it ({origin})", "fix": fix}
    return Verdict(inert, undecided, sorted(read | ledger.overwritten), sorted(copied))


def work_goes_on() -> bool:
    """Whether a thread or a worker is still running, and so may yet read a setting."""
    if any(
        not it.daemon
        and it is not threading.current_thread()
        and it is not threading.main_thread()
        and not _serves_a_pool(it)
        for it in threading.enumerate()
    ):
        return True
    processes = sys.modules.get("multiprocessing.process")
    return bool(
        processes and any(not it.daemon and not _serves_a_pool(it) for it in processes.active_children())
    )


def _serves_a_pool(worker: object) -> bool:
    """joblib keeps its idle workers, and the thread that manages them, for the next call."""
    return "loky" in type(worker).__module__


def announce(verdict: Verdict, strict: bool) -> None:
    if verdict.undecided:
        keys = abridge(", ".join(verdict.undecided), 300)
        warn(f"cannot tell whether the program read {keys}, since it copied the settings or handed them on.")
    answer_for(verdict.inert, strict)


def sentences(inert: Reasons) -> list[str]:
    return [f"{key} did nothing: {why['reason']}. {why['fix']}" for key, why in inert.items()]


def refuse_inert(inert: Reasons) -> None:
    if inert:
        heading = "in strict mode, every flag that you set must act:"
        raise SettingsError("\n  - ".join([heading, *sentences(inert)]))


def answer_for(inert: Reasons, strict: bool) -> None:
    """Warns of each setting, or else refuses them all."""
    if strict:
        refuse_inert(inert)
    for sentence in sentences(inert):
        warn(sentence)


def lineage(key: str) -> list[str]:
    """A key and each that holds it, from the empty one on."""
    steps = key.split(".") if key else []
    return [".".join(steps[:count]) for count in range(len(steps) + 1)]


def is_under(key: str, keys: Collection[str]) -> bool:
    return any(outer in keys for outer in lineage(key))


def _through_interpolations(keys: set[str], readings: Mapping[str, Iterable[str]]) -> set[str]:
    """The keys, and all that their interpolations read."""
    reached, waiting = set(keys), dict(readings)
    while True:
        holders = {outer for key in reached for outer in lineage(key)}
        followed = [key for key in waiting if key in holders or is_under(key, reached)]
        if not followed:
            return reached
        for key in followed:
            reached.update(waiting.pop(key))


def _nearest(key: str, read: Collection[str]) -> str | None:
    """A key that ends in the same name is the likeliest, as `trainer.max_epochs` is for `max_epochs`."""
    import difflib

    name = key.rpartition(".")[2]
    namesakes = [other for other in read if other.rpartition(".")[2] == name]
    nearest = difflib.get_close_matches(key, namesakes or read, n=1, cutoff=0 if namesakes else 0.6)
    if not nearest:
        by_name = {other.rpartition(".")[2]: other for other in sorted(read)}
        nearest = [by_name[it] for it in difflib.get_close_matches(name, by_name, n=1, cutoff=0.6)]
    return nearest[0] if nearest else None
