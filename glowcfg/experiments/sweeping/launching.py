"""Running some of a folder's points through one of Hydra's launchers, whatever becomes of its jobs."""

import json
import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from glowcfg.errors import Error
from glowcfg.experiments.code import CodeLedger
from glowcfg.experiments.locks import is_locked, locked
from glowcfg.experiments.records.record_file import RunRecord
from glowcfg.experiments.sweeping.launcher import Launcher
from glowcfg.experiments.sweeping.point_task import (
    CHANGED_FILE,
    SECRETS_VARIABLE,
    PointTask,
    finish,
    has_finished,
    result_of_point,
    write_job,
)
from glowcfg.experiments.sweeping.results import PointResult, lost_result
from glowcfg.experiments.trials.logs import STDOUT
from glowcfg.experiments.trials.process import ending_on_signals
from glowcfg.experiments.trials.programs import TrialOrder
from glowcfg.phrases import abridge

_JOBS = ".jobs-"


class Launch(NamedTuple):
    launcher: Launcher
    folder: Path
    #: For a point's number: how to run it, and its record as far as that is known beforehand.
    order: Callable[[int], TrialOrder]
    record: Callable[[int], RunRecord | None] = lambda number: None
    code: CodeLedger | None = None
    seconds: float | None = None
    strict: bool = False

    def run(self, numbers: Sequence[int]) -> dict[int, PointResult]:
        with ending_on_signals():
            lost = self._launch(list(numbers))
        folders = {number: self.folder / str(number) for number in numbers}
        return {
            number: result_of_point(folder) if has_finished(folder) else lost_result(f"did not run: {lost}")
            for number, folder in folders.items()
        }

    def _launch(self, pending: list[int]) -> str:
        """Returns what became of any point that is still without a record."""
        name, count = self.launcher.name, len(pending)
        while pending:
            cause = self._attempt(pending)
            if cause is None:
                break
            # A launcher gives up on all its jobs when one is killed, as by Slurm's limits. The rest go again.
            begun = [number for number in pending if (self.folder / str(number) / STDOUT).exists()]
            if not begun and len(pending) == count:
                raise Error(f"the launcher {name} ran no point: {cause}")
            if not begun:
                return f"the launcher {name} gave up: {cause}"
            pending = [it for it in pending if not has_finished(self.folder / str(it))]
        return f"the launcher {name} left no result. Do its machines share {self.folder}?"

    def _attempt(self, pending: list[int]) -> str | None:
        """Why the launcher gave up, if it did."""
        folder, cause = self.folder.absolute(), None
        with self._jobs(pending) as jobs:
            host = platform.node() if is_locked(jobs) else None
            task = PointTask(Path.cwd(), folder, jobs, host, self.code, self.seconds, self.strict)
            try:
                self.launcher.launch(task, pending, folder)
            except Exception as error:  # each launcher raises its own, and those of the library below it
                if isinstance(error, Error) and not self.launcher.overrides:
                    raise
                cause = abridge(" ".join(str(error).split()), 400) or type(error).__name__
                for number in pending:
                    self._record_if_lost(number, cause)
            if (jobs / CHANGED_FILE).exists():
                changed = (jobs / CHANGED_FILE).read_text()
                raise Error(
                    f"{changed} has changed since the first point started, and one table must not hold two "
                    f"versions of a program. What finished before is in {self.folder}. Start again to run "
                    "every point on the new code."
                )
        return cause

    def _record_if_lost(self, number: int, cause: str) -> None:
        """Waits for a point that may still be running, and records its loss if it leaves no record itself."""
        folder = self.folder / str(number)
        with locked(folder):
            if (folder / STDOUT).exists() and not has_finished(folder):
                record = self.record(number)
                finish(folder, vars(record) if record else None, lost_result(f"its job was lost: {cause}"))

    @contextmanager
    def _jobs(self, pending: list[int]) -> Iterator[Path]:
        """A point runs only while its job's file is there, so removing them stops all, on any machine."""
        for stale in self.folder.glob(f"{_JOBS}*"):
            shutil.rmtree(stale, ignore_errors=True)
        secrets: list[Any] = []
        with ExitStack() as stack:
            stack.callback(self._wait_for, pending)
            try:
                made = tempfile.TemporaryDirectory(prefix=_JOBS, dir=self.folder.absolute())
                jobs = Path(stack.enter_context(made))
                for number in pending:
                    write_job(jobs / str(number), self.order(number), self.record(number), secrets)
                    (self.folder / str(number)).mkdir(exist_ok=True)
                    (self.folder / str(number) / STDOUT).unlink(missing_ok=True)  # it says that it began
            except OSError as error:
                raise Error(f"cannot write in {self.folder}: {error.strerror}") from None
            stack.enter_context(locked(jobs))
            if secrets:
                os.environ[SECRETS_VARIABLE] = json.dumps(secrets)
                stack.callback(os.environ.pop, SECRETS_VARIABLE, None)
            yield jobs

    def _wait_for(self, numbers: list[int]) -> None:
        for folder in (self.folder / str(number) for number in numbers):
            if (folder / STDOUT).exists():
                with locked(folder):
                    pass
