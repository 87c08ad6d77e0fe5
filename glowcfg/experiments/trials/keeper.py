"""Starts a trial, and ends every process that the trial leaves, even if the command itself was killed.

It is a script that imports nothing of ours, so that it starts at once. Its first argument is the descriptor
of a socket, on which it reports, and whose closing tells it to stop the trial. The rest is the command.
"""

import ctypes
import os
import select
import signal
import sys
import time

_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 2
_STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def main(line: int, command: list[str]) -> None:
    os.set_inheritable(line, False)
    if sys.platform == "linux":  # a process whose parent ends then becomes our child, even a daemon
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, bell = os.pipe()
    os.set_blocking(bell, False)
    signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *_STOPS):
        signal.signal(number, lambda *_: None)
    try:
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        trial = os.posix_spawnp(command[0], command, os.environ, setpgroup=0, setsigdef=ignored_by_python)
    except OSError as error:
        _report(line, "errno", error.errno or 0)
        return
    _report(line, "pid", trial)
    try:
        _report(line, "status", _status_of(trial, line, signals))
    finally:
        _end_all(trial)


def _report(line: int, name: str, number: int) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.write(line, f"{name} {number}\n".encode())
    except OSError:
        pass


def _status_of(trial: int, line: int, signals: int) -> int:
    while True:
        ready = select.select([line, signals], [], [])[0]
        received = os.read(signals, 4096) if signals in ready else b""
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == trial:
                return os.waitstatus_to_exitcode(ended[1])
        if line in ready or any(number in received for number in _STOPS):
            return -signal.SIGTERM


def _end_all(trial: int) -> None:
    deadline, warned = time.monotonic() + _GRACE_SECONDS, set()
    _signal(-trial, signal.SIGTERM)
    while _has_children():
        for child, group in _children():
            if time.monotonic() > deadline:
                _signal(child, signal.SIGKILL)
            elif group != trial and child not in warned:
                warned.add(child)
                _signal(child, signal.SIGTERM)
        if time.monotonic() > deadline:
            _signal(-trial, signal.SIGKILL)
        if time.monotonic() > deadline + 5 * _GRACE_SECONDS:
            break  # it is another user's, or stuck in a driver
        time.sleep(0.01)
    _signal(-trial, signal.SIGKILL)


def _signal(process: int, number: int) -> None:
    try:  # noqa: SIM105
        os.kill(process, number)
    except OSError:
        pass


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _children() -> list[tuple[int, int]]:
    """Each with its process group."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as stream:  # noqa: PTH123
                _, parent, group, *_ = stream.read().rpartition(b")")[2].split()
        except (OSError, ValueError):
            continue
        if int(parent) == os.getpid():
            found.append((int(name), int(group)))
    return found


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
