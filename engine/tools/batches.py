"""The inputs of a command: one batch, or a folder of them that is read one at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from glowcfg.engine.ir import Array, TensorSpec
from glowcfg.engine.runtime.requests.inputs import admit, check_shapes
from glowcfg.engine.tools.tensor_files import read_tensors
from glowcfg.errors import InputError
from glowcfg.files import note_read


@dataclass(frozen=True)
class Batches:
    """Every batch that it gives suits the model, and is in the form that kernels take."""

    readers: Mapping[str, Callable[[], Mapping[str, Array]]]
    folder: Path | None = None

    @classmethod
    def given(
        cls, inputs: Mapping[str, Any] | Iterable[Mapping[str, Any]], specs: Mapping[str, TensorSpec]
    ) -> "Batches":
        if isinstance(inputs, Mapping) or not isinstance(inputs, Iterable):
            return cls({"inputs": partial(_admitted, inputs, specs)})
        # Copied, since a generator may fill the same arrays again for its next batch.
        copies = [{name: array.copy() for name, array in _admitted(each, specs).items()} for each in inputs]
        if not copies:
            raise InputError("the inputs hold no batch.")
        return cls({f"batch {index}": batch.copy for index, batch in enumerate(copies)})

    @classmethod
    def stored(cls, path: Path, specs: Mapping[str, TensorSpec]) -> "Batches":
        """A `.npz` file, or each one in a folder, in the order of their names."""
        files = files_in(path)
        for file in files or [path]:
            note_read(file, "the inputs")
        if not files:
            return cls({path.name: cache(partial(_read, path, specs))})
        return cls({file.name: partial(_read, file, specs) for file in files}, path)

    def __len__(self) -> int:
        return len(self.readers)

    def __iter__(self) -> Iterator[Mapping[str, Array]]:
        return (read() for read in self.readers.values())

    @property
    def first(self) -> Mapping[str, Array]:
        return next(iter(self))

    def named(self) -> Iterator[tuple[str, Mapping[str, Array]]]:
        return zip(self.readers, self, strict=True)

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Where there are several batches, says which one an error is about."""
        try:
            yield
        except InputError as error:
            if len(self) == 1:
                raise
            raise InputError(f"{self.folder / name if self.folder else name}: {error}") from None


def is_batch(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and not path.name.startswith(".")


def files_in(path: Path) -> list[Path]:
    """The `.npz` files of a folder. A path that is no folder has none."""
    try:
        files = [each for each in path.iterdir() if is_batch(each)]
    except OSError:  # reading it as a file will say what is wrong
        return []
    if not files:
        raise InputError(f"the folder {path} holds no .npz file.")
    return sorted(files)


def _admitted(batch: Mapping[str, Any], specs: Mapping[str, TensorSpec]) -> Mapping[str, Array]:
    arrays = admit(specs, batch)
    check_shapes(specs, {name: array.shape for name, array in arrays.items()})
    return arrays


def _read(path: Path, specs: Mapping[str, TensorSpec]) -> Mapping[str, Array]:
    return admit(specs, read_tensors(path, specs))
