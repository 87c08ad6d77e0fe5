"""The host's queue: which requests may run now, and which must wait or be refused."""

import heapq
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.journal import Journal
from glowcfg.engine.runtime.workers import ForkSafe
from glowcfg.errors import HostError, QueueFullError
from glowcfg.phrases import counted

_DEFAULTS = GlowConfig().generic


class Ticket(NamedTuple):
    """A place in the queue. The lowest priority goes first, and then the earliest."""

    priority: float
    number: int
    start: Callable[[], None]


@dataclass(eq=False, slots=True)
class Account:
    """One network's share of the host, and its statistics."""

    name: str
    journal: Journal
    per_instance: int
    limit: int  # on its active requests; 0 once it is closed
    waiting: list[Ticket] = field(default_factory=list)  # a heap
    active: int = 0
    most_active: int = 0
    succeeded: int = 0
    failed: int = 0
    refused: int = 0
    seconds: float = 0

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
        super().__init__()

    def _renew(self) -> None:
        self._lock = threading.Lock()
        self._drained = threading.Condition(self._lock)
        self._active = self._waiting = 0
        for account in self._accounts:
            account.active, account.waiting = 0, []

    def open_account(self, name: str, per_instance: int, journal: Journal) -> Account:
        with self._lock:
            self._accounts.append(Account(name, journal, per_instance, limit=per_instance))
            return self._accounts[-1]

    def set_instances(self, account: Account, instances: int) -> None:
        with self._lock:
            if account.limit:
                account.limit = max(account.limit, instances * account.per_instance)
            started = self._dispatch()
        _start(started)

    def close_account(self, account: Account) -> None:
        with self._lock:
            if busy := account.active + len(account.waiting):
                raise HostError(
                    f"the network '{account.name}' still has {counted(busy, 'request')}. Wait for them first."
                )
            account.limit = 0
            self._accounts.remove(account)
            self._former.update(account.totals())

    def try_enter(self, account: Account) -> bool:
        """Starts a request if there is room. Those that wait have none, so it overtakes nobody."""
        with self._lock:
            if self._active >= self._limit or account.active >= account.limit or self._closed:
                return False
            self._active += 1
            account.active += 1
            if self._active > self._most_active or account.active > account.most_active:
                self._note_peaks(account)
            return True

    def enqueue(self, account: Account, priority: float, start: Callable[[], None]) -> int:
        """Gives the request's number. Any thread may call `start` once it is active; it must not block."""
        ticket = Ticket(priority, next(self._numbers), start)
        with self._lock:
            if self._closed or not account.limit:
                raise gone(account.name)
            if self._active >= self._limit or account.active >= account.limit:
                self._hold_back(account)
            heapq.heappush(account.waiting, ticket)
            self._waiting += 1
            started = self._dispatch()
        _start(started)
        return ticket.number

    def wait_turn(self, account: Account, priority: float) -> None:
        turn = threading.Event()
        number = self.enqueue(account, priority, turn.set)
        try:
            turn.wait()
        except BaseException:
            if not self.withdraw(account, number):
                self.leave(account, 0, None)
            raise

    def withdraw(self, account: Account, number: int) -> bool:
        """False if the request has been started already."""
        with self._lock:
            others = [ticket for ticket in account.waiting if ticket.number != number]
            if len(others) == len(account.waiting):
                return False
            account.waiting = others
            heapq.heapify(account.waiting)
            self._waiting -= 1
            self._drained.notify_all()
            return True

    def leave(self, account: Account, seconds: float, succeeded: bool | None) -> None:
        """Ends an active request. `succeeded` is None if it never ran."""
        with self._lock:
            self._active -= 1
            account.active -= 1
            account.seconds += seconds
            if succeeded:
                account.succeeded += 1
            elif succeeded is not None:
                account.failed += 1
            if not (self._waiting or self._closed):
                return
            self._drained.notify_all()
            started = self._dispatch()
        _start(started)

    def count_failure(self, account: Account) -> None:
        """For a request that failed before it reached the queue."""
        with self._lock:
            account.failed += 1

    def close(self, *, wait: bool) -> None:
        """Refuses new requests. Those that were accepted still run."""
        with self._lock:
            self._closed = True
            self._drained.wait_for(lambda: not (wait and (self._active or self._waiting)))

    def statistics(self) -> dict[str, object]:
        with self._lock:
            networks = {account.name: account.totals() for account in self._accounts}
            kinds = ("processed", "succeeded", "failed", "refused", "seconds")
            totals = {
                kind: self._former[kind] + sum(each[kind] for each in networks.values()) for kind in kinds
            }
            present = {"active": self._active, "waiting": self._waiting, "most_active": self._most_active}
            return {**totals, **present, "networks": networks}

    def _note_peaks(self, account: Account) -> None:
        if self._active > self._most_active:
            self._most_active = self._active
            if self._active > _DEFAULTS.max_active_requests:
                self._journal.acted("generic.max_active_requests", f"ran {self._active} requests at once")
        if account.active > account.most_active:
            account.most_active = account.active
            instances = account.limit // account.per_instance
            if account.active > instances * _DEFAULTS.max_active_requests_per_instance:
                effect = f"ran {account.active} requests at once"
                account.journal.acted("generic.max_active_requests_per_instance", effect)

    def _hold_back(self, account: Account) -> None:
        if self._active >= self._limit:
            self._journal.acted("generic.max_active_requests", "made requests wait")
        if account.active >= account.limit:
            account.journal.acted("generic.max_active_requests_per_instance", "made requests wait")
        if self._waiting >= self._room:
            account.refused += 1
            self._journal.acted("generic.max_queue_size", "refused requests when the queue was full")
            raise QueueFullError(
                f"the host refused a request for '{account.name}', as {self._waiting} are waiting already. "
                "Try again later, or raise generic.max_queue_size."
            )
        if self._waiting >= _DEFAULTS.max_queue_size:
            self._journal.acted("generic.max_queue_size", f"let {self._waiting + 1} requests wait")

    def _dispatch(self) -> list[Ticket]:
        started = []
        while self._active < self._limit:
            ready = [each for each in self._accounts if each.waiting and each.active < each.limit]
            if not ready:
                break
            account = min(ready, key=lambda each: each.waiting[0])
            started.append(heapq.heappop(account.waiting))
            self._waiting -= 1
            self._active += 1
            account.active += 1
            self._note_peaks(account)
        return started


def _start(tickets: list[Ticket]) -> None:
    for ticket in tickets:
        ticket.start()


def gone(name: str) -> HostError:
    return HostError(f"the network '{name}' was removed, or its host was closed.")
