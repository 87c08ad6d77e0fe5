"""Judging a program's settings as Python exits, for a program that may read them after `main`."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from glowcfg.cli.guard import REFUSED
from glowcfg.cli.output import note
from glowcfg.errors import Error


class ExitCheck:
    """Is made before `main` is called, so that it comes after the exit handlers that `main` registers."""

    def __init__(self) -> None:
        #: Is told whether the program has crashed. It may raise an Error, which makes the status 2.
        self.conclude: Callable[[bool], None] | None = None
        self._process = os.getpid()
        atexit.register(self._speak)
        self._handlers = atexit._ncallbacks()

    @property
    def follows_handlers(self) -> bool:
        return atexit._ncallbacks() > self._handlers

    def _speak(self) -> None:
        """Python has waited for the threads by now, but perhaps not yet for the workers."""
        if self.conclude is None or os.getpid() != self._process:
            return
        if workers := sys.modules.get("multiprocessing.util"):
            workers._exit_function()
        try:
            self.conclude(hasattr(sys, "last_value"))
        except Error as error:
            note(str(error), "error")
            _end_with(REFUSED)


def _end_with(status: int) -> None:
    """An exit handler cannot raise a status, and `os._exit` would skip the handlers that are still to come.

    So the C library ends the process, once Python has shut down. It calls these in the reverse order.
    """
    import ctypes

    for each in gc.get_objects():  # with ctypes loaded this late, Python may never close them
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):
                each.flush()
    library = ctypes.CDLL(None)
    library.__cxa_atexit(library._exit, ctypes.c_void_p(status), None)
    library.__cxa_atexit(library.fflush, None, None)
