"""The signs that a run did not see its work through, though its status is 0."""

import os
import signal
import threading
import warnings


class FailureSigns:
    """Notices a SIGINT or SIGTERM that the program caught, and a thread that crashed.

    The program's signal handlers stay its own. Python also writes each signal's number to a pipe of ours.
    """

    def __init__(self) -> None:
        self._has_crashed = self._has_signals = False
        self._usual_hook, threading.excepthook = threading.excepthook, self._on_crash
        self._signals, self._bell = os.pipe()
        os.set_blocking(self._signals, False)
        os.set_blocking(self._bell, False)
        if threading.current_thread() is threading.main_thread():
            # Trio takes the place of our pipe while it runs, which does no harm.
            warnings.filterwarnings("ignore", "It looks like Trio's signal handling", RuntimeWarning)
            theirs = signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
            self._has_signals = theirs == -1
            if not self._has_signals:
                signal.set_wakeup_fd(theirs)
        _WATCHES.append(self)

    def stop(self) -> bool:
        """Whether there was any. A fork does not know, so it says yes."""
        if self not in _WATCHES:
            return True
        _WATCHES.remove(self)
        self.leave()
        os.close(self._bell)
        with os.fdopen(self._signals, "rb", buffering=0) as stream:
            received = set(stream.read(2**16) or b"")
        return self._has_crashed or bool(received & {signal.SIGINT, signal.SIGTERM})

    def leave(self) -> None:
        """What the program has put in the place of ours stays, as an event loop's pipe does."""
        if self._has_signals and (theirs := signal.set_wakeup_fd(-1)) != self._bell:
            signal.set_wakeup_fd(theirs)
        if threading.excepthook == self._on_crash:
            threading.excepthook = self._usual_hook

    def _on_crash(self, crash: threading.ExceptHookArgs) -> None:
        self._has_crashed |= crash.exc_type is not SystemExit
        self._usual_hook(crash)


_WATCHES: list[FailureSigns] = []


def _leave_in_fork() -> None:
    """A pool ends its workers with SIGTERM, which says nothing about the run."""
    while _WATCHES:
        _WATCHES.pop().leave()


os.register_at_fork(after_in_child=_leave_in_fork)
