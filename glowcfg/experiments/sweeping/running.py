"""Runs a sweep in its folder, starting from whatever an interrupted attempt finished there."""

import hashlib
import itertools
import json
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple

from glowcfg.errors import Error
from glowcfg.experiments.code import CODE_FILE, CodeLedger
from glowcfg.experiments.folders import default_folder, unused_folder
from glowcfg.experiments.formats import Format, write_json
from glowcfg.experiments.locks import locked
from glowcfg.experiments.records.record_file import RECORD_FILE, RunRecord
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.experiments.sweeping.launching import Launch
from glowcfg.experiments.sweeping.page import write_sweep_page
from glowcfg.experiments.sweeping.results import PointResult, S, Sweep, lost_result, result_in
from glowcfg.experiments.trials.programs import TrialOrder
from glowcfg.files import replacing, user_path
from glowcfg.problems import warn

MANIFEST_FILE, RESULTS_FILE = "sweep.json", "results.json"
_OWN_NAMES = r"[0-9]+|float32|results\.(json|csv|html)|multirun\.yaml|code\.json"
#: The fields of a record that say nothing about what its point will give.
_INCIDENTAL = ("program", "command", "created", "origins", "versions", "processor", "git")
_POLL_SECONDS = 0.25

#: Is told the sweep's folder, how many points have finished, and how many there are.
Progress = Callable[[Path, int, int], None]


@dataclass(frozen=True)
class Manifest:
    title: str
    fingerprint: str
    points: list[dict[str, Any]]


MANIFEST = Format("glowcfg sweep", 1, Manifest)


@dataclass(frozen=True)
class SweepPlan(Generic[S]):
    title: str
    #: What the sweep varies, for each point.
    settings: Sequence[dict[str, Any]]
    #: For a point's number: how to run it, and its record as far as that is known beforehand.
    order: Callable[[int], TrialOrder]
    record: Callable[[int], RunRecord]
    #: Makes the table, from the sweep's folder and each point's result.
    tabulate: Callable[[Path, Sequence[PointResult]], S]
    #: Anything else that the results depend on.
    identity: object = None
    #: The files of a program. It may read anything, so a finished sweep of it is never used again.
    code: Sequence[str] | None = None
    seconds: float | None = None
    strict: bool = False


class _SweepFolder(NamedTuple):
    """A sweep's folder."""

    folder: Path

    @property
    def is_used(self) -> bool:
        return (self.folder / MANIFEST_FILE).exists()

    @property
    def is_complete(self) -> bool:
        return (self.folder / RESULTS_FILE).exists()

    def resumes(self) -> bool:
        """Whether it holds a program's sweep that was interrupted, and whose code is still the same."""
        if self.is_complete or not (self.folder / CODE_FILE).exists():
            return False
        if changed := CodeLedger(self.folder).first_change({}):
            warn(f"the sweep in {self.folder} is not resumed, since {changed} has changed.")
        return not changed


def run_sweep(plan: SweepPlan[S], launcher: Launcher, out: Path | None, progress: Progress) -> S:
    manifest, count = Manifest(plan.title, _fingerprint(plan), list(plan.settings)), len(plan.settings)
    named = out or launcher.folder
    folder = user_path(named or default_folder(plan.title, manifest.fingerprint[:8]))
    launcher.check_folder(folder)
    if plan.code is not None and not named:
        folder = _latest_if_unfinished(folder)
    with _claimed(folder, manifest):
        code = None if plan.code is None else _ledger_for(plan, _SweepFolder(folder))
        if not _SweepFolder(folder).is_used:
            MANIFEST.write(folder / MANIFEST_FILE, manifest)
        results = _kept_results(_SweepFolder(folder), count)
        pending = [number for number in range(count) if number not in results]
        progress(folder, len(results), count)
        with _watching(folder, pending, count, progress):
            launch = Launch(launcher, folder, plan.order, plan.record, code, plan.seconds, plan.strict)
            results |= launch.run(pending)
        sweep = plan.tabulate(folder, [results[number] for number in range(count)])
        write_results(sweep)
    return sweep


def write_results(sweep: Sweep[Any]) -> None:
    with replacing(sweep.folder / "results.csv") as stream:
        stream.write(sweep.to_csv().encode())
    write_sweep_page(sweep, sweep.folder / "results.html")
    write_json(sweep.folder / RESULTS_FILE, sweep.to_json())  # last, since it says that the sweep is complete


def _fingerprint(plan: SweepPlan[Any]) -> str:
    """Covers all that decides the results, but not where or how the points are launched, and no secret."""
    digest = hashlib.sha256(json.dumps([plan.identity, plan.strict]).encode())
    for number, settings in enumerate(plan.settings):
        record = plan.record(number)
        parts = [value for name, value in vars(record).items() if name not in _INCIDENTAL]
        digest.update(json.dumps([settings, parts, record.versions.get("glowcfg")], default=vars).encode())
    return digest.hexdigest()


def _latest_if_unfinished(first: Path) -> Path:
    """Each repeat of a program's sweep has a folder of its own, with a number after the first one's name."""
    later = (first.with_name(f"{first.name}-{number}") for number in itertools.count(2))
    used = list(itertools.takewhile(Path.exists, itertools.chain([first], later)))
    return used[-1] if used and _SweepFolder(used[-1]).resumes() else unused_folder(first)


@contextmanager
def _claimed(folder: Path, manifest: Manifest) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder {folder}: {error.strerror}") from None
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder, wait=False))
        except BlockingIOError:
            raise Error(f"another process is running a sweep in {folder}. Wait for it, or stop it.") from None
        if _SweepFolder(folder).is_used:
            if MANIFEST.read(folder / MANIFEST_FILE).fingerprint != manifest.fingerprint:
                raise Error(
                    f"{folder} holds another sweep: its points, inputs, options or version of glowcfg "
                    "differ. Choose another folder, or delete that one."
                )
        elif taken := next((it.name for it in folder.iterdir() if re.fullmatch(_OWN_NAMES, it.name)), None):
            raise Error(f"{folder} holds {taken}, which a sweep would overwrite. Choose another folder.")
        yield


def _ledger_for(plan: SweepPlan[Any], place: _SweepFolder) -> CodeLedger:
    if place.is_used and not place.resumes():
        _set_aside(plan, place)
    return CodeLedger.begun(place.folder, plan.code or ())


def _set_aside(plan: SweepPlan[Any], place: _SweepFolder) -> None:
    """Moves an earlier attempt out of the way, with all that its points wrote."""
    was_complete, earlier = place.is_complete, unused_folder(place.folder / "earlier")
    names = [it.name for it in place.folder.iterdir() if re.fullmatch(_OWN_NAMES, it.name)]
    # While the results are there, nothing is taken for a sweep to resume.
    for name in [*sorted(names, key=lambda name: name == RESULTS_FILE), MANIFEST_FILE]:
        (place.folder / name).rename(earlier / name)
    if was_complete:  # its rows name their records
        paths = [earlier / str(number) / RECORD_FILE for number in range(len(plan.settings))]
        results = [result_in(path) if path.exists() else lost_result("did not run") for path in paths]
        write_results(plan.tabulate(earlier, results))
    warn(f"every point runs again. What {place.folder} held is now in {earlier}.")


def _kept_results(place: _SweepFolder, count: int) -> dict[int, PointResult]:
    """Resuming keeps a failure. Repeating a sweep that ran to its end tries the failures again."""
    was_complete, results = place.is_complete, {}
    for number in range(count):
        path = place.folder / str(number) / RECORD_FILE
        if path.exists():
            result = result_in(path)
            if result.ok or not (was_complete or result.was_stopped):
                results[number] = result
            else:
                path.unlink()
    if len(results) < count:
        (place.folder / RESULTS_FILE).unlink(missing_ok=True)
    return results


@contextmanager
def _watching(folder: Path, pending: list[int], total: int, progress: Progress) -> Iterator[None]:
    """Records are the one sign of progress that every launcher gives."""
    over = threading.Event()

    def watch() -> None:
        waiting = [folder / str(number) / RECORD_FILE for number in pending]
        while waiting:
            is_over, before = over.wait(_POLL_SECONDS + len(waiting) / 2000), len(waiting)
            waiting = [path for path in waiting if not path.exists()]
            if len(waiting) < before:
                progress(folder, total - len(waiting), total)
            if is_over:
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
