"""How a command is declared."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from glowcfg.composition.composer import Composer
from glowcfg.composition.config import C
from glowcfg.sources.command_line import Request

if TYPE_CHECKING:
    from argparse import Namespace


class Argument:
    """A positional argument, or an option with at most one value, as argparse's `add_argument` takes it."""

    def __init__(self, *names: str, suggestions: Sequence[str] = (), **details: Any) -> None:
        """Completion offers the `suggestions`, though other values are taken too."""
        self.names, self.suggestions, self.details = names, suggestions, details

    @property
    def takes(self) -> bool | tuple[str, ...]:
        """Whether a value follows, or the words that may."""
        if self.details.get("nargs") == "?":
            return tuple(self.details.get("choices", ()))
        return self.details.get("action", "store") in ("store", "append")


class Invocation(NamedTuple, Generic[C]):
    """What a command is given."""

    #: The command's own arguments, and `format`.
    options: "Namespace"
    #: The settings on the command line, composed and checked.
    config: C
    composer: Composer[C]
    request: Request
    commands: "Sequence[Command]"
    #: The words of the application's own commands.
    subcommands: Sequence[str] = ()

    @property
    def wants_json(self) -> bool:
        return bool(self.options.format == "json")


class Command(NamedTuple):
    name: str
    summary: str
    #: Returns the exit status, or None for 0. It refuses by raising a glowcfg.Error.
    run: Callable[[Invocation[Any]], int | None]
    arguments: Sequence[Argument] = ()
    #: The choices of --format. The first is the default.
    formats: Sequence[str] = ("text", "json")
    #: False for a command that composes for itself. Its call's `config` then holds the defaults.
    composes: bool = True
    #: Whether a request's settings are a sweep's, and so cannot be judged as one configuration.
    sweeps: Callable[[Request], bool] = lambda request: False

    @property
    def all_arguments(self) -> list[Argument]:
        form = Argument(
            "--format", choices=self.formats, default=self.formats[0], help="the form of the output"
        )
        return [*self.arguments, form]
