"""Runs a command line for glowcfg itself or for an application: help, Hydra's options and commands."""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from glowcfg.cli import inspection
from glowcfg.cli.command import Argument, Call, Command
from glowcfg.cli.output import spell_out_unwritable
from glowcfg.composition.command_line import CommandLine, Options, read_command_line
from glowcfg.composition.composer import Composer
from glowcfg.errors import Error, did_you_mean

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

    @property
    def name(self) -> str:
        return self.composer.program

    def command(self, name: str | None) -> Command | None:
        return next((command for command in self.commands if command.name == name), None)

    def read(self, arguments: Sequence[str], known_only: bool = False) -> CommandLine:
        by_command = {command.name: options_of(command.all_arguments) for command in self.commands}
        # Another parser may well have a --package or an --info of its own.
        general = dict(options_of([HELP] if known_only else GENERAL))
        for options in by_command.values() if self.usage is None else ():
            general = {**options, **general}
        return self.composer.settle(read_command_line(arguments, self.composer.registry, general, by_command))


def options_of(arguments: Sequence[Argument]) -> Options:
    return {name: it.takes for it in arguments for name in it.names if name.startswith("-")}


def wants_help(line: CommandLine) -> bool:
    return any(option in HELP.names for option in line.options)


def run(program: Program, line: CommandLine) -> int:
    """Carries out a line's command or general options, and returns the exit status."""
    spell_out_unwritable()
    composer, command = program.composer, program.command(line.command)
    if wants_help(line):
        if command:
            print(
                _parser(program, command.name, command.all_arguments, command.summary).format_help(), end=""
            )
        else:
            from glowcfg.cli import helptext  # late, since it imports rich

            helptext.print_help(program, line)
        return 0
    own = options_of(command.all_arguments) if command else {}
    general = [it for it in line.options if it.partition("=")[0] in options_of(GENERAL).keys() - own.keys()]
    asked = _parser(program, "", GENERAL).parse_args(general)
    line.options = [option for option in line.options if option not in general]
    if command is None and line.positionals and program.usage is None:
        _refuse_command(program, line)
    if asked.info or asked.cfg or asked.package or (command is None and not line.options):
        composition = composer.compose(line, complete=False, options=options_of(GENERAL))
        return inspection.answer_hydra_options(asked, composition, composer.search_path(line))
    return _run_command(program, command or inspection.CONFIG, line)


def _run_command(program: Program, command: Command, line: CommandLine) -> int:
    composer = program.composer
    parser = _parser(program, command.name, command.all_arguments)
    known = [*options_of(command.all_arguments), *options_of(GENERAL)]
    positionals = ["--", *line.positionals] if line.positionals else []
    try:
        options, extra = parser.parse_known_args([*line.options, *positionals])
        extra = [argument for argument in extra if argument != "--"]
        foreign = [option.partition("=")[0] for option in extra if option in line.options]
        line.mistakes += [f"{program.name} {command.name} has no option {option}." for option in foreign]
        extra = [argument for argument in extra if argument not in line.options]
        line.mistakes += composer.strays(line, extra)
    except Error as error:
        line.mistakes.append(str(error))
        extra = []
    is_wrong = bool(line.mistakes or extra)
    if is_wrong and command.sweeps(line):  # its values are lists, so only its names can be judged here
        line.words = [it for it in line.words if it.style == "gflags" and not composer.registry.find(it.name)]
    if command.composes or is_wrong:
        config = composer.compose(line, complete=False, options=known).config
    else:
        config = composer.kind._assemble(composer.registry, {})
    if extra:
        raise Error(composer.not_a_setting(line, extra[0]))
    return command.run(Call(options, config, composer, line, program.commands)) or 0


def _refuse_command(program: Program, line: CommandLine) -> NoReturn:
    first, names = line.positionals[0], [command.name for command in program.commands]
    if program.composer.strays(line, [first]):
        listed = f"The commands are {', '.join(names)}."
        is_setting = program.composer.registry.find(first) or not first.replace("-", "_").isidentifier()
        mistake = f"there is no command {first}.{did_you_mean(first, names)}"
        line.mistakes.append(
            f"{program.composer.not_a_setting(line, first) if is_setting else mistake} {listed}"
        )
    program.composer.compose(line, complete=False, options=options_of(GENERAL))
    raise Error(program.composer.not_a_setting(line, first))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}. See `{self.prog} --help`.")


def _parser(program: Program, command: str, arguments: Sequence[Argument], summary: str = "") -> _Parser:
    parser = _Parser(
        f"{program.name} {command}".strip(),
        description=summary,
        epilog=f"Settings may stand anywhere among these. `{program.name} --help` describes them.",
        add_help=False,
        allow_abbrev=False,
    )
    for argument in arguments:
        parser.add_argument(*argument.names, **argument.details)
    return parser
