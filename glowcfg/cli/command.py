"""How a command is declared."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple

from glowcfg.composition.command_line import CommandLine
from glowcfg.composition.composer import C, Composer


class Argument:
    """A positional argument, or an option with at most one value, as argparse's `add_argument` takes it."""

    def __init__(self, *names: str, **details: Any) -> None:
        self.names, self.details = names, details

    @property
    def takes(self) -> bool | tuple[str, ...]:
        """Whether a value follows, or the words that may."""
        if self.details.get("nargs") == "?":
            return tuple(self.details.get("choices", ()))
        return self.details.get("action", "store") in ("store", "append")


class Call(NamedTuple, Generic[C]):
    """What a command is given."""

    #: The command's own arguments, and `format`.
    options: Namespace
    #: The settings on the command line, composed and checked.
    config: C
    composer: Composer[C]
    line: CommandLine
    commands: "Sequence[Command]"

    @property
    def wants_json(self) -> bool:
        return bool(self.options.format == "json")


class Command(NamedTuple):
    name: str
    summary: str
    #: Returns the exit status, or None for 0. It refuses by raising a glowcfg.Error.
    run: Callable[[Call[Any]], int | None]
    arguments: Sequence[Argument] = ()
    #: The choices of --format. The first is the default.
    formats: Sequence[str] = ("text", "json")
    #: False for a command that composes for itself. Its call's `config` then holds the defaults.
    composes: bool = True
    #: Whether a line's settings are a sweep's, and so cannot be judged as one configuration.
    sweeps: Callable[[CommandLine], bool] = lambda line: False

    @property
    def all_arguments(self) -> list[Argument]:
        form = Argument(
            "--format", choices=self.formats, default=self.formats[0], help="the form of the output"
        )
        return [*self.arguments, form]
