"""The inputs of a command: one batch, or a folder of them that is read one at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from glowcfg.engine.ir import Array, TensorSpec
from glowcfg.errors import InputError
from glowcfg.workflows.tensor_files import read_tensors


@dataclass(frozen=True)
class Batches:
    readers: Mapping[str, Callable[[], Mapping[str, Array]]]
    folder: Path | None = None

    @classmethod
    def of(cls, batch: Mapping[str, Array]) -> "Batches":
        return cls({"inputs": lambda: batch})

    @classmethod
    def stored(cls, path: Path, specs: Mapping[str, TensorSpec]) -> "Batches":
        """A `.npz` file, or each one in a folder, in the order of their names."""
        if not path.is_dir():
            return cls({path.name: partial(read_tensors, path, specs)})
        files = sorted(path.glob("[!.]*.[nN][pP][zZ]"))
        if not files:
            raise InputError(f"the folder {path} holds no .npz file.")
        return cls({file.name: partial(read_tensors, file, specs) for file in files}, path)

    def __len__(self) -> int:
        return len(self.readers)

    def __iter__(self) -> Iterator[Mapping[str, Array]]:
        return (read() for read in self.readers.values())

    def named(self) -> Iterator[tuple[str, Mapping[str, Array]]]:
        return zip(self.readers, self, strict=True)
