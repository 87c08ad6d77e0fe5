"""Naming files, and writing them so that each is whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from glowcfg.errors import Error, SettingsError


def user_path(name: str | os.PathLike[str]) -> Path:
    """A path as a user typed it. A shell leaves the `~` in `--out=~/runs` to the program."""
    with suppress(ValueError):
        if b"\0" not in os.fsencode(name):
            return Path(os.path.expanduser(name))  # noqa: PTH111 (Path raises on an unknown user)
    raise SettingsError(f"no file can have the name {os.fspath(name)!r}.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents become `path` once the block ends well. Missing folders are made.

    A link is followed, and a pipe or a device such as /dev/null is written to, so that each stays what it is.
    """
    try:
        target = Path(os.path.realpath(path))
    except (OSError, ValueError) as error:
        raise Error(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None
    draft = target.parent / f".glowcfg-{os.urandom(6).hex()}.tmp"
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                yield stream
            return
        with suppress(FileExistsError):  # opening then says that it is not a directory
            target.parent.mkdir(parents=True)
        with draft.open("xb") as stream:
            yield stream
        draft.replace(target)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()
