"""The commands that show the settings of the program that `--app` names. Its `main` is not called."""

from glowcfg.apps.composer import HydraComposer
from glowcfg.apps.loading import open_app, search_options
from glowcfg.apps.script import Script
from glowcfg.cli.commands.catalog import APPLICATION_COMMANDS
from glowcfg.cli.dispatch import run
from glowcfg.cli.program import Program
from glowcfg.cli.tree.commands import tree_program

DESCRIPTION = (
    "Shows a program's settings, and where each value comes from. To start it, there are also the commands "
    "`run [--out DIR] [--strict]`, `replay`, `bisect`, `sweep` and `tune`."
)


def run_line(script: Script, arguments: list[str]) -> int:
    composer = open_app(script, arguments)
    if isinstance(composer, HydraComposer):
        program = tree_program(composer.project, composer=composer)
        arguments = search_options(arguments)[1]  # the program's Hydra has taken them
    else:
        program = Program(composer, APPLICATION_COMMANDS)
    program = program._replace(description=DESCRIPTION)
    return run(program, program.read(arguments))
