"""Naming files, and writing them so that each is whole or absent, and none replaces what was read.

A command, or a call of the library, runs inside `guarding`. Its readers call `note_read`, and `replacing`
then refuses those files under any name. `will_write` has that error come before the work is done.
"""

import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NamedTuple

from glowcfg.errors import Error, SettingsError

_SIGNED_WITHIN = 2**20


def user_path(name: str | os.PathLike[str]) -> Path:
    """A path as a user typed it. A shell leaves the `~` in `--out=~/runs` to the program."""
    with suppress(ValueError):
        if b"\0" not in os.fsencode(name):
            return Path(os.path.expanduser(name))  # noqa: PTH111 (Path raises on an unknown user)
    raise SettingsError(f"no file can have the name {os.fspath(name)!r}.")


class _FileUse(NamedTuple):
    named: Path
    real: Path
    role: str


class FileGuard:
    """The files that one command has read, has written, and is going to write."""

    def __init__(self) -> None:
        self.read: dict[tuple[int, int], _FileUse] = {}
        self.planned: dict[Path, _FileUse] = {}
        self.written: set[Path] = set()


_active: ContextVar[FileGuard | None] = ContextVar("glowcfg.files", default=None)


def current_guard() -> FileGuard:
    """That of the command in progress, or else a new one."""
    return _active.get() or FileGuard()


@contextmanager
def guarding(guard: FileGuard | None = None) -> Iterator[FileGuard]:
    """Makes a block or a function one command, unless it is already part of one.

    Work that goes on later, or in another thread, keeps the guard and passes it here.
    """
    guard = guard or current_guard()
    token = _active.set(guard)
    try:
        yield guard
    finally:
        _active.reset(token)


def note_read(path: Path, role: str) -> None:
    """Protects a file for the rest of the command. `role` ends the words "would overwrite", as "the model".

    What the command wrote itself, it may read and write again.
    """
    guard, identity = _active.get(), _identity(path)
    if guard is None or identity is None:
        return
    source = _FileUse(path, _real(path), role)
    if source.real in guard.written:
        return
    guard.read[identity] = source
    for target in list(guard.planned.values()):
        if _identity(target.real) == identity:
            raise _would_overwrite(target, source)


def will_write(path: Path, option: str, signature: str | None = None) -> None:
    """Refuses a path that the command reads or also writes for another `option`, now or when it does so.

    With a `signature`, a file that is already there must hold that regular expression, which marks our own.
    """
    guard, target = current_guard(), _FileUse(path, _real(path), option)
    _refuse_source(target, guard)
    if os.path.exists(path) and not _identity(path):  # noqa: PTH110 (Path raises on a name that is too long)
        return  # any number of streams may go to /dev/null
    if signature and not _is_signed(path, signature):
        raise Error(f"{path} exists, and glowcfg did not write it. Move it, or choose another {option}.")
    other = guard.planned.setdefault(target.real, target)
    if other.role != option:
        raise Error(f"{other.role} and {option} would both write {path}. Choose another path.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose contents become `path` once the block ends well. Missing folders are made.

    A file keeps its permissions. A link is followed, and a pipe or a device such as /dev/null is written to,
    so that each stays what it is.
    """
    guard, target = current_guard(), _real(path)
    _refuse_source(_FileUse(path, target, "writing"), guard)
    draft = target.parent / f".glowcfg-{os.urandom(6).hex()}.tmp"
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as stream:
                yield stream
            return
        with suppress(FileExistsError):  # opening then says that it is not a directory
            target.parent.mkdir(parents=True)
        with _created_like(draft, target) as stream:
            yield stream
        draft.replace(target)
        guard.written.add(target)
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _created_like(draft: Path, target: Path) -> Iterator[BinaryIO]:
    """A new file that nobody can read, at any moment, who could not read `target`."""
    old = target.stat() if target.exists() else None
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
    with os.fdopen(descriptor, "wb") as stream:
        if old:
            mode = stat.S_IMODE(old.st_mode) & 0o777
            try:
                os.fchown(descriptor, -1, old.st_gid)
            except OSError:  # the rights of that group must not pass to ours
                mode &= ~stat.S_IRWXG
            with suppress(OSError):  # some file systems have no modes, and only root gives a file away
                os.fchmod(descriptor, mode)
                os.fchown(descriptor, old.st_uid, -1)
        yield stream


def _refuse_source(target: _FileUse, guard: FileGuard) -> None:
    identity = _identity(target.real)
    if identity is None:
        return
    for source in (guard.read.get(identity), *_program_files(target.real)):
        # The number of a file that was deleted may have gone to another.
        if source and _identity(source.real) == identity:
            raise _would_overwrite(target, source)


def _program_files(target: Path) -> list[_FileUse]:
    """The script that is running and, if `target` could be one of them, the modules that it has imported."""
    modules = list(sys.modules.values()) if target.suffix == ".py" else [sys.modules.get("__main__")]
    names = [getattr(module, "__dict__", {}).get("__file__") for module in modules]
    return [_FileUse(Path(name), Path(name), "the program's code") for name in names if isinstance(name, str)]


def _would_overwrite(target: _FileUse, source: _FileUse) -> Error:
    alias = "" if source.named == target.named else f", {source.named}"
    return Error(f"{target.role} {target.named} would overwrite {source.role}{alias}. Choose another path.")


def _is_signed(path: Path, signature: str) -> bool:
    """A file that is missing or empty counts too, since nothing is lost with it."""
    try:
        with path.open("rb") as stream:
            opening = stream.read(_SIGNED_WITHIN)
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
    return not opening or bool(re.search(signature.encode(), opening))


def _identity(path: Path) -> tuple[int, int] | None:
    """What all the names of a regular file have in common."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _real(path: Path) -> Path:
    try:
        return Path(os.path.realpath(path))
    except (OSError, ValueError) as error:
        raise Error(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None
