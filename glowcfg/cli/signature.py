"""The positional arguments that an application's main function takes after its configuration."""

import inspect
from collections.abc import Callable


class Positionals:
    def __init__(self, function: Callable[..., object]) -> None:
        parameters = [
            parameter
            for parameter in inspect.signature(function).parameters.values()
            if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
        ]
        if not parameters:
            raise TypeError(f"{function.__name__} must take the configuration as its first parameter")
        self._rest = [it for it in parameters if it.kind is it.VAR_POSITIONAL]
        self._named = [it for it in parameters[1:] if it not in self._rest]
        self.description = inspect.getdoc(function) or ""

    @property
    def usage(self) -> str:
        words = [it.name.upper() if it.default is it.empty else f"[{it.name.upper()}]" for it in self._named]
        return " ".join([*words, *(f"[{it.name.upper()}...]" for it in self._rest)])

    def lacking(self, arguments: list[str]) -> list[str]:
        unfilled = self._named[len(arguments) :]
        return [f"the argument {it.name.upper()} is missing." for it in unfilled if it.default is it.empty]

    def surplus(self, arguments: list[str]) -> list[str]:
        return [] if self._rest else arguments[len(self._named) :]
