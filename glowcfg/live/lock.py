"""The one lock of every program's flags, since one call of set_flags may span two programs."""

import os
import threading

#: How long a fork waits for another thread's change, which may be stuck in one of the program's validators.
_FORK_PATIENCE = 2.0


class _ForkSafeLock:
    """A fork waits for it, so that the child has no half-made change and no half-imported module."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        #: The threads that took it in order to fork.
        self._forking: set[int] = set()
        os.register_at_fork(
            before=self._before_fork, after_in_parent=self._after_fork, after_in_child=self._in_child
        )

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def _before_fork(self) -> None:
        if self._lock.acquire(timeout=_FORK_PATIENCE):
            self._forking.add(threading.get_ident())

    def _after_fork(self) -> None:
        if threading.get_ident() in self._forking:
            self._forking.remove(threading.get_ident())
            self._lock.release()

    def _in_child(self) -> None:
        if threading.get_ident() in self._forking:
            self._after_fork()
        else:
            self._lock = threading.RLock()


LOCK = _ForkSafeLock()
