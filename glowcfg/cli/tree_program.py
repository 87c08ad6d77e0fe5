"""The commands on a Hydra project, and `--tree`, which takes one from its files alone."""

from collections.abc import Sequence

from glowcfg.cli import catalog
from glowcfg.cli.command import Command
from glowcfg.cli.program import Program, run
from glowcfg.composition.project import Project
from glowcfg.composition.tree_composer import TreeComposer
from glowcfg.files import user_path


def tree_program(
    project: Project, more_commands: Sequence[Command] = (), composer: TreeComposer | None = None
) -> Program:
    return Program(composer or TreeComposer(project, "glowcfg"), [*catalog.COMMANDS, *more_commands])


def run_line(folder: str, arguments: list[str]) -> int:
    program = tree_program(Project((user_path(folder),)))
    return run(program, program.read(arguments))
