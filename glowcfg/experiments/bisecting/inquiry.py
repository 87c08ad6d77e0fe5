"""The trials of one bisection, and what may be concluded from them."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from glowcfg.errors import Error
from glowcfg.experiments.bisecting.search import smallest
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.experiments.sweeping.launching import Launch
from glowcfg.experiments.sweeping.results import PointResult
from glowcfg.experiments.trials.logs import EXCEPTION, STDOUT
from glowcfg.experiments.trials.programs import TrialOrder

T = TypeVar("T", bound=Hashable)
Finding = Literal["found", "passes", "always_fails", "does_not_repeat"]

#: How often the culprits must fail again, at the end, before they are believed.
_REPEATS = 2
_KIND_OF_FAULT = re.compile(rf"^[^:]*(?:: {EXCEPTION.pattern})?")


@dataclass(frozen=True)
class Culprit:
    #: Its key, or the words of a command line.
    names: Sequence[str]
    #: As a user would type it.
    setting: str
    origin: str


@dataclass(frozen=True)
class Sample:
    #: The suspects that it was given.
    settings: Sequence[str]
    ok: bool
    reason: str | None
    seconds: float
    #: The folder with its logs.
    folder: str


@dataclass(frozen=True)
class Findings:
    finding: Finding
    #: How the program fails with the culprits, or else how it first failed.
    fault: str | None
    culprits: Sequence[Culprit]
    trials: Sequence[Sample]
    folder: Path
    remarks: Sequence[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "culprits": [name for culprit in self.culprits for name in culprit.names],
            "finding": self.finding,
            "fault": self.fault,
            "settings": [{"setting": it.setting, "origin": it.origin} for it in self.culprits],
            "remarks": self.remarks,
            "runs": len(self.trials),
            "trials": [asdict(trial) for trial in self.trials],
            "folder": str(self.folder),
        }


class Attempt(NamedTuple):
    """One way to run the program."""

    settings: Sequence[str]
    #: Is given the trial's new folder.
    order: Callable[[Path], TrialOrder]


class _Concluded(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class Inquiry:
    def __init__(
        self,
        launcher: Launcher,
        new_folder: Callable[[], Path],
        seconds: float | None,
        on_trial: Callable[[int, Sample], None],
    ) -> None:
        self._new_folder, self._seconds, self._on_trial = new_folder, seconds, on_trial
        self._launcher = launcher
        self.remarks: list[str] = []
        self._trials: list[Sample] = []
        self._fault: PointResult | None = None
        #: Whether only a failure like the first one counts.
        self._is_particular = False
        #: The last attempts that showed the fault, and that did not.
        self._failing: tuple[Attempt, PointResult] | None = None
        self._passing: Attempt | None = None

    @cached_property
    def folder(self) -> Path:
        """It is made for the first trial, so that a mistake in the settings leaves nothing behind."""
        return self._new_folder()

    def conduct(self, search: Callable[[], Sequence[Culprit]]) -> Findings:
        """`search` calls `begin`, and then `narrow` any number of times."""
        try:
            culprits = search()
            self._confirm()
        except _Concluded as conclusion:
            fault = self._fault.reason if self._fault else None
            return Findings(conclusion.finding, fault, [], self._trials, self.folder, self.remarks)
        assert self._failing and self._fault
        ending = self._failing[1]
        if not _are_alike(ending, self._fault):
            self.remarks.append(f"With all the settings it fails in another way: {self._fault.reason}")
        return Findings("found", ending.reason, culprits, self._trials, self.folder, self.remarks)

    def begin(self, whole: Attempt, bare: Attempt | None) -> None:
        """Makes sure that there is a fault, that it repeats, and that it takes some of the suspects."""
        endings = [self._run(whole), self._run(whole)]
        failures = [ending for ending in endings if ending.reason]
        if not failures:
            raise _Concluded("passes")
        self._fault, self._failing = failures[0], (whole, failures[0])
        if len(failures) < len(endings):
            raise _Concluded("does_not_repeat")
        ending = self._run(bare) if bare else None
        if bare and ending and ending.reason:
            if _are_alike(ending, self._fault):
                raise _Concluded("always_fails" if self._run(bare).reason else "does_not_repeat")
            self._is_particular = True
            self.remarks.append(
                f"With fewer settings it has another fault, not counted here: {ending.reason}"
            )
        self._passing = bare

    def narrow(
        self,
        suspects: Sequence[T],
        attempt: Callable[[Sequence[T]], Attempt | None],
        *,
        likeliest: Sequence[T] = (),
        is_particular: bool = False,
    ) -> list[T]:
        """The suspects fail together, and none of them is taken to pass.

        `attempt` gives None for suspects that make no sense without another. The `likeliest` are tried first.
        `is_particular` is for mixtures that nobody could have typed, which may well break in other ways.
        """
        assert self._failing
        if is_particular:
            self._is_particular, self._fault = True, self._failing[1]
        failures = {frozenset(suspects): self._failing}
        tried = {frozenset(suspects): True, frozenset[T](): False}
        other_faults: dict[frozenset[T], Sample] = {}

        def fails(chosen: Sequence[T]) -> bool:
            if (key := frozenset(chosen)) not in tried:
                made = attempt(chosen)
                tried[key] = made is not None and self.shows_fault(made)
                if tried[key] and self._failing:
                    failures[key] = self._failing
                elif made and not self._trials[-1].ok:
                    other_faults[key] = self._trials[-1]
            return tried[key]

        found = smallest(likeliest if fails(likeliest) else suspects, fails)
        self._failing = failures[frozenset(found)]
        for other in filter(None, (other_faults.get(frozenset(found) - {it}) for it in found)):
            lacking = " ".join(it for it in self._failing[0].settings if it not in other.settings)
            self.remarks.append(
                f"{lacking} may only let it get that far. Without it, the fault is: {other.reason}"
            )
        return found

    def passes(self, attempt: Attempt) -> bool:
        return not self._run(attempt).reason

    def shows_fault(self, attempt: Attempt, *, exactly: bool = False) -> bool:
        """With `exactly`, it must also complain in the same words as the last failure."""
        assert self._fault and self._failing
        ending, last = self._run(attempt), self._failing[1]
        if exactly and ending.reason != last.reason:
            return False
        if ending.reason and (not self._is_particular or _are_alike(ending, self._fault)):
            self._failing = attempt, ending
            return True
        self._passing = attempt
        return False

    def _confirm(self) -> None:
        """A program that fails by chance has led the search anywhere."""
        assert self._failing
        failing, passing = self._failing[0], self._passing
        if passing and self.shows_fault(passing):
            raise _Concluded("does_not_repeat")
        if not all(self.shows_fault(failing) for _ in range(_REPEATS)):
            raise _Concluded("does_not_repeat")

    def _run(self, attempt: Attempt) -> PointResult:
        number = len(self._trials)
        folder = self.folder / str(number)
        folder.mkdir(parents=True)
        launch = Launch(self._launcher, self.folder, lambda _: attempt.order(folder), seconds=self._seconds)
        ending = launch.run([number])[number]
        if ending.reason and not (folder / STDOUT).exists():  # which says nothing about the settings
            raise Error(f"run {number} {ending.reason}")
        seconds = round(ending.ended - ending.started, 3)
        self._trials.append(Sample(attempt.settings, not ending.reason, ending.reason, seconds, str(folder)))
        self._on_trial(number, self._trials[-1])
        return ending


def _are_alike(first: PointResult, second: PointResult) -> bool:
    """Whether both have the same status and kind of exception. The words may quote a setting."""
    kinds = [_KIND_OF_FAULT.findall(it.reason or "") for it in (first, second)]
    return kinds[0] == kinds[1]
