"""Paddle's calls and scoped overrides, over the flags of one program or of several."""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from glowcfg.composition.config import snapshot_of
from glowcfg.live.flags import LiveFlags
from glowcfg.live.lock import LOCK
from glowcfg.live.updates.subscriptions import Owner, changing
from glowcfg.live.workers.handover import repeats_parents_call
from glowcfg.origin import Origin
from glowcfg.output.table import FlagInfo, rows_of
from glowcfg.problems import Problems
from glowcfg.schema.definition import Place
from glowcfg.schema.hooks import report_copy

#: Gives each program in which an override of a name is to be seen.
Owners = Callable[[str], Sequence[LiveFlags[Any]]]
Function = TypeVar("Function", bound=Callable[..., Any])

#: What ends each open override. It is kept by context, since threads and tasks may share one Override.
_OPEN: ContextVar[tuple[ExitStack, ...]] = ContextVar("glowcfg open overrides", default=())


def table_of(flags: LiveFlags[Any]) -> dict[str, FlagInfo]:
    """By name, or by key where two flags would have the same name.

    Before parsing, they have their defaults.
    """
    config = flags.current() if flags.has_values or flags.parses_itself else flags.composer().defaults()
    report_copy(config)
    registry = snapshot_of(config).registry
    table = {
        it.key if registry.ambiguity(it.name) else it.name: it
        for it in (row.to_info() for row in rows_of(config))
    }
    return dict(sorted(table.items()))


def get_values(owner: Owner, names: str | Sequence[str]) -> dict[str, Any]:
    listed = [names] if isinstance(names, str) else names
    if not isinstance(listed, list | tuple) or not all(isinstance(name, str) for name in listed):
        raise TypeError("get_flags takes the name of a flag, or a list or tuple of names")
    with LOCK:  # so that it never sees half of a set_flags
        return {name: owner(name).value(name) for name in listed}


def set_values(owner: Owner, changes: Mapping[str, object], place: Place) -> None:
    if repeats_parents_call():
        return
    problems, origin = Problems(), Origin("python", "set_flags()", str(place))
    with changing() as has_changed:
        parts = _by_owner(lambda name: [owner(name)], changes)
        while True:
            before = {flags: flags.process_wide(next(iter(part))) for flags, part in parts.items()}
            commits = [flags.prepare(part, origin, problems) for flags, part in parts.items()]
            problems.refuse()
            if all(flags.process_wide() is config for flags, config in before.items()):
                break  # unless a signal's handler has changed the flags meanwhile
        for commit in commits:
            commit()
        for flags, config in before.items():
            has_changed(flags, config)


class Override:
    """Changes flags within a `with` block or a decorated function, for that thread or task alone."""

    def __init__(self, owners: Owners, changes: Mapping[str, object], place: Place) -> None:
        self._owners, self._changes = owners, _checked_shape(changes)
        self._origin = Origin("python", "override()", str(place))

    def __enter__(self) -> None:
        with ExitStack() as stack:
            for flags, part in _by_owner(self._owners, self._changes).items():
                stack.enter_context(flags.overriding(part, self._origin))
            _OPEN.set((*_OPEN.get(), stack.pop_all()))

    def __exit__(self, *exception: object) -> None:
        *outer, innermost = _OPEN.get()
        _OPEN.set(tuple(outer))
        innermost.close()

    def __call__(self, function: Function) -> Function:
        import inspect  # late, since it is slow to import

        if (
            inspect.isgeneratorfunction(function)
            or inspect.isasyncgenfunction(function)
            or inspect.isclass(function)
        ):
            raise TypeError(
                "override decorates a function or a coroutine function. Use `with` around this one's use."
            )

        def run(*args: object, **kwargs: object) -> object:
            with self:
                return function(*args, **kwargs)

        async def run_async(*args: object, **kwargs: object) -> object:
            with self:
                return await function(*args, **kwargs)

        return cast(
            Function, functools.wraps(function)(run_async if inspect.iscoroutinefunction(function) else run)
        )


def _checked_shape(changes: Mapping[str, object]) -> dict[str, object]:
    if not isinstance(changes, Mapping) or not all(isinstance(name, str) for name in changes):
        raise TypeError("expected a dict from the names of flags to their values")
    return dict(changes)


def _by_owner(owners: Owners, changes: Mapping[str, object]) -> dict[LiveFlags[Any], dict[str, object]]:
    parts: dict[LiveFlags[Any], dict[str, object]] = {}
    for name, value in _checked_shape(changes).items():
        for flags in owners(name):
            parts.setdefault(flags, {})[name] = value
    return parts
