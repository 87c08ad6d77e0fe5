"""Where a value came from."""

from typing import Literal, NamedTuple

Kind = Literal[
    "default", "application", "option", "preset", "file", "environment", "argument", "flagfile", "python"
]


class Origin(NamedTuple):
    kind: Kind
    #: The source as its user knows it: `preset=fast`, `prod.flags:2`, an argument or a variable.
    source: str
    #: Anything else that helps to find it, such as the file and line of a preset.
    detail: str = ""

    def at(self, line: int) -> "Origin":
        """The origin of one line of the file that this one ends with."""
        if self.detail:
            return Origin(self.kind, self.source, f"{self.detail}:{line}")
        return Origin(self.kind, f"{self.source}:{line}")

    def __str__(self) -> str:
        prefix = {"argument": "command line ", "environment": "environment "}.get(self.kind, "")
        return f"{prefix}{self.source} ({self.detail})" if self.detail else f"{prefix}{self.source}"


class Assignment(NamedTuple):
    """One value that a flag was given."""

    origin: Origin
    value: object


DEFAULT = Origin("default", "default")
