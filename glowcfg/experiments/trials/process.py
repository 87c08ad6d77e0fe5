"""Running one trial as a process, whatever it does, and saying how it ended."""

import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from math import inf
from pathlib import Path
from typing import NamedTuple

from glowcfg.errors import Error
from glowcfg.experiments.trials.hosting import JOB_VARIABLE
from glowcfg.experiments.trials.jobs import FOLDER_VARIABLE, pipe_name
from glowcfg.experiments.trials.logs import STDERR, STDOUT, BoundedLog, complaint_in, last_line

_KEEPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")))
#: Signals that come from outside, and say nothing about the trial.
_STOPS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_PIECE_BYTES = 2**16
_POLL_SECONDS = 0.5


class Ending(NamedTuple):
    #: Minus the signal's number, if one ended it.
    status: int
    started: float
    ended: float
    #: The time limit, if it ran into it.
    overran: float | None = None
    #: What it said on standard error, and its last line on standard output.
    complaint: str | None = None
    output: str | None = None

    @property
    def reason(self) -> str | None:
        """Why it failed. None if it did not."""
        if self.overran is not None:
            return f"ran past the time limit of {self.overran:g} s"
        if self.status < 0:
            number = -self.status
            name = signal.Signals(number).name if number in list(signal.Signals) else f"signal {number}"
            hint = ", perhaps for lack of memory" if number == signal.SIGKILL else ""
            return f"crashed with {name}{hint}"
        said = f": {self.complaint}" if self.complaint else ""
        return f"exit status {self.status}{said}" if self.status else None

    @property
    def was_stopped(self) -> bool:
        return self.overran is None and (-self.status in _STOPS or self.status - 128 in _STOPS)


class Process(NamedTuple):
    command: Sequence[str]
    #: Where its logs go, and where it may write.
    folder: Path
    #: The text of a `TrialJob`, which it gets through a pipe.
    job: bytes | None = None
    seconds: float | None = None
    #: What to mask in the lines that are quoted from its logs.
    secrets: Sequence[str] = ()
    directory: Path | None = None
    environ: Mapping[str, str] = os.environ
    #: Descriptors that stay open until the last of its processes has gone.
    held: Sequence[int] = ()
    #: Without logs, it shares our standard streams.
    has_logs: bool = True
    #: Without logs, a descriptor for its standard output in place of ours.
    output: int | None = None
    #: Is asked now and then. The trial is ended once it says no.
    is_wanted: Callable[[], bool] = lambda: True

    def run(self) -> Ending:
        with ExitStack() as stack:
            line, theirs = socket.socketpair()
            stack.enter_context(line)
            names = (STDOUT, STDERR) if self.has_logs else ()
            logs = [stack.enter_context(closing(BoundedLog(self.folder / name))) for name in names]
            started = time.time()
            with theirs:
                keeper = stack.enter_context(self._start(theirs.fileno()))
            watch = _Relay(keeper, line, logs)
            try:
                has_ended = self._follow(watch)
                ended = time.time()
            finally:
                watch.finish()
        if "errno" in watch.reports:
            raise Error(f"cannot start {self.command[0]}: {os.strerror(watch.reports['errno'])}.")
        status = watch.reports.get("status", keeper.returncode)
        ending = Ending(status, started, ended, None if has_ended else self.seconds)
        if not self.has_logs:
            return ending
        complaint = complaint_in(self.folder / STDERR, self.secrets)
        return ending._replace(complaint=complaint, output=last_line(self.folder / STDOUT, self.secrets))

    def _follow(self, watch: "_Relay") -> bool:
        """False if the time ran out."""
        deadline = time.monotonic() + (self.seconds or inf)
        while (left := deadline - time.monotonic()) > 0:
            if watch.follow(min(left, _POLL_SECONDS), until="status") or not self.is_wanted():
                return True
        return False

    def _start(self, line: int) -> "subprocess.Popen[bytes]":
        environ, passed = {**self.environ, FOLDER_VARIABLE: str(self.folder.absolute())}, [line, *self.held]
        with ExitStack() as stack:
            if self.job is not None:
                reading, writing = os.pipe()
                stack.callback(os.close, reading)
                threading.Thread(target=_send, args=(writing, self.job), daemon=True).start()
                environ[JOB_VARIABLE] = pipe_name(reading)
                passed.append(reading)
            output = subprocess.PIPE if self.has_logs else None
            # In a session of its own, the keeper survives whatever is sent to our process group.
            return subprocess.Popen(
                [*_KEEPER, str(line), *self.command],
                cwd=self.directory,
                env=environ,
                stdin=subprocess.DEVNULL if self.has_logs else None,
                stdout=output or self.output,
                stderr=output,
                pass_fds=passed,
                start_new_session=True,
            )


@contextmanager
def ending_on_signals() -> Iterator[None]:
    """Has SIGTERM and SIGHUP unwind the block, as Ctrl-C does, so that it can stop its trials first."""

    def unwind(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if is_main and signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
                stack.callback(signal.signal, number, signal.signal(number, unwind))
        yield


def _send(descriptor: int, job: bytes) -> None:
    with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as stream:
        stream.write(job)


class _Relay:
    """Copies a trial's output to its logs, and takes its keeper's reports."""

    def __init__(
        self, keeper: "subprocess.Popen[bytes]", line: socket.socket, logs: Sequence[BoundedLog]
    ) -> None:
        self.reports: dict[str, int] = {}
        self._keeper, self._line, self._is_over = keeper, line, False
        self._selector = selectors.PollSelector()
        self._selector.register(line, selectors.EVENT_READ)
        for pipe, log in zip(filter(None, (keeper.stdout, keeper.stderr)), logs, strict=True):
            self._selector.register(pipe, selectors.EVENT_READ, log)

    def follow(self, seconds: float, until: str | None = None) -> bool:
        """Goes on until that report or the keeper's end. False if the time ran out first."""
        deadline = time.monotonic() + seconds
        while not self._is_over and until not in self.reports:
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._read(min(left, _POLL_SECONDS))
        return True

    def finish(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        self.follow(inf)
        if self._keeper.wait() and "pid" in self.reports:  # the keeper itself was killed
            with suppress(OSError):
                os.killpg(self.reports["pid"], signal.SIGKILL)
        for _ in range(64):  # more than a pipe holds, in case something that got away still writes
            self._read(0)

    def _read(self, seconds: float) -> None:
        for key, _ in self._selector.select(seconds):
            piece = os.read(key.fd, _PIECE_BYTES)
            if not piece:
                self._selector.unregister(key.fd)
                self._is_over |= key.data is None
            elif key.data:
                key.data.write(piece)
            else:
                self.reports |= {name: int(it) for name, it in map(str.split, piece.decode().splitlines())}
