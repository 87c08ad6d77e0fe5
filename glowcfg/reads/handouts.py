"""The settings that leave a run unseen: for a separate program, or through a file that is read again."""

import functools
import os
import re
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any

from glowcfg.reads.ledger import ReadLedger

#: Python's audit events for starting a program, each with the place of the command among its arguments.
_STARTS = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1}
#: The commands with which a script describes its machine or its code. None of them looks for settings.
_TOOL = (
    r"(?:git|hg|nvidia-smi|rocm-smi|nvcc|uname|hostname|whoami|date|nproc|lscpu|free|df|du|ls|pwd|which|mkdir"
    r"|echo|true|sleep|clear|grep|head|tail|wc|cut|tr|sort|cd|ulimit"
    r"|(?:python[\d.]* -m |uv )?pip3? (?:freeze|list|show)|conda (?:list|env export))(?: |$)"
)
#: The packages that start compilers and helpers of their own.
_LIBRARIES = (
    *("platform", "ctypes", "uuid", "glowcfg", "joblib", "numpy", "matplotlib", "cpuinfo", "git", "psutil"),
    *("torch", "triton", "jax", "tensorflow", "numba", "wandb", "mlflow"),
)
#: Their forks are waited for, or else sit idle.
_POOLS = ("multiprocessing", "multiprocess", "joblib", "loky")
_PASSING_ON = (__name__, "subprocess", "os")

_WATCHES: list["Handouts"] = []
#: For each file that holds settings, what to call if it is opened for reading.
_SAVED: dict[str, Callable[[], None]] = {}


class Handouts:
    """Until it is stopped, it notes as copied what each program that this one starts may read."""

    def __init__(self, ledger: ReadLedger, stored: Collection[str]) -> None:
        """`stored` has the keys that any program could find, in a file or a variable."""
        self._ledger, self._stored = ledger, stored
        self._typed = [word for word in sys.argv[1:] if "=" in word or word.startswith("--")]
        #: A pipe that each of the program's own forks holds open for as long as it lives.
        self._lifeline: tuple[int, int] | None = None
        _listen()
        _WATCHES.append(self)

    def stop(self) -> None:
        """A fork that is still alive, as a daemon is, may yet read anything."""
        _WATCHES.remove(self)
        if self._lifeline:
            reading, writing = self._lifeline
            os.close(writing)
            os.set_blocking(reading, False)
            with os.fdopen(reading, "rb", buffering=0) as stream:
                if stream.read(1) is None:
                    self._ledger.note_whole("")

    def note_fork(self) -> None:
        self._lifeline = self._lifeline or os.pipe()

    def note_start(self, words: Sequence[str], package: str) -> None:
        """`package` is that of the code that starts the command."""
        line = " ".join(words)
        if any(word in line for word in self._typed):
            self._ledger.note_whole("")
        elif re.search(r"\.ya?ml\b|\.hydra\b", line) or not (
            package in _LIBRARIES or _runs_only_tools(words)
        ):
            for key in self._stored:
                self._ledger.note_whole(key)


def note_saved(path: str | os.PathLike[str], on_reading: Callable[[], None]) -> None:
    _listen()
    _SAVED[os.path.realpath(path)] = on_reading


def _runs_only_tools(words: Sequence[str]) -> bool:
    commands = [" ".join(words)]
    if re.match(r"(?:\S*/)?(?:ba)?sh -c ", commands[0]):
        commands = re.split(r"[;|\n(`]|(?<!>)&", " ".join(words[2:]))
    return all(re.match(rf"\s*(?:\S*/)?{_TOOL}", command) for command in commands if command.strip())


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _STARTS and _WATCHES:
        command = arguments[_STARTS[event]]
        words = ["sh", "-c", command] if event == "os.system" else command
        texts = [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in words]
        for watch in _WATCHES:
            watch.note_start(texts, _starting_package())
    elif event == "os.fork" and _starting_package() not in _POOLS:
        for watch in _WATCHES:
            watch.note_fork()
    elif event == "open" and _SAVED:
        path, _, flags = arguments
        if isinstance(path, int) or flags & os.O_WRONLY:
            return
        name = os.path.basename(os.fsdecode(path))  # noqa: PTH119 (a program may open a great many files)
        is_candidate = any(saved.endswith(name) for saved in _SAVED)
        if is_candidate and (on_reading := _SAVED.get(os.path.realpath(os.fsdecode(path)))):
            on_reading()


def _starting_package() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in _PASSING_ON:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0]
