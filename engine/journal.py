"""What compiling a network did: each flag's effect, and the files that flags asked for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from glowcfg.files import replacing


@dataclass
class Journal:
    folder: Path = field(default_factory=Path)  # where relative file names go
    effects: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    keeps_files: bool = True  # false for a compile that the user did not ask for

    def acted(self, key: str, effect: str) -> None:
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
        with replacing(path) as stream:
            yield stream
        if path not in self.files:
            self.files.append(path)


def file_stem(name: str) -> str:
    """A name from a model, made safe as part of one file's name."""
    return re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)[:100] or "model"
