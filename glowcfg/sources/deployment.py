"""What a deployment sets around a program: secret files, dotenv files and variables, weakest first."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from glowcfg.errors import SettingsError
from glowcfg.problems import Problems
from glowcfg.schema.registry import Registry
from glowcfg.sources.environment import from_variables, variables_in
from glowcfg.sources.given import Given, GroupChoice
from glowcfg.sources.text_file import note_use


class Deployment(NamedTuple):
    secrets_dir: Path | None = None
    env_file: Path | None = None

    def within(self, folder: Path) -> "Deployment":
        """With its relative paths taken from a folder."""
        return Deployment(*(path and folder / path for path in self))

    def read(
        self,
        registry: Registry,
        environ: Mapping[str, str],
        problems: Problems,
        groups: Callable[[], Iterable[str]] = tuple,
        *,
        reads_variables: bool = True,
        judges_names: bool = True,
    ) -> tuple[list[GroupChoice], list[Given]]:
        """`judges_names` reports near misses, which takes a registry that has all the program's flags."""
        choices: list[GroupChoice] = []
        givens: list[Given] = []
        sets = []
        try:
            if self.secrets_dir and not _is_missing(self.secrets_dir):
                from glowcfg.sources.secrets_folder import from_secrets

                givens += from_secrets(self.secrets_dir, registry, problems, judges_names=judges_names)
            if self.env_file and not _is_missing(self.env_file):
                from glowcfg.sources.dotenv_file import from_dotenv  # late, since most programs have none

                sets.append(from_dotenv(self.env_file, environ, registry, problems))
        except SettingsError as error:
            problems.add(None, error)
        if reads_variables:
            sets.append(variables_in(environ, registry))
        for variables in sets:
            chosen, given = from_variables(variables, registry, problems, groups, judges_names=judges_names)
            choices += chosen
            givens += given
        return choices, givens


def _is_missing(path: Path) -> bool:
    """A path that may not be looked at is not missing. Reading it says what is wrong."""
    note_use(path)
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
