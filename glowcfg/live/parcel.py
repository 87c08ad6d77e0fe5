"""One program's flags on their way to a worker.

Each piece is pickled by itself. A worker may lack some of its parent's classes and functions, such as those
under `if __name__ == "__main__"`, and must get all the rest. It never takes a default for a value it lacks.
"""

import io
import os
import pickle
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from types import FunctionType
from typing import Any, NamedTuple

from glowcfg.composition.config import Config, libraries_in, snapshot_of
from glowcfg.composition.snapshot import Snapshot
from glowcfg.live.execution import parents_name
from glowcfg.live.sourcing import Recipe, Sourcing
from glowcfg.reads.ledger import ReadLedger
from glowcfg.schema.definition import REQUIRED, Definition
from glowcfg.schema.hooks import unobserved
from glowcfg.schema.pickling import without_code
from glowcfg.schema.registry import Registry
from glowcfg.sources.given import Given

Dumps = Callable[[object], bytes]


class Holdings(NamedTuple):
    """What a program's flags are at one moment."""

    config: Config
    #: What parsing returned beside the configuration. None if the program has not parsed.
    arguments: Sequence[str] | None
    sourcing: Sourcing
    recipe: Recipe | None
    set_by_python: dict[str, Given]
    ledger: ReadLedger | None


class Parcel:
    def __init__(self, held: Holdings, dumps: Dumps) -> None:
        """`dumps` pickles classes and functions in the way that the worker's tasks do."""
        snapshot = snapshot_of(held.config)
        kinds = [kind for kind in type(held.config).__mro__ if issubclass(kind, Config)]
        theirs = {key for library in libraries_in(kinds[0]) for key in library.flags}
        own = [flag for flag in snapshot.registry.flags.values() if flag.key not in theirs]
        self.arguments, self.ledger, self._name = held.arguments, held.ledger, _name_of(kinds[0])
        with unobserved():
            self._kinds = [_packed(kind, dumps) for kind in kinds]
            self._definitions = {it.key: [_packed(form, dumps) for form in _forms(it)] for it in own}
            self._values = dict.fromkeys(snapshot.registry.flags, b"")
            self._values |= {key: _packed(value, dumps) for key, value in snapshot.values.items()}
            self._resolvers = {name: _packed(it, dumps) for name, it in held.sourcing.resolvers.items()}
            stream = io.BytesIO()
            _SettingsPickler(stream, dumps).dump(
                (
                    snapshot._replace(registry=Registry(), values={}),
                    held.sourcing._replace(resolvers={}),
                    held.recipe and held.recipe._replace(environ={}),
                    held.set_by_python,
                )
            )
        self._settings = stream.getvalue()

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def is_of(self, kind: type) -> bool:
        return _name_of(kind) == self._name

    def kind(self, known: type[Config]) -> type[Config]:
        """The parent's class of flags, or the nearest of its bases that is to be had here."""
        exact: type[Config] | None = _first_of(self._kinds[:1])
        return exact or (known if self.is_of(known) else _first_of(self._kinds[1:]))

    def definitions(self, is_known: Callable[[str], bool]) -> list[Definition]:
        found = (_first_of(forms) for key, forms in self._definitions.items() if not is_known(key))
        return [definition for definition in found if definition]

    def value(self, key: str) -> object:
        return _first_of([self._values[key]], REQUIRED)

    def values(self) -> dict[str, object]:
        values = {key: self.value(key) for key in self._values}
        return {key: value for key, value in values.items() if value is not REQUIRED}

    def settings(self) -> tuple[Snapshot, Sourcing, Recipe | None, dict[str, Given]]:
        """The snapshot has its tree, but as yet no flags and no values."""
        snapshot, sourcing, recipe, set_by_python = _WorkerUnpickler(io.BytesIO(self._settings)).load()
        resolvers = {name: found for name, it in self._resolvers.items() if (found := _first_of([it]))}
        snapshot.outside.environ, snapshot.outside.resolvers = dict(os.environ), resolvers
        recipe = recipe and recipe._replace(environ=dict(os.environ))
        return snapshot, sourcing._replace(resolvers=resolvers), recipe, set_by_python


def _name_of(kind: type) -> tuple[str, str]:
    return parents_name(kind.__module__), kind.__qualname__


def _forms(definition: Definition) -> list[Definition]:
    bare = without_code(definition)
    return [definition] if len(bare.options) == len(definition.options) else [definition, bare]


def _packed(piece: object, dumps: Dumps) -> bytes:
    try:
        return dumps(piece)
    except Exception:  # pickling runs the program's own code, which may raise anything
        return b""


def _first_of(pieces: Sequence[bytes], otherwise: object = None) -> Any:
    """The first that this process can unpickle."""
    for piece in pieces:
        with suppress(Exception):
            return _WorkerUnpickler(io.BytesIO(piece)).load()
    return otherwise


class _SettingsPickler(pickle.Pickler):
    """Settings from Python may hold the program's own objects. One that cannot arrive becomes its text."""

    def __init__(self, stream: io.BytesIO, dumps: Dumps) -> None:
        super().__init__(stream)
        self._dumps = dumps

    def reducer_override(self, piece: object) -> Any:
        kind = piece if isinstance(piece, type | FunctionType) else type(piece)
        if kind.__module__.partition(".")[0] in ("glowcfg", "builtins", "copyreg", "pathlib", "time"):
            return NotImplemented
        text = piece.name if isinstance(piece, Enum) else str(piece)
        return _first_of, ([_packed(piece, self._dumps)], text)


class _WorkerUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """While the main module is being imported, it has only its other name."""
        if module == "__main__" and "__mp_main__" in sys.modules:
            module = "__mp_main__"
        return super().find_class(module, name)
