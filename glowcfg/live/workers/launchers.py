"""Gets a process's values to the workers that multiprocessing and joblib start.

Neither has a hook for that, so one function of each is wrapped. The values go through the pipes that these
libraries have to their workers: never through arguments, variables or files, nor to any other subprocess.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Sized
from typing import Any

from glowcfg.import_hooks import when_imported
from glowcfg.live.workers.handover import Handover, receive


def follow_workers() -> None:
    for name in ("multiprocessing.spawn", "multiprocess.spawn"):
        when_imported(name, functools.partial(_wrap_start, by_value=False))
    for name in ("joblib.externals.loky.backend.spawn", "loky.backend.spawn"):
        when_imported(name, functools.partial(_wrap_start, by_value=True))
    when_imported("joblib.parallel", _wrap_parallel)


def _handover(by_value: bool) -> Handover:
    """loky's workers do not import the main module, so its classes go by value."""
    import pickle

    cloudpickle = sys.modules.get("joblib.externals.cloudpickle") or sys.modules.get("cloudpickle")
    return Handover((cloudpickle if by_value and cloudpickle else pickle).dumps)


class _OnArrival:
    """Unpickling it makes a call."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.call = function, arguments

    def __reduce__(self) -> tuple[object, ...]:
        return self.call


def _wrap_start(spawn: Any, by_value: bool) -> None:
    """A worker unpickles this data first of all, before it imports the main module."""
    original = spawn.get_preparation_data

    @functools.wraps(original)
    def get_preparation_data(name: str, *arguments: object, **keywords: object) -> dict[str, Any]:
        data: dict[str, Any] = original(name, *arguments, **keywords)
        handover = _handover(by_value)
        if handover.parcels and name == "ignore":
            # This starts the fork server. A parse in a main module that it imported would miss the values.
            data.pop("init_main_from_path", None)
        elif handover.parcels:
            finding_glowcfg = _OnArrival(spawn.prepare, {"sys_path": data["sys_path"]})
            data["glowcfg"] = finding_glowcfg, _OnArrival(receive, handover)
        return data

    spawn.get_preparation_data = get_preparation_data


def _wrap_parallel(joblib: Any) -> None:
    """joblib keeps its workers from one call to the next, so each call's tasks bring the values anew."""
    original = joblib.Parallel.__call__

    @functools.wraps(original)
    def call(self: Any, iterable: Iterable[Any]) -> object:
        if not isinstance(getattr(self, "_backend", None), joblib.LokyBackend) or self.n_jobs == 1:
            return original(self, iterable)
        handover = _handover(by_value=True)
        if not handover.parcels and not _Task.was_sent:
            return original(self, iterable)
        tasks = ((_Task(handover, function), *arguments) for function, *arguments in iterable)
        return original(self, list(tasks) if isinstance(iterable, Sized) else tasks)

    joblib.Parallel.__call__ = call


class _Task:
    """In a worker it arrives as the bare function, after the values."""

    #: Once workers have values, they must also learn that their parent no longer has any.
    was_sent = False

    def __init__(self, handover: Handover, function: Callable[..., object]) -> None:
        self.handover, self.function = handover, function

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        return self.function(*arguments, **keywords)

    def __reduce__(self) -> tuple[object, ...]:
        _Task.was_sent = True
        return _second, (_OnArrival(receive, self.handover), self.function)


def _second(first: object, second: object) -> object:
    return second
