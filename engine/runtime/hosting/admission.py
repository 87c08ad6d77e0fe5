"""The host's queue: which requests may run now, and which must wait or be refused.

Ctrl-C can stop the main thread at any call, even in a `finally`. So nothing here has to be undone:

- A request ends by one assignment, `request.is_over = True`, which cannot be interrupted.
- No count is kept. What is active or waiting is read from sets of requests, less those that are over.
- Tidying those sets and starting the next request can be repeated, by any thread. Whoever ends a request
  does it, and while any request waits, a watchman does it too, in case that was cut short.
- The only lock is a plain one under `with`. `threading`'s events and conditions are written in Python,
  and an interrupt can leave them locked.
"""

import heapq
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import NamedTuple

from glowcfg.engine.flags import GlowConfig, flag_key
from glowcfg.engine.forks import ForkSafe
from glowcfg.engine.journal import Journal
from glowcfg.engine.runtime.hosting.workers import Workers
from glowcfg.errors import HostError, QueueFullError
from glowcfg.phrases import counted

_MAX_ACTIVE_REQUESTS = flag_key("generic.max_active_requests")
_MAX_ACTIVE_REQUESTS_PER_INSTANCE = flag_key("generic.max_active_requests_per_instance")
_MAX_QUEUE_SIZE = flag_key("generic.max_queue_size")

_DEFAULTS = GlowConfig().generic
_WATCH_SECONDS = 0.01


class HostRequest:
    """Holds a place, in the queue or among the active, until it is over."""

    is_over = False
    is_submitted = False  # as opposed to one whose caller waits for it


class Ticket(NamedTuple):
    """A place in the queue. The lowest priority goes first, and then the earliest."""

    priority: float
    number: int
    request: HostRequest
    start: Callable[[], None]


@dataclass(eq=False, slots=True)
class Account:
    """One network's share of the host, and its statistics."""

    name: str
    journal: Journal
    per_instance: int
    limit: int  # on its active requests; 0 once it is closed
    waiting: list[Ticket] = field(default_factory=list)  # a heap
    active: set[HostRequest] = field(default_factory=set)
    most_active: int = 0
    succeeded: int = 0
    failed: int = 0
    refused: int = 0
    seconds: float = 0

    @staticmethod
    def of_one(seconds: float, succeeded: bool | None) -> dict[str, float]:
        """The totals of a single request."""
        outcome = {} if succeeded is None else {"processed": 1, "succeeded" if succeeded else "failed": 1}
        return {**outcome, "seconds": seconds}

    def totals(self) -> dict[str, float]:
        counts = {"succeeded": self.succeeded, "failed": self.failed, "refused": self.refused}
        return {"processed": self.succeeded + self.failed, **counts, "seconds": self.seconds}


class Admission(ForkSafe):
    def __init__(self, config: GlowConfig, journal: Journal) -> None:
        self._limit, self._room = config.generic.max_active_requests, config.generic.max_queue_size
        self._journal = journal
        self._accounts: list[Account] = []
        self._closed = False
        self._numbers = count()
        self._former: Counter[str] = Counter()  # the totals of the networks that have been removed
        self._most_active = 0
        self._watchman = Workers("queue", 1)
        super().__init__()

    def _renew(self) -> None:
        self._lock = threading.Lock()
        self._active: set[HostRequest] = set()
        self._may_have_waiting = self._is_watched = False
        for account in self._accounts:
            account.active, account.waiting = set(), []

    def open_account(self, name: str, per_instance: int, journal: Journal) -> Account:
        with self._lock:
            self._accounts.append(Account(name, journal, per_instance, limit=per_instance))
            return self._accounts[-1]

    def set_instances(self, account: Account, instances: int) -> None:
        with self._lock:
            if account.limit:
                account.limit = max(account.limit, instances * account.per_instance)
            self._dispatch()

    def close_account(self, account: Account) -> None:
        with self._lock:
            self._tidy()
            if busy := len(account.active) + len(account.waiting):
                raise HostError(
                    f"the network '{account.name}' still has {counted(busy, 'request')}. Wait for them first."
                )
            account.limit = 0
            if account in self._accounts:
                self._accounts.remove(account)
                self._former.update(account.totals())

    def try_enter(self, account: Account, request: HostRequest) -> bool:
        """Makes a request active, if it is plain that there is room and that it overtakes nobody."""
        with self._lock:
            everyone, own = self._active, account.active
            if len(everyone) >= self._limit or len(own) >= account.limit:
                return False
            if self._may_have_waiting or self._closed:
                return False
            everyone.add(request)
            own.add(request)
            if len(everyone) > self._most_active or len(own) > account.most_active:
                self._note_peaks(account)
            return True

    def enqueue(
        self, account: Account, request: HostRequest, priority: float, start: Callable[[], None]
    ) -> None:
        """Any thread may call `start` once the request is active, perhaps twice. It must not block."""
        with self._lock:
            if self._closed or not account.limit:
                raise gone(account.name)
            self._dispatch()
            if len(self._active) >= self._limit or len(account.active) >= account.limit:
                self._hold_back(account)
            self._may_have_waiting = True
            heapq.heappush(account.waiting, Ticket(priority, next(self._numbers), request, start))
            self._dispatch()
            if self._may_have_waiting and not self._is_watched:
                self._watchman.post(self._watch)
                self._is_watched = True

    def wait_turn(self, account: Account, request: HostRequest, priority: float) -> None:
        turn: SimpleQueue[None] = SimpleQueue()
        self.enqueue(account, request, priority, partial(turn.put, None))
        turn.get()

    def leave(self, account: Account, request: HostRequest, seconds: float, succeeded: bool | None) -> None:
        """Counts a request that is over, and hands on its place. `succeeded` is None if it never ran."""
        with self._lock:
            account.active.discard(request)
            self._active.discard(request)
            account.seconds += seconds
            if succeeded:
                account.succeeded += 1
            elif succeeded is not None:
                account.failed += 1
            if not account.limit:  # it was closed once the request was over, and its totals were taken
                self._former.update(Account.of_one(seconds, succeeded))
            if self._may_have_waiting:
                self._dispatch()

    def count_failure(self, account: Account) -> None:
        """For a request that failed before it reached the queue."""
        with self._lock:
            account.failed += 1

    def close(self, *, wait: bool) -> None:
        """Refuses new requests. Those that were accepted still run."""
        with self._lock:
            self._closed = True
        while wait and not self._is_idle():
            time.sleep(_WATCH_SECONDS)
        self._watchman.stop(wait=wait)

    def statistics(self) -> dict[str, object]:
        with self._lock:
            self._tidy()
            networks = {account.name: account.totals() for account in self._accounts}
            kinds = ("processed", "succeeded", "failed", "refused", "seconds")
            totals = {
                kind: self._former[kind] + sum(each[kind] for each in networks.values()) for kind in kinds
            }
            present = {"active": len(self._active), "waiting": self._count_waiting()}
            return {**totals, **present, "most_active": self._most_active, "networks": networks}

    def _is_idle(self) -> bool:
        with self._lock:
            self._dispatch()
            return not (self._active or self._may_have_waiting)

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._lock:
                self._dispatch()
                if not self._may_have_waiting:
                    self._is_watched = False
                    return

    def _count_waiting(self) -> int:
        return sum(len(account.waiting) for account in self._accounts)

    def _free_places(self) -> None:
        if over := {request for request in self._active if request.is_over}:
            for account in self._accounts:
                account.active -= over
            self._active -= over

    def _tidy(self) -> None:
        """Forgets every request that is over. It takes as long as the queue is."""
        self._dispatch()
        for account in self._accounts:
            account.waiting = sorted(ticket for ticket in account.waiting if not ticket.request.is_over)

    def _note_peaks(self, account: Account) -> None:
        self._free_places()
        if (active := len(self._active)) > self._most_active:
            self._most_active = active
            if active > _DEFAULTS.max_active_requests:
                self._journal.acted(_MAX_ACTIVE_REQUESTS, f"ran {active} requests at once")
        if (own := len(account.active)) > account.most_active:
            account.most_active = own
            instances = account.limit // account.per_instance
            if own > instances * _DEFAULTS.max_active_requests_per_instance:
                effect = f"ran {own} requests at once"
                account.journal.acted(_MAX_ACTIVE_REQUESTS_PER_INSTANCE, effect)

    def _hold_back(self, account: Account) -> None:
        if len(self._active) >= self._limit:
            self._journal.acted(_MAX_ACTIVE_REQUESTS, "made requests wait")
        if len(account.active) >= account.limit:
            account.journal.acted(_MAX_ACTIVE_REQUESTS_PER_INSTANCE, "made requests wait")
        if self._count_waiting() >= self._room:
            self._tidy()
        if (waiting := self._count_waiting()) >= self._room:
            account.refused += 1
            self._journal.acted(_MAX_QUEUE_SIZE, "refused requests when the queue was full")
            raise QueueFullError(
                f"the host refused a request for '{account.name}', as {waiting} are waiting already. "
                "Try again later, or raise generic.max_queue_size."
            )
        if waiting >= _DEFAULTS.max_queue_size:
            self._journal.acted(_MAX_QUEUE_SIZE, f"let {waiting + 1} requests wait")

    def _dispatch(self) -> None:
        """Starts all that may start. A ticket is dropped last, so that the next call can finish this one."""
        self._free_places()
        while ready := [each for each in self._accounts if each.waiting and self._may_advance(each)]:
            account = min(ready, key=lambda each: each.waiting[0])
            _, _, request, start = account.waiting[0]
            if not request.is_over:
                self._active.add(request)
                account.active.add(request)
                self._note_peaks(account)
                start()
            heapq.heappop(account.waiting)
        self._may_have_waiting = self._count_waiting() > 0

    def _may_advance(self, account: Account) -> bool:
        first = account.waiting[0].request
        has_room = len(self._active) < self._limit and len(account.active) < account.limit
        return has_room or first.is_over or first in self._active


def gone(name: str) -> HostError:
    return HostError(f"the network '{name}' was removed, or its host was closed.")
