"""Threads that start when they are needed, end with their owner, and never hold up the program's exit."""

import _thread
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

from glowcfg.engine.forks import ForkSafe

Job: TypeAlias = Callable[[], None]
_ResultT = TypeVar("_ResultT")


class _Crew:
    """What the threads share. They know nothing of `Workers`, which can thus be collected."""

    def __init__(self, name: str, count: int) -> None:
        self.name, self.count = name, count
        self.jobs: SimpleQueue[Job | None] = SimpleQueue()
        self.lock = threading.Lock()
        self.threads: list[threading.Thread] = []
        self.unfinished = 0

    @property
    def is_short(self) -> bool:
        """Whether one more job would have to wait for want of a thread."""
        return len(self.threads) <= min(self.unfinished, self.count - 1)

    def hire(self, outcome: SimpleQueue[RuntimeError | None]) -> None:
        failure = None
        try:
            with self.lock:
                if len(self.threads) < self.count:
                    thread = threading.Thread(target=self._serve, name=f"glowcfg {self.name}", daemon=True)
                    thread.start()
                    self.threads.append(thread)
        except RuntimeError as error:  # the system has no thread to give
            failure = error
        outcome.put(failure)

    def _serve(self) -> None:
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
        self._crew = _Crew(self._name, self._count)
        weakref.finalize(self, self._crew.jobs.put, None).atexit = False
        self._posting = threading.Lock()

    def post(self, job: Job) -> None:
        """If this is interrupted, the job runs once or not at all."""
        crew = self._crew
        with self._posting:
            if crew.is_short:
                # `Thread.start` does not survive an interrupt, so it is called where none arrives.
                outcome: SimpleQueue[RuntimeError | None] = SimpleQueue()
                _thread.start_new_thread(crew.hire, (outcome,))
                if (failure := outcome.get()) and not crew.threads:
                    raise failure
            with crew.lock:
                crew.unfinished += 1
                crew.jobs.put(job)
                self.most_unfinished = max(self.most_unfinished, crew.unfinished)

    def stop(self, *, wait: bool) -> None:
        """The threads end once the jobs that were posted are done."""
        self._crew.jobs.put(None)
        if not wait:
            return
        for thread in self._crew.threads:
            if thread is not threading.current_thread():
                thread.join()


def in_parallel(name: str, threads: int, jobs: Sequence[Callable[[], _ResultT]]) -> list[_ResultT]:
    """The jobs' results in order, or the error of the first that fails."""
    workers, outcomes = Workers(name, threads), [SimpleQueue[tuple[bool, Any]]() for _ in jobs]

    def attempt(job: Callable[[], _ResultT], outcome: SimpleQueue[tuple[bool, Any]]) -> None:
        try:
            outcome.put((True, job()))
        except BaseException as error:
            outcome.put((False, error))

    for job, outcome in zip(jobs, outcomes, strict=True):
        workers.post(partial(attempt, job, outcome))
    finished = [outcome.get() for outcome in outcomes]
    workers.stop(wait=True)
    for succeeded, result in finished:
        if not succeeded:
            raise result
    return [result for _, result in finished]
