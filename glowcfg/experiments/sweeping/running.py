"""Runs a sweep in its folder, starting from whatever an earlier attempt finished there."""

import hashlib
import json
import re
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, cast

from glowcfg.errors import Error
from glowcfg.experiments.folders import default_folder
from glowcfg.experiments.formats import Format, misfit, write_json
from glowcfg.experiments.record_file import RECORD, RECORD_FILE, Record
from glowcfg.experiments.sweeping.jobs import STDOUT, Result, Supervisor, finish, job_for, locked, new_result
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.experiments.sweeping.page import write_sweep_page
from glowcfg.experiments.sweeping.points import Point
from glowcfg.experiments.sweeping.results import Sweep, sweep_of
from glowcfg.files import replacing, user_path
from glowcfg.phrases import abridge

MANIFEST_FILE, RESULTS_FILE = "sweep.json", "results.json"
_JOBS = ".jobs-"
_OWN_NAMES = r"[0-9]+|float32|results\.(json|csv|html)|multirun\.yaml"
_POLL_SECONDS = 0.25

#: Is told the sweep's folder, how many points have finished, and how many there are.
Progress = Callable[[Path, int, int], None]


class Manifest(TypedDict):
    title: str
    fingerprint: str
    points: list[dict[str, Any]]


MANIFEST = Format("glowcfg sweep", 1, Manifest)


class Plan(NamedTuple):
    title: str
    points: Sequence[Point[Any]]
    #: Gives a point's record as far as it is known beforehand.
    record: Callable[[Any], Record]
    #: Starts the process of a point, which reads `work` from its job.
    command: Sequence[str]
    work: dict[str, Any]
    #: Anything else that the results depend on.
    identity: object = None


def run_sweep(plan: Plan, launcher: Launcher, out: Path | None, progress: Progress) -> Sweep:
    fingerprint = _fingerprint(plan)
    folder = user_path(out or launcher.folder or default_folder(plan.title, fingerprint[:8]))
    settings = [point.settings for point in plan.points]
    with _claimed(folder, Manifest(title=plan.title, fingerprint=fingerprint, points=settings)):
        results = _kept_results(folder, len(settings))
        pending = [number for number in range(len(settings)) if number not in results]
        progress(folder, len(results), len(settings))
        with _watching(folder, pending, len(settings), progress):
            lost = _launch(plan, launcher, folder.absolute(), pending)
        for number in pending:
            path = folder / str(number) / RECORD_FILE
            results[number] = _result_in(path) if path.exists() else new_result(0, f"did not run: {lost}")
        sweep = sweep_of(plan.title, folder, settings, [results[number] for number in sorted(results)])
        _write_results(sweep)
    return sweep


def _write_results(sweep: Sweep) -> None:
    with replacing(sweep.folder / "results.csv") as stream:
        stream.write(sweep.to_csv().encode())
    write_sweep_page(sweep, sweep.folder / "results.html")
    write_json(sweep.folder / RESULTS_FILE, sweep.to_json())  # last, since it says that the sweep is complete


def _fingerprint(plan: Plan) -> str:
    """Covers all that decides the results, but not where or how the points are launched, and no secret."""
    digest = hashlib.sha256(json.dumps([plan.work, plan.identity]).encode())
    for point in plan.points:
        record = plan.record(point.config)
        parts = [record.get(key) for key in ("config", "model", "inputs", "seed", "files", "environment")]
        digest.update(json.dumps([point.settings, parts, record["versions"].get("glowcfg")]).encode())
    return digest.hexdigest()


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
        path = folder / MANIFEST_FILE
        if path.exists():
            if MANIFEST.read(path)["fingerprint"] != manifest["fingerprint"]:
                raise Error(
                    f"{folder} holds another sweep: its points, model, inputs, options or version of glowcfg "
                    "differ. Choose another folder, or delete that one."
                )
        elif taken := next((it.name for it in folder.iterdir() if re.fullmatch(_OWN_NAMES, it.name)), None):
            raise Error(f"{folder} holds {taken}, which a sweep would overwrite. Choose another folder.")
        else:
            MANIFEST.write(path, manifest)
        yield


def _kept_results(folder: Path, count: int) -> dict[int, Result]:
    """Resuming keeps a failure. Repeating a sweep that ran to its end tries the failures again."""
    was_complete, results = (folder / RESULTS_FILE).exists(), {}
    for number in range(count):
        path = folder / str(number) / RECORD_FILE
        if path.exists():
            result = _result_in(path)
            if result["ok"] or not (was_complete or result["was_stopped"]):
                results[number] = result
            else:
                path.unlink()
    if len(results) < count:
        (folder / RESULTS_FILE).unlink(missing_ok=True)
    return results


def _result_in(path: Path) -> Result:
    try:
        result = RECORD.read(path)["result"]
        if fault := misfit(result, Result, "result"):
            raise Error(f"{path}: {fault}")
    except Error as error:
        raise Error(f"{error} Delete the file to run that point again.") from None
    return cast(Result, result)


def _launch(plan: Plan, launcher: Launcher, folder: Path, pending: list[int]) -> str:
    """Returns what became of any point that is still without a record."""
    while pending:
        with _jobs(plan, folder, pending) as jobs:
            try:
                launcher.launch(Supervisor(Path.cwd(), folder, jobs), pending, folder)
                break
            except Exception as error:  # each launcher raises its own, and those of the library below it
                cause = abridge(" ".join(str(error).split()), 400) or type(error).__name__
        # A launcher gives up on all its jobs when one is killed, as by Slurm's limits. The rest go again.
        begun = [number for number in pending if (folder / str(number) / STDOUT).exists()]
        for number in begun:
            _record_if_lost(folder / str(number), plan.record(plan.points[number].config), cause)
        if not begun and len(pending) == len(plan.points):
            raise Error(f"the launcher {launcher.name} ran no point: {cause}")
        if not begun:
            return f"the launcher {launcher.name} gave up: {cause}"
        pending = [number for number in pending if not (folder / str(number) / RECORD_FILE).exists()]
    return f"the launcher {launcher.name} left no result. Do its machines share {folder}?"


def _record_if_lost(folder: Path, record: Record, cause: str) -> None:
    """Waits for a point that may still be running, and records its loss if it leaves no record itself."""
    with locked(folder):
        if not (folder / RECORD_FILE).exists():
            result = new_result(0, f"its job was lost: {cause}")
            result["was_stopped"] = True
            finish(folder, record, result)


@contextmanager
def _jobs(plan: Plan, folder: Path, pending: list[int]) -> Iterator[Path]:
    """Jobs hold the values of secrets, so their folder is private, and lasts only as long as the sweep."""
    for stale in folder.glob(f"{_JOBS}*"):
        shutil.rmtree(stale, ignore_errors=True)
    with ExitStack() as stack:
        try:
            jobs = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=_JOBS, dir=folder)))
            for number in pending:
                config = plan.points[number].config
                job = job_for(config, plan.record(config), plan.command, plan.work)
                (jobs / str(number)).write_text(json.dumps(job))
                (folder / str(number)).mkdir(exist_ok=True)
                (folder / str(number) / STDOUT).unlink(missing_ok=True)  # its presence says that it began
        except OSError as error:
            raise Error(f"cannot write in {folder}: {error.strerror}") from None
        yield jobs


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
