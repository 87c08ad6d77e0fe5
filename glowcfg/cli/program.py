"""Runs a command line for glowcfg itself or for an application: help, Hydra's options and commands."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from glowcfg.cli.command import Argument, Call, Command
from glowcfg.cli.output import spell_out_unwritable
from glowcfg.composition.composer import Composer
from glowcfg.errors import Error, did_you_mean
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
        for options in by_command.values() if self.usage is None else ():
            general = {**options, **general}
        request = read_command_line(
            arguments, self.composer.registry, general, by_command, is_shared=known_only
        )
        return self.composer.settle(request)


def options_of(arguments: Sequence[Argument]) -> Options:
    return {name: it.takes for it in arguments for name in it.names if name.startswith("-")}


def wants_help(request: Request) -> bool:
    return any(option in HELP.names for option in request.options)


def run(program: Program, request: Request) -> int:
    """Carries out a line's command or general options, and returns the exit status."""
    from glowcfg.cli import inspection  # these are late, since an application's usual start needs neither
    from glowcfg.cli.option_parser import option_parser

    spell_out_unwritable()
    composer, command = program.composer, program.command(request.command)
    if wants_help(request):
        if command:
            print(
                option_parser(
                    program.name, command.name, command.all_arguments, command.summary
                ).format_help(),
                end="",
            )
        else:
            from glowcfg.cli import helptext  # late, since it imports rich

            helptext.print_help(program, request)
        return 0
    own = options_of(command.all_arguments) if command else {}
    general = [
        it for it in request.options if it.partition("=")[0] in options_of(GENERAL).keys() - own.keys()
    ]
    asked = option_parser(program.name, "", GENERAL).parse_args(general)
    request = request._replace(options=tuple(option for option in request.options if option not in general))
    if command is None and request.positionals and program.usage is None:
        _refuse_command(program, request)
    if asked.info or asked.cfg or asked.package or (command is None and not request.options):
        composition = composer.compose(request, complete=False, options=options_of(GENERAL))
        return inspection.answer_hydra_options(asked, composition, composer.search_path(request))
    return _run_command(program, command or inspection.CONFIG, request)


def _run_command(program: Program, command: Command, request: Request) -> int:
    from glowcfg.cli.option_parser import option_parser

    composer = program.composer
    parser = option_parser(program.name, command.name, command.all_arguments)
    known = [*options_of(command.all_arguments), *options_of(GENERAL)]
    positionals = ["--", *request.positionals] if request.positionals else []
    try:
        options, extra = parser.parse_known_args([*request.options, *positionals])
        extra = [argument for argument in extra if argument != "--"]
        foreign = [option.partition("=")[0] for option in extra if option in request.options]
        request = request.with_mistakes(
            f"{program.name} {command.name} has no option {it}." for it in foreign
        )
        extra = [argument for argument in extra if argument not in request.options]
        request = request.with_mistakes(composer.strays(request, extra))
    except Error as error:
        request = request.with_mistakes([str(error)])
        extra = []
    is_wrong = bool(request.mistakes or extra)
    if is_wrong and command.sweeps(request):  # its values are lists, so only its names can be judged here
        request = request.with_words(
            it for it in request.words if it.style == "gflags" and not composer.registry.locate(it.name)
        )
    if command.composes or is_wrong:
        config = composer.compose(request, complete=False, options=known).config
    else:
        config = composer.defaults()
    if extra:
        raise Error(composer.not_a_setting(request, extra[0]))
    return (
        command.run(Call(options, config, composer, request, program.commands, tuple(program.subcommands)))
        or 0
    )


def _refuse_command(program: Program, request: Request) -> NoReturn:
    first, names = request.positionals[0], [command.name for command in program.commands]
    if program.composer.strays(request, [first]):
        listed = f"The commands are {', '.join(names)}."
        is_setting = program.composer.registry.find(first) or not first.replace("-", "_").isidentifier()
        mistake = f"there is no command {first}.{did_you_mean(first, names)}"
        mistake = program.composer.not_a_setting(request, first) if is_setting else mistake
        request = request.with_mistakes([f"{mistake} {listed}"])
    program.composer.compose(request, complete=False, options=options_of(GENERAL))
    raise Error(program.composer.not_a_setting(request, first))
