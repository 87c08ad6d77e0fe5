"""How a program ends: with a message for an error, and quietly for Ctrl-C or a closed pipe."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from glowcfg.cli.output import note
from glowcfg.errors import Error

REFUSED = 2
#: What a shell reports for SIGINT and SIGPIPE.
INTERRUPTED, PIPE_CLOSED = 130, 141
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def exiting_on_error() -> Iterator[None]:
    try:
        yield
    except Error as error:
        note(str(error), "error")
        raise SystemExit(REFUSED) from None


@contextmanager
def quiet_endings() -> Iterator[None]:
    """Python's own status for an exception is 1, which here means that a comparison found a difference."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the shell
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    except MemoryError:
        note("this machine has too little free memory.", "error")
        raise SystemExit(REFUSED) from None
    except OSError as error:
        if error.errno != errno.EPIPE:
            with suppress(OSError):
                note(_failure(error), "error")
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Python would try again as it exits
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise SystemExit(PIPE_CLOSED if error.errno == errno.EPIPE else REFUSED) from None


def _failure(error: OSError) -> str:
    if error.filename is not None:
        return f"cannot use {error.filename}: {error.strerror}."
    if error.errno in _NO_ROOM:
        return f"cannot write the output: {error.strerror}."
    return "the working directory no longer exists." if error.errno == errno.ENOENT else f"{error}."


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Shows glowcfg's own warnings once each, without a line of source."""
    usual, seen = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if not category.__module__.startswith("glowcfg."):
            usual(message, category, *where, **more)
        elif str(message) not in seen:
            seen.add(str(message))
            note(str(message), "warning")

    warnings.showwarning = show
    try:
        yield
    finally:
        warnings.showwarning = usual
