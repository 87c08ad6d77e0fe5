"""Where the trials of an experiment go."""

import itertools
import re
from pathlib import Path

from glowcfg.errors import Error


def default_folder(subject: str, suffix: str) -> Path:
    """That of an experiment on a model or a program."""
    name = re.sub(r"[^\w-]+", "-", Path(subject).stem).strip("-")[:40]
    return Path("multirun", f"{name}-{suffix}")


def unused_folder(wanted: Path) -> Path:
    """Makes that folder or, if it is taken, one with `-2` or a later number after its name."""
    folder, numbers = wanted, itertools.count(2)
    try:
        wanted.parent.mkdir(parents=True, exist_ok=True)
        while not _is_made(folder):
            folder = wanted.with_name(f"{wanted.name}-{next(numbers)}")
    except OSError as error:
        raise Error(f"cannot make the folder {folder}: {error.strerror}") from None
    return folder


def _is_made(folder: Path) -> bool:
    try:
        folder.mkdir()
    except FileExistsError:
        return False
    return True
