"""The glowcfg program."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from glowcfg.cli.commands import catalog
from glowcfg.cli.dispatch import run
from glowcfg.cli.guard import exiting_on_refusal, plain_warnings, quiet_endings
from glowcfg.cli.output import note
from glowcfg.cli.program import Program
from glowcfg.cli.projects import project_line
from glowcfg.composition.composer import composer_for
from glowcfg.files import guarding

DESCRIPTION = (
    "Shows where each setting came from, whether it did anything, and which one broke a run. With --tree or "
    "--app it works on your project. Otherwise it works on its own engine, which runs ONNX models."
)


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
        with quiet_endings(), exiting_on_refusal(), plain_warnings(), guarding():
            if list(arguments) in (["--version"], ["-version"]):
                print("glowcfg", import_module("importlib.metadata").version("glowcfg"), flush=True)
                return 0
            if line := project_line(arguments):
                status = line.run()
            else:
                program = glowcfg_program()
                with _logging_to_stderr():
                    status = run(program, program.read(arguments or ["--help"]))
            sys.stdout.flush()
            return status
    except SystemExit as ending:
        return int(ending.code or 0)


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
