"""What compiling a network did: each flag's effect, and the files that flags asked for."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from glowcfg.engine.flags import FlagKey
from glowcfg.files import FileGuard, current_guard, guarding, replacing

_logger = logging.getLogger("glowcfg.files")


@dataclass
class Journal:
    folder: Path = field(default_factory=Path)  # where relative file names go
    effects: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    keeps_files: bool = True  # false for a compile that the user did not ask for
    #: Kept, since runs write later and from any thread.
    guard: FileGuard = field(default_factory=current_guard)
    #: Tells the model from others whose graphs have its name. It takes time for one that has no file.
    model_mark: Callable[[], str] = str

    def acted(self, key: FlagKey, effect: str) -> None:
        """Say what the flag `key` did. A changed flag that nothing reports here is called inert."""
        self.effects[key] = effect

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """Write a file, whole or not at all. Any part of `name` from a model goes through `file_stem`."""
        if not self.keeps_files:
            with TemporaryFile() as discarded:
                yield discarded
            return
        path = self.folder / name
        with guarding(self.guard), replacing(path) as stream:
            yield stream
        if path not in self.files:
            self.files.append(path)

    def name_for_model(self, stem: str, suffix: str) -> str:
        """A name for a saved form of the model that spares any other's. The file must end with `model_mark`.

        Exporters give every graph the same name, so the stem alone does not tell two models apart.
        """
        name = stem + suffix
        if not self.keeps_files or _is_free_for(self.folder / name, self.model_mark()):
            return name
        own = f"{stem}-{self.model_mark()[-8:]}{suffix}"
        if self.folder / own not in self.files:
            _logger.warning("%s is not from this model, which is saved as %s instead.", name, own)
        return own


def _is_free_for(path: Path, mark: str) -> bool:
    try:
        if not path.is_file():
            return True
        with path.open("rb") as stream:
            stream.seek(max(stream.seek(0, os.SEEK_END) - 2 * len(mark), 0))
            ending = stream.read()
    except OSError:
        return False
    return not ending or mark.encode() in ending


def file_stem(name: str) -> str:
    """A name from a model, made safe as part of one file's name."""
    return re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)[:100] or "model"
