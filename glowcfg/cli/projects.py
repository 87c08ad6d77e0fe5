"""The options with which the glowcfg command turns from its own flags to someone else's project."""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from glowcfg import collector
from glowcfg.errors import SettingsError

#: The module whose `run_line(value, arguments)` carries out a line that has the option. It is imported late.
_RUNNERS = {
    "--tree": "glowcfg.cli.tree.commands",
    "--app": "glowcfg.cli.app.commands",
    "--command": "glowcfg.cli.experiments.bisect_command",
}


class ProjectLine(NamedTuple):
    option: str
    value: str
    #: All the other arguments, as they were typed.
    arguments: list[str]

    def run(self) -> int:
        runner = collector.paused(import_module)(_RUNNERS[self.option])
        status: int = runner.run_line(self.value, self.arguments)
        return status


def project_line(arguments: Sequence[str]) -> ProjectLine | None:
    """None for a line that names no project. The option may stand anywhere before a `--`."""
    waiting, others, named = iter(arguments), [], []
    for argument in waiting:
        option, equals, value = argument.partition("=")
        if option in _RUNNERS:
            named.append((option, value if equals else next(waiting, "")))
        else:
            others.append(argument)
        if argument == "--":
            others += waiting
    if not named:
        return None
    option, value = named[0]
    if len(named) > 1:
        raise SettingsError(f"{option} and {named[1][0]} each name a project. Give only one.")
    if not value or value.startswith("--"):
        raise SettingsError(f"{option} needs a value, as in {option}=VALUE.")
    return ProjectLine(option, value, others)
