"""Collecting the mistakes of one call, so that the user sees them all at once."""

import sys
import warnings

from glowcfg.errors import SettingsError
from glowcfg.origin import Origin
from glowcfg.phrases import printable


class SettingsWarning(UserWarning):
    """A setting was accepted, but is probably not what its author meant."""


def warn(message: str) -> None:
    """Issues a SettingsWarning that points at the nearest caller outside glowcfg."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("glowcfg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), SettingsWarning, stacklevel=level)


def located(where: Origin | str | None, message: object) -> str:
    """The message after its file and line or its variable. An argument or a call needs no such pointer."""
    if where is None or (isinstance(where, Origin) and where.kind in ("argument", "python", "default")):
        return str(message)
    return f"{where}: {message}"


class Problems:
    #: A file full of nonsense is given up on.
    LIMIT = 1000

    def __init__(self) -> None:
        self.messages: list[str] = []
        #: How often one was added. A message that comes twice is kept once.
        self.count = 0

    @property
    def are_few(self) -> bool:
        """Whether there is still time to look for the nearest name, which is slow."""
        return len(self.messages) < 30

    def add(self, where: Origin | str | None, message: object) -> None:
        self.count += 1
        for text in getattr(message, "mistakes", None) or [message]:
            line = printable(located(where, text))
            if line not in self.messages:
                self.messages.append(line)
        if len(self.messages) >= self.LIMIT:
            raise Mistakes([*self.messages[: self.LIMIT], f"Stopped after {self.LIMIT} mistakes."])

    def refuse(self) -> None:
        """Raises the mistakes, if there are any."""
        if self.messages:
            raise Mistakes(self.messages)


class Mistakes(SettingsError):
    """One error for several mistakes."""

    def __init__(self, mistakes: list[str]) -> None:
        super().__init__(mistakes)
        self.mistakes = mistakes

    def __str__(self) -> str:
        if len(self.mistakes) == 1:
            return self.mistakes[0]
        return "\n  - ".join([f"{len(self.mistakes)} mistakes in the settings:", *self.mistakes])
