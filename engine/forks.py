"""Surviving a fork. The child has none of its parent's other threads, so what they held is never released."""

import os
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_ValueT = TypeVar("_ValueT")


class ForkSafe:
    """The base of whatever has a lock. It makes its locks in `_renew`, which a forked child calls again."""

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


class cached_property(Generic[_ValueT]):
    """As that of `functools`, which in Python 3.11 holds one lock for all instances while it computes."""

    def __init__(self, compute: Callable[[Any], _ValueT]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> _ValueT:
        if instance is None:
            return self  # type: ignore[return-value]
        value: _ValueT = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
