"""Locks on folders, which end with the last process that holds them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from glowcfg.errors import Error


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[int]:
    """Gives a descriptor that holds the lock. Without `wait`, it may raise BlockingIOError."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        raise Error(f"cannot open {path}: {error.strerror}") from None
    try:
        _lock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        _lock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def _lock(descriptor: int, operation: int) -> None:
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        raise
    except OSError:
        pass  # some cluster file systems have no locks
