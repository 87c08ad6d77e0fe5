"""The settings that leave a run unseen: for a separate program, or through a file that is read again."""

import functools
import os
import re
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from glowcfg.import_hooks import when_imported
from glowcfg.reads.ledger import ReadLedger

#: The functions of `os` that start a program, each with the place of the command among its arguments.
_STARTS = {"system": 0, "execv": 1, "execve": 1, "posix_spawn": 1, "posix_spawnp": 1}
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
#: For each file that holds settings: its time of access, and what to call if that has moved.
_SAVED: dict[str, tuple[int, Callable[[], None]]] = {}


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
        _WATCHES.remove(self)
        while _SAVED:
            path, (accessed, on_reading) = _SAVED.popitem()
            if not os.path.exists(path) or Path(path).stat().st_atime_ns != accessed:  # noqa: PTH110 (Path may raise)
                on_reading()
        if self._lifeline:  # a fork that is still alive, as a daemon is, may yet read anything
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
    """Linux notes a read only if the last one came before the last write, so that is set back."""
    file = Path(path).absolute()
    with suppress(OSError):
        written = file.stat().st_mtime_ns
        os.utime(file, ns=(written - 2 * 10**9, written))
        _SAVED[str(file)] = file.stat().st_atime_ns, on_reading


def _runs_only_tools(words: Sequence[str]) -> bool:
    commands = [" ".join(words)]
    if re.match(r"(?:\S*/)?(?:ba)?sh -c ", commands[0]):
        commands = re.split(r"[;|\n(`]|(?<!>)&", " ".join(words[2:]))
    return all(re.match(rf"\s*(?:\S*/)?{_TOOL}", command) for command in commands if command.strip())


@functools.cache
def _listen() -> None:
    """An audit hook would be simpler, but each call of `id` runs it, which halves the speed of `deepcopy`."""
    os.register_at_fork(before=_on_fork)
    when_imported("subprocess", _wrap_popen)
    system = os.system
    for name, place in _STARTS.items():
        setattr(os, name, _noting(getattr(os, name), place, by_shell=name == "system"))
    for module in list(sys.modules.values()):  # as after `from os import system`
        if type(module) is ModuleType and module.__name__ != "posix" and vars(module).get("system") is system:
            vars(module)["system"] = os.system


def _wrap_popen(subprocess: Any) -> None:
    subprocess.Popen.__init__ = _noting(subprocess.Popen.__init__, 1, by_shell=False)


def _noting(usual: Callable[..., Any], place: int, *, by_shell: bool) -> Callable[..., Any]:
    @functools.wraps(usual)
    def start(*arguments: Any, **named: Any) -> Any:
        command = arguments[place] if len(arguments) > place else named.get("args")
        words = ["sh", "-c"] if by_shell or named.get("shell") else []
        for word in command if isinstance(command, list | tuple) else [command]:
            words.append(os.fsdecode(word) if isinstance(word, bytes) else str(word))
        for watch in _WATCHES:
            watch.note_start(words, _starting_package())
        return usual(*arguments, **named)

    return start


def _on_fork() -> None:
    if _starting_package() not in _POOLS:
        for watch in _WATCHES:
            watch.note_fork()


def _starting_package() -> str:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in _PASSING_ON:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0]
