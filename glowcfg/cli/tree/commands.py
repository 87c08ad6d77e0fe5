"""The commands on a Hydra project, and `--tree`, which takes one from its files alone."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glowcfg import collector
from glowcfg.cli.command import Argument, Command, Invocation
from glowcfg.cli.commands.file_commands import COMPLETION, DIFF, SCHEMA, VALIDATE
from glowcfg.cli.commands.inspection import CONFIG, EXPLAIN, FLAGS, GROUPS, subject_of
from glowcfg.cli.dispatch import run
from glowcfg.cli.output import console
from glowcfg.cli.program import INFO_TOPICS, Program, wants_help
from glowcfg.composition.search_path import children_of
from glowcfg.errors import SettingsError
from glowcfg.files import user_path
from glowcfg.sources.command_line import Request
from glowcfg.trees.composer import TreeComposer
from glowcfg.trees.library import TreeSearchPath
from glowcfg.trees.project import Project

DESCRIPTION = "Shows a Hydra project's settings, and where each value comes from."
_USUAL_FOLDERS = ("conf", "config", "configs")
_RUNNING = ("run", "replay", "bisect", "sweep", "tune")
_RESOLVE = Argument("--resolve", action="store_true", help="make it an error that a value cannot be resolved")
_HYDRAS_OPTIONS = [
    Argument("--resolve", action="store_true", help="replace each ${...}, or say why that is not possible"),
    Argument("--cfg", "-c", choices=("job", "hydra", "all"), help="whose settings to print"),
    Argument("--package", "-p", metavar="KEY", help="print only what is under this key"),
    Argument("--info", "-i", nargs="?", const="all", choices=INFO_TOPICS, help="list the files that apply"),
]


def _config(call: Invocation[Any]) -> int | None:
    if call.options.info:
        from glowcfg.cli.commands import views

        search = call.composer.search_path(call.request)
        views.draw_info(console(), call.options.info, subject_of(call).layers, search)
    return CONFIG.run(call) if call.options.info in (None, "all", "config") else None


def _validate(call: Invocation[Any]) -> None:
    from glowcfg.cli.tree.validation import validate

    validate(call)


#: Each composes for itself, since it needs the tree from which a configuration was made.
COMMANDS = [
    command._replace(composes=False)
    for command in (
        FLAGS._replace(arguments=[*FLAGS.arguments, _RESOLVE]),
        GROUPS._replace(summary="List the groups, their options and which are chosen."),
        CONFIG._replace(
            summary="Print the composed tree, as Hydra's --cfg job does.",
            run=_config,
            arguments=[*CONFIG.arguments, *_HYDRAS_OPTIONS],
            formats=("text", "json", "yaml"),
        ),
        EXPLAIN._replace(
            summary="Show who set a key or a subtree, what it reads and what reads it.",
            arguments=[Argument("flag", metavar="KEY", help="a dotted key"), _RESOLVE],
        ),
        DIFF._replace(
            summary="Compare two lists of overrides, or two runs, by meaning.",
            arguments=[
                Argument(
                    "sides",
                    nargs="*",
                    metavar="A B",
                    help="each overrides in quotes, a run folder or a record",
                ),
                _RESOLVE,
            ],
        ),
        VALIDATE._replace(
            summary="Compose each primary config with each option, and report what is wrong.",
            run=_validate,
            arguments=[Argument("files", nargs="*", metavar="FILE", help="report only on these files")],
        ),
        SCHEMA,
        COMPLETION,
    )
]


class TreeProgram(Program):
    def read(self, arguments: Sequence[str], known_only: bool = False) -> Request:
        """A line without a command, such as Hydra's own `--cfg job`, asks for the configuration."""
        request = super().read(arguments, known_only)
        if request.command or request.positionals or wants_help(request):
            return request
        return request._replace(command=CONFIG.name)


def tree_program(
    project: Project, more_commands: Sequence[Command] = (), composer: TreeComposer | None = None
) -> Program:
    return TreeProgram(composer or TreeComposer(project, "glowcfg"), [*COMMANDS, *more_commands], DESCRIPTION)


def run_line(folder: str, arguments: list[str]) -> int:
    program = tree_program(Project((_tree_at(user_path(folder)),)))
    if any(argument.partition("=")[0] in ("--config-path", "-cp") for argument in arguments):
        raise SettingsError(
            "--tree takes the place of Hydra's --config-path. Give that folder to --tree, or add it with "
            "--config-dir."
        )
    request = program.read(arguments)
    if request.command is None and request.positionals and request.positionals[0] in _RUNNING:
        raise SettingsError(
            f"{request.positionals[0]} runs the program, and --tree runs no code. Use --app FILE.py instead."
        )
    # Only `validate` composes often enough to leave much garbage.
    runner = run if request.command == VALIDATE.name else collector.paused(run)
    return runner(program, request)


def _tree_at(folder: Path) -> Path:
    if os.path.isfile(folder):  # noqa: PTH113 (Path raises on a name that is too long)
        fix = f"--tree {folder.parent} --config-name {folder.stem}"
        fix = f"--app {folder}" if folder.suffix == ".py" else fix
        raise SettingsError(f"--tree takes a folder of configs, but {folder} is a file. Try {fix}.")
    if not os.path.isdir(folder):  # noqa: PTH112
        raise SettingsError(f"--tree takes a folder of configs, but there is no folder {folder}.")
    if not any(path.suffix == ".yaml" for path in children_of(folder)):
        for inner in (folder / name for name in _USUAL_FOLDERS):
            if (
                any(path.suffix == ".yaml" for path in children_of(inner))
                and folder.name not in _USUAL_FOLDERS
            ):
                raise SettingsError(f"{folder} is no Hydra tree, but holds one. Try --tree {inner}.")
        if not any(TreeSearchPath([folder], {}).files()):
            raise SettingsError(f"{folder} is no Hydra tree: it holds no YAML file.")
    return folder
