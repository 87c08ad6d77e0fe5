"""Pauses Python's cycle collector, which would walk a growing graph, or a large import, over and over."""

import functools
import gc
import os
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_pausing: set[int] = set()  # the threads that have turned it off


def paused(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """It is no context manager, since an interrupt can come between a block and its `__exit__`."""

    @functools.wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if not gc.isenabled():
            return function(*arguments, **keywords)
        thread = threading.get_ident()
        try:
            _pausing.add(thread)
            gc.disable()
            return function(*arguments, **keywords)
        finally:
            gc.enable()
            _pausing.discard(thread)

    return call


def imported(name: str) -> ModuleType:
    """A large module. What importing it makes lives on, so it joins the oldest generation without a walk."""
    return import_module(name) if name in sys.modules else _import_as_old(name)


@paused
def _import_as_old(name: str) -> ModuleType:
    module = import_module(name)
    if not gc.get_freeze_count():  # what the program has frozen must stay so
        gc.freeze()
        gc.unfreeze()
    return module


def _resume_in_child() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
