"""Where a program's values come from: what the program says of itself, and what it was started with."""

import sys
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from glowcfg.composition.composer import Composer, composer_for
from glowcfg.composition.config import C
from glowcfg.composition.resolvers import Resolvers
from glowcfg.schema.registry import Naming, Registry
from glowcfg.sources.command_line import Request
from glowcfg.sources.deployment import Deployment
from glowcfg.sources.given import Given
from glowcfg.sources.text_file import Uses


class Sourcing(NamedTuple):
    name: str | None = None
    folders: tuple[Path, ...] = ()
    replacements: tuple[Given, ...] = ()
    resolvers: Resolvers = MappingProxyType({})
    deployment: Deployment = Deployment()
    naming: Naming = Naming()

    def composer(self, kind: type[C], registry: Registry) -> Composer[C]:
        composer = composer_for(kind, self.name or _program_name())
        return composer._replace(
            registry=registry.named(self.naming._replace(secrets_dir=self.deployment.secrets_dir)),
            folders=(*self.folders, *composer.folders),
            replacements=self.replacements,
            resolvers=self.resolvers,
            deployment=self.deployment,
        )


class Recipe(NamedTuple):
    """What it takes to compose a parsed configuration again."""

    request: Request
    known_only: bool
    environ: Mapping[str, str]
    #: The working directory of that time. None if it had been deleted.
    folder: Path | None
    uses: Uses

    @property
    def start(self) -> Path:
        """Where relative paths start. They stay as the user typed them, unless the program has moved."""
        return self.folder if self.folder and self.folder != working_directory() else Path()


def working_directory() -> Path | None:
    try:
        return Path.cwd()
    except OSError:
        return None


def _program_name() -> str:
    path = Path(sys.argv[0] if sys.argv and sys.argv[0] else "python")
    return path.parent.name if path.name == "__main__.py" else path.name
