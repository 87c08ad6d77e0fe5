"""Where a Hydra project's configs are."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from glowcfg.composition.resolvers import Resolvers
from glowcfg.sources.document import Document


class Project(NamedTuple):
    """A folder of files says only the first of these. The program itself knows the rest."""

    #: The config folder, and then those that plugins add.
    folders: tuple[Path, ...]
    #: The primary config, unless --config-name names another. None if the program has none.
    config_name: str | None = "config"
    #: What the ConfigStore holds, by names such as `db/mysql`. A file of the same name hides it.
    stored: Mapping[str, Document] = MappingProxyType({})
    #: Finds the folder of a `pkg://` in hydra.searchpath. None where no package may be imported.
    folder_of_package: Callable[[str], Path | None] | None = None
    resolvers: Resolvers = MappingProxyType({})
    #: What `hydra.job.name` is, unless a setting says otherwise.
    job_name: str | None = None
