"""The glowcfg program."""

import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from glowcfg.cli.commands import catalog
from glowcfg.cli.dispatch import run
from glowcfg.cli.guard import exiting_on_error, plain_warnings, quiet_endings
from glowcfg.cli.output import note
from glowcfg.cli.program import Program
from glowcfg.cli.projects import project_line
from glowcfg.composition.composer import composer_for
from glowcfg.composition.search_path import PRESET
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.files import guarding
from glowcfg.schema.registry import Registry
from glowcfg.sources.command_line import Request

DESCRIPTION = (
    "Shows where each setting came from, whether it did anything, and which one broke a run. With --tree or "
    "--app it works on your project. Otherwise it works on its own engine, which runs ONNX models."
)
_OTHER_PROJECTS = "These are the engine's flags. For a project of your own, give --tree DIR or --app FILE.py."


def glowcfg_program() -> Program:
    # Late, since a line that names another project needs none of them.
    from glowcfg.engine.commands import (
        comparison_commands,
        device_command,
        diagnosis_commands,
        experiment_commands,
        export_command,
        model_commands,
        passes_command,
    )
    from glowcfg.engine.flags import GlowConfig

    # A later command replaces an earlier one of the same name.
    modules = (
        catalog,
        comparison_commands,
        model_commands,
        diagnosis_commands,
        export_command,
        passes_command,
        device_command,
    )
    listed = (command for module in (*modules, experiment_commands) for command in module.COMMANDS)
    commands = {command.name: experiment_commands.with_multirun(command) for command in listed}
    return Program(composer_for(GlowConfig, "glowcfg"), list(commands.values()), DESCRIPTION)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with quiet_endings(), exiting_on_error(), plain_warnings(), guarding():
            if list(arguments) in (["--version"], ["-version"]):
                print("glowcfg", import_module("importlib.metadata").version("glowcfg"), flush=True)
                return 0
            if line := project_line(arguments):
                status = line.run()
            else:
                with _logging_to_stderr():
                    status = _run_on_engine(arguments or ["--help"])
            sys.stdout.flush()
            return status
    except SystemExit as ending:
        return int(ending.code or 0)


def _run_on_engine(arguments: Sequence[str]) -> int:
    program = glowcfg_program()
    request = program.read(arguments)
    try:
        return run(program, request)
    except SettingsError as error:
        if _seems_meant_for_a_project(request, program.composer.registry):
            raise SettingsError(f"{error}\n{_OTHER_PROJECTS}") from None
        raise


def _seems_meant_for_a_project(request: Request, registry: Registry) -> bool:
    """Whether a line that only inspects has a primary config, or a name that is like none of the engine's."""
    if request.command not in ("flags", "groups", "config", "explain"):
        return False
    names = [word.name for word in request.words if word.style == "hydra"]
    if request.command == "explain":
        names += request.positionals
    known = [*registry.groups, PRESET, *(key.rpartition(".")[2] for key in registry.flags)]
    foreign = {re.split("[./@]", name)[0] for name in names if not registry.locate(name)} - set(known)
    return bool(request.config_name) or any(not did_you_mean(name[:100], known) for name in foreign)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage(), "warning" if record.levelno >= logging.WARNING else "")


@contextmanager
def _logging_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("glowcfg"), _Notes()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
