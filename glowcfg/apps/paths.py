"""The folders of a Hydra program's search path."""

import os
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import NamedTuple


class SearchEntry(NamedTuple):
    """An entry of Hydra's search path."""

    provider: str
    scheme: str
    path: str


def folders_of(entries: Iterable[SearchEntry], start: Path) -> tuple[Path, ...]:
    """Without Hydra's own. `start` is the working directory that the program gave to Hydra."""
    folders = (_folder_of(entry, start) for entry in entries if entry.provider != "hydra")
    return tuple(folder for folder in folders if folder and folder.is_dir())


def _folder_of(entry: SearchEntry, start: Path) -> Path | None:
    if entry.scheme == "file":
        return shown(start / entry.path)
    return folder_of_package(entry.path) if entry.scheme == "pkg" else None


def folder_of_package(name: str) -> Path | None:
    try:
        folder = resources.files(name.replace("/", ".").rstrip("."))
    except (ImportError, ValueError, TypeError):
        return None
    return shown(folder) if isinstance(folder, Path) else None


def shown(file: str | Path) -> Path:
    """From the working directory, if it lies within that."""
    path, here = Path(os.path.normpath(file)), Path.cwd()
    return path.relative_to(here) if path.is_relative_to(here) else path
