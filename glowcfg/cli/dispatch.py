"""Carries out a command line: help, Hydra's options, or a command."""

from typing import NoReturn

from glowcfg.cli.command import Command, Invocation
from glowcfg.cli.commands import inspection
from glowcfg.cli.option_parser import option_parser
from glowcfg.cli.output import spell_out_unwritable
from glowcfg.cli.program import GENERAL, Program, options_of, wants_help
from glowcfg.errors import Error, did_you_mean
from glowcfg.sources.command_line import Request


def run(program: Program, request: Request) -> int:
    """Carries out a line's command or general options, and returns the exit status."""
    spell_out_unwritable()
    composer, command = program.composer, program.command(request.command)
    if wants_help(request):
        if command:
            parser = option_parser(program.name, command.name, command.all_arguments, command.summary)
            print(parser.format_help(), end="")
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
    call = Invocation(options, config, composer, request, program.commands, tuple(program.subcommands))
    return command.run(call) or 0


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
