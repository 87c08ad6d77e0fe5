"""How a watcher learns what a program does with its configuration."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

#: Each is told of a holder, a key within it, and whether all under that key was copied out and not just read.
OBSERVERS: list[Callable[[object, str, bool], None]] = []
#: Each is told of a holder whose values are being made into text.
TEXT_OBSERVERS: list[Callable[[object], None]] = []
#: Each is told of every new configuration.
BUILD_OBSERVERS: list[Callable[[Any], None]] = []
IS_UNOBSERVED = ContextVar("glowcfg is unobserved", default=False)


@contextmanager
def unobserved() -> Iterator[None]:
    """For glowcfg's own look at values, to print, compare or hand them over, which is no read."""
    token = IS_UNOBSERVED.set(True)
    try:
        yield
    finally:
        IS_UNOBSERVED.reset(token)


def report_read(holder: object, key: str) -> None:
    for observer in OBSERVERS:
        observer(holder, key, False)


def report_copy(holder: object, key: str = "") -> None:
    for observer in OBSERVERS:
        observer(holder, key, True)


def report_text(holder: object) -> None:
    for observer in TEXT_OBSERVERS:
        observer(holder)


class FirstRead:
    """Stands on a class in front of one attribute, until `notify` returns true.

    Reads then cost nothing extra.
    """

    def __init__(self, kind: type, name: str, notify: Callable[[object, str], bool]) -> None:
        self.kind, self.name, self.notify = kind, name, notify
        setattr(kind, name, self)

    def __get__(self, holder: object, kind: type) -> object:
        if holder is None:
            raise AttributeError(self.name)
        value = peek(holder, self.name)
        if type(holder) is self.kind and self.notify(holder, self.name):
            self.remove()
        return value

    def __set__(self, holder: object, value: object) -> None:
        attributes_of(holder)[self.name] = value

    def __reduce__(self) -> tuple[object, ...]:
        """joblib pickles the main module's classes with all that stands on them."""
        return FirstRead, (self.kind, self.name, _report_each_read)

    def remove(self) -> None:
        if vars(self.kind).get(self.name) is self:
            type.__delattr__(self.kind, self.name)


def _report_each_read(holder: object, name: str) -> bool:
    report_read(holder, name)
    return False


def attributes_of(holder: Any) -> dict[str, Any]:
    """Its `__dict__`, without that counting as a copy. A dataclass with slots has none."""
    for kind in type(holder).__mro__:
        getter = vars(kind).get("__dict__")
        if getter and not isinstance(getter, property):
            attributes: dict[str, Any] = getter.__get__(holder)
            return attributes
    return {}


def peek(holder: Any, name: str) -> object:
    """An attribute, without that counting as a read."""
    attributes = attributes_of(holder)
    return attributes[name] if name in attributes else getattr(super(type(holder), holder), name)


def copied_attributes(holder: object) -> dict[str, Any]:
    """What stands for `__dict__`, through which `vars` would otherwise read every value unseen."""
    report_copy(holder)
    return attributes_of(holder)
