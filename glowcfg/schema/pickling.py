"""Pickling flags that were defined singly. Their validators are often lambdas, which pickle cannot take."""

import importlib

from glowcfg.errors import SettingsError
from glowcfg.schema.definition import Definition

_Reference = tuple[str, int, str]
_WITH_CODE: dict[_Reference, Definition] = {}


def remember(definition: Definition) -> None:
    if "validate" in definition.options or "parser" in definition.options:
        _WITH_CODE[_reference(definition)] = definition


def picklable(definition: Definition) -> object:
    """The definition, or if it holds code, a pointer to it like pickle's own to a function."""
    reference = _reference(definition)
    return _Pointer(reference) if reference in _WITH_CODE else definition


def _reference(definition: Definition) -> _Reference:
    # multiprocessing runs a child's main module under another name.
    return definition.place.module.replace("__mp_main__", "__main__"), definition.place.line, definition.key


class _Pointer:
    def __init__(self, reference: _Reference) -> None:
        self.reference = reference

    def __reduce__(self) -> tuple[object, ...]:
        return _follow, self.reference


def _follow(module: str, line: int, key: str) -> Definition:
    if (module, line, key) not in _WITH_CODE:
        importlib.import_module(module)
    if (module, line, key) not in _WITH_CODE:
        raise SettingsError(f"cannot unpickle the flag {key}: line {line} of {module} no longer defines it.")
    return _WITH_CODE[module, line, key]
