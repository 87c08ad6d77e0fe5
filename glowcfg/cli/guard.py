"""How a program ends: with a message for a refusal, and quietly for Ctrl-C or a closed pipe."""

import errno
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from glowcfg.cli.output import note
from glowcfg.errors import Error

REFUSED = 2
#: What a shell reports for SIGINT and SIGPIPE.
INTERRUPTED, PIPE_CLOSED = 130, 141
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def exiting_on_refusal() -> Iterator[None]:
    try:
        yield
    except Error as error:
        note(str(error), "error")
        raise SystemExit(REFUSED) from None


@contextmanager
def quiet_endings() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    except OSError as error:
        if error.filename is not None:
            note(f"cannot use {error.filename}: {error.strerror}.", "error")
            raise SystemExit(REFUSED) from None
        if error.errno not in (errno.EPIPE, *_NO_ROOM):
            raise
        # Python flushes standard output again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno in _NO_ROOM:
            note(f"cannot write the output: {error.strerror}.", "error")
        raise SystemExit(PIPE_CLOSED if error.errno == errno.EPIPE else REFUSED) from None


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
