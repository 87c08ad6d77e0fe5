"""Threads that start when they are needed, end with their owner, and never hold up the program's exit."""

import os
import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import TypeAlias

Job: TypeAlias = Callable[[], None]


class ForkSafe:
    """A forked child has none of its parent's threads, so it renews whatever those might hold."""

    def __init__(self) -> None:
        self._renew()
        _FORK_SAFE.add(self)

    def _renew(self) -> None:
        raise NotImplementedError


_FORK_SAFE: weakref.WeakSet[ForkSafe] = weakref.WeakSet()


def _renew_all() -> None:
    for each in list(_FORK_SAFE):
        each._renew()


os.register_at_fork(after_in_child=_renew_all)


class _Crew:
    """What the threads share. They know nothing of `Workers`, which can thus be collected."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[Job | None] = SimpleQueue()
        self.lock = threading.Lock()
        self.threads: list[threading.Thread] = []
        self.unfinished = 0

    def serve(self) -> None:
        while job := self.jobs.get():
            job()
            del job  # it may hold the last reference to the owner
            with self.lock:
                self.unfinished -= 1
        self.jobs.put(None)  # for the next thread


class Workers(ForkSafe):
    """Up to `count` threads that take jobs in order. A job reports its own errors."""

    def __init__(self, name: str, count: int) -> None:
        self._name, self._count = name, count
        self.most_unfinished = 0
        super().__init__()

    def _renew(self) -> None:
        self._crew = _Crew()
        self._dismiss = weakref.finalize(self, self._crew.jobs.put, None)
        self._dismiss.atexit = False

    def post(self, job: Job) -> None:
        crew = self._crew
        with crew.lock:
            if len(crew.threads) <= min(crew.unfinished, self._count - 1):
                thread = threading.Thread(target=crew.serve, name=f"glowcfg {self._name}", daemon=True)
                thread.start()
                crew.threads.append(thread)
            crew.unfinished += 1
            self.most_unfinished = max(self.most_unfinished, crew.unfinished)
        crew.jobs.put(job)

    def stop(self, *, wait: bool) -> None:
        """The threads end once the jobs that were posted are done."""
        self._dismiss()
        for thread in self._crew.threads if wait else ():
            if thread is not threading.current_thread():
                thread.join()
