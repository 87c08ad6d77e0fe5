"""The callbacks of on_change."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.errors import SettingsError
from glowcfg.live.changes import changed_keys, differs
from glowcfg.live.flags import LiveFlags
from glowcfg.live.lock import LOCK

#: Gives the flags that a name belongs to, or should belong to.
Owner = Callable[[str], LiveFlags[Any]]


class Subscription:
    """Its callback gets the configurations in the order in which they were made, one call at a time."""

    def __init__(self, owner: Owner, callback: Callable[[Any], object], names: Sequence[str] | None) -> None:
        self.owner, self.callback, self.names = owner, callback, names
        self.waiting: deque[Config] = deque()
        #: Nobody waits for it. A thread that finds it taken leaves its configuration to the one that has it.
        self.turn = threading.Lock()

    def names_in(self, flags: LiveFlags[Any]) -> list[str]:
        return [name for name in self.names or () if self.owner(name) is flags]

    def is_concerned(self, flags: LiveFlags[Any], before: Config, after: Config) -> bool:
        old, new = snapshot_of(before), snapshot_of(after)
        if self.names is None:
            return self.owner("") is flags and bool(changed_keys(old, new))
        return any(differs(old, new, name) for name in self.names_in(flags))

    def deliver(self) -> None:
        while self.waiting and (turn := self.turn).acquire(blocking=False):
            try:
                if self.waiting:
                    self.callback(self.waiting.popleft())
            except Exception:
                import logging  # late, since it is slow to import

                name = getattr(self.callback, "__qualname__", type(self.callback).__name__)
                logging.getLogger("glowcfg").exception("the on_change callback %s failed.", name)
            finally:
                turn.release()


SUBSCRIPTIONS: list[Subscription] = []


def subscribe(
    owner: Owner,
    callback: Callable[[Any], object],
    keys: str | Sequence[str] | None,
    may_come: Callable[[str], bool],
) -> Callable[[], None]:
    """A key that is unknown, but `may_come` with the program's parsing, is checked then."""
    import inspect  # late, since it is slow to import

    if isinstance(keys, str):
        keys = [keys]
    names = None if keys is None else list(keys)
    if not callable(callback) or not all(isinstance(name, str) for name in names or ()):
        raise TypeError("on_change takes a function, and then the key of a flag or a list of keys")
    if inspect.iscoroutinefunction(callback):
        raise TypeError(
            "on_change cannot await a callback. Give it a plain function that hands the work to your event "
            "loop, with asyncio.run_coroutine_threadsafe."
        )
    subscription = Subscription(owner, callback, names)
    with LOCK:
        for name in names or ():
            if owner(name).knows(name) or not may_come(name):
                _accept(owner(name), name)
        SUBSCRIPTIONS.append(subscription)

    def cancel() -> None:
        with LOCK:
            SUBSCRIPTIONS[:] = [it for it in SUBSCRIPTIONS if it is not subscription]
            subscription.waiting.clear()

    return cancel


def accept_subscriptions(flags: LiveFlags[Any]) -> None:
    """Checks the keys that were given before parsing, and counts them as read."""
    for subscription in list(SUBSCRIPTIONS):
        for name in subscription.names_in(flags):
            _accept(flags, name)


def _accept(flags: LiveFlags[Any], name: str) -> None:
    key = flags.key_of(name)
    if key is None:
        raise SettingsError(f"on_change: {flags.composer().registry.unknown(name)}")
    if flags.ledger:
        flags.ledger.note(key)


@contextmanager
def changing() -> Iterator[Callable[[LiveFlags[Any], Config], None]]:
    """Holds the lock, and calls the callbacks once it is free again.

    After each change, the block gives its function the flags and the configuration that they had before.
    """
    concerned: list[Subscription] = []

    def has_changed(flags: LiveFlags[Any], before: Config) -> None:
        after = flags.process_wide()
        for subscription in SUBSCRIPTIONS:
            if subscription.is_concerned(flags, before, after):
                subscription.waiting.append(after)
                concerned.append(subscription)

    with LOCK:
        yield has_changed
    for subscription in concerned:
        subscription.deliver()


def _free_turns() -> None:
    for subscription in SUBSCRIPTIONS:
        subscription.turn = threading.Lock()


os.register_at_fork(after_in_child=_free_turns)
