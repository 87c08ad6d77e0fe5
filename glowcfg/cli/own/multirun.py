"""`-m` on an application. Each point starts the same program again, and is handed its values as it parses."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from glowcfg.cli.dispatch import run
from glowcfg.cli.experiments.sweep_command import sweep_command
from glowcfg.cli.own.signature import Positionals
from glowcfg.cli.program import HELP, Program, options_of
from glowcfg.errors import SettingsError
from glowcfg.experiments.trials.hosting import RUNS
from glowcfg.experiments.trials.programs import App
from glowcfg.sources.command_line import read_command_line


def sweep_if_asked(
    program: Program, arguments: Sequence[str], known_only: bool, wanted: Positionals | None
) -> None:
    """Runs the sweep and exits, unless the `-m` on the line is something else."""
    composer = program.composer
    main = Path(getattr(sys.modules["__main__"], "__file__", sys.argv[0])).absolute()
    command = [sys.executable, *sys.orig_argv[1 : -len(arguments)]]
    sweep = sweep_command(App(program.name, main, composer, command, known_only, wanted))
    # Another parser may well have the other options for itself.
    ours = {
        **options_of([HELP]),
        **({"--multirun": False} if known_only else options_of(sweep.all_arguments)),
    }
    commands = {command.name: dict[str, bool]() for command in program.commands}
    request = composer.settle(read_command_line(arguments, composer.registry, ours, commands))
    given = {option.partition("=")[0] for option in request.options}
    if request.command or given & {*HELP.names} or not given & {"-m", "--multirun"}:
        return
    if sys.argv[0] in ("", "-", "-c") or sys.orig_argv[-len(arguments) :] != list(arguments):
        raise SettingsError(
            "a sweep starts this program again for each point, so -m and its settings must be on the "
            "program's own command line, and the program must be a file or a module."
        )
    request = request._replace(command=sweep.name, options=(*request.options, *_options_of_hosts()))
    raise SystemExit(run(Program(composer, [sweep]), request))


def _options_of_hosts() -> Iterator[str]:
    """`run --app` has taken these off the line."""
    for host in RUNS:
        if host.out:
            yield f"--out={host.out}"
        if host.strict:
            yield "--strict"
