"""Which run of which module's top level a call comes from.

A module runs again in a worker, under importlib.reload and as a notebook's cell, and repeats its calls.
"""

import sys
from types import CodeType
from typing import NamedTuple


class Execution(NamedTuple):
    #: As `__name__` is while it runs.
    module: str
    line: int
    #: Each run of a module has a code object of its own.
    code: CodeType | None


def execution() -> Execution:
    frame = sys._getframe(1)
    while frame.f_code.co_name != "<module>":
        if frame.f_back is None:  # a thread
            return Execution("", 0, None)
        frame = frame.f_back
    return Execution(frame.f_globals.get("__name__", ""), frame.f_lineno, frame.f_code)


def parents_name(module: str) -> str:
    """multiprocessing runs the main module under another name in a worker."""
    return "__main__" if module == "__mp_main__" else module
