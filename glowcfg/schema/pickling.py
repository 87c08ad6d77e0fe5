"""Pickling flags that were defined singly. Their validators are often lambdas, which pickle cannot take."""

import importlib
from typing import Any

from glowcfg.errors import SettingsError
from glowcfg.schema.definition import Definition

_CODE_OPTIONS = ("validate", "parser", "needs")
_Reference = tuple[str, int, str]
_WITH_CODE: dict[_Reference, Definition] = {}


def remember(definition: Definition) -> None:
    if definition.options.keys() & _CODE_OPTIONS:
        _WITH_CODE[_reference(definition)] = definition


def picklable(definition: Definition) -> object:
    """The definition, or if it holds code, a pointer to it like pickle's own to a function."""
    reference = _reference(definition)
    return _Pointer(reference, without_code(definition)) if reference in _WITH_CODE else definition


def without_code(definition: Definition) -> Definition:
    options: Any = {name: it for name, it in definition.options.items() if name not in _CODE_OPTIONS}
    return definition._replace(options=options)


def _reference(definition: Definition) -> _Reference:
    # multiprocessing runs a child's main module under another name.
    return definition.place.module.replace("__mp_main__", "__main__"), definition.place.line, definition.key


class _Pointer:
    def __init__(self, reference: _Reference, bare: Definition) -> None:
        self.reference, self.bare = reference, bare

    def __reduce__(self) -> tuple[object, ...]:
        return _follow, (*self.reference, self.bare)


def _follow(module: str, line: int, key: str, bare: Definition) -> Definition:
    if module == "__main__":  # a worker may not have run that line, and cannot import it
        return _WITH_CODE.get((module, line, key), bare)
    if (module, line, key) not in _WITH_CODE:
        importlib.import_module(module)
    if (module, line, key) not in _WITH_CODE:
        raise SettingsError(f"cannot unpickle the flag {key}: line {line} of {module} no longer defines it.")
    return _WITH_CODE[module, line, key]
