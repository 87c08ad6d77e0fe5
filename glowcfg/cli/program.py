"""What a command line may hold, for glowcfg itself or for an application: commands and general options."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from glowcfg.cli.command import Argument, Command
from glowcfg.composition.composer import Composer
from glowcfg.sources.command_line import Options, Request, read_command_line

STRICT = "--strict"
#: The options of a sweep, and whether each takes a value.
SWEEP_OPTIONS = {"--multirun": False, "-m": False} | dict.fromkeys(
    ("--out", "--format", "--timeout", "--minimize", "--maximize", "--minimise", "--maximise"), True
)
INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")
HELP = Argument("--help", "-h", "-help", "--helpfull", "--helpshort", action="store_true")
GENERAL = (
    HELP,
    Argument("--cfg", "-c", choices=("job", "all")),
    Argument("--package", "-p"),
    Argument("--resolve", action="store_true"),
    Argument("--info", "-i", nargs="?", const="all", choices=INFO_TOPICS),
)


class Program(NamedTuple):
    composer: Composer[Any]
    commands: Sequence[Command]
    description: str = ""
    #: The positional arguments of the application's own work. None if there is none, but only commands.
    usage: str | None = None
    #: Whether glowcfg runs that work, and so can tell which settings it read.
    runs_main: bool = False
    #: What each positional argument is, by its name in `usage`.
    arguments: Mapping[str, str] = {}
    #: The summary of each of the application's own commands, or else the one that the line has chosen.
    subcommands: Mapping[str, str] = {}
    subcommand: str = ""

    @property
    def name(self) -> str:
        return self.composer.program

    def command(self, name: str | None) -> Command | None:
        return next((command for command in self.commands if command.name == name), None)

    def subcommand_in(self, arguments: Sequence[str]) -> str:
        """The application's own command that a line names, if any."""
        options = {**options_of(GENERAL), STRICT: False, **SWEEP_OPTIONS}
        words: dict[str, Options] = {it: {} for it in (*self.subcommands, *(it.name for it in self.commands))}
        word = read_command_line(arguments, self.composer.registry, options, words).command or ""
        return word if word in self.subcommands else ""

    def read(self, arguments: Sequence[str], known_only: bool = False) -> Request:
        by_command = {command.name: options_of(command.all_arguments) for command in self.commands}
        # Another parser may well have a --package or an --info of its own.
        general = dict(options_of([HELP] if known_only else GENERAL))
        if self.runs_main:
            general[STRICT] = False
        if self.usage is None:
            for options in by_command.values():
                general = {**options, **general}
        request = read_command_line(
            arguments, self.composer.registry, general, by_command, is_shared=known_only
        )
        return self.composer.settle(request)


def options_of(arguments: Sequence[Argument]) -> Options:
    return {name: it.takes for it in arguments for name in it.names if name.startswith("-")}


def wants_help(request: Request) -> bool:
    return any(option in HELP.names for option in request.options)
