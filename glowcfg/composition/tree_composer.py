"""Composes a Hydra project, which declares nothing."""

from typing import Self

from glowcfg.composition.composer import Composer
from glowcfg.composition.config import Config
from glowcfg.composition.project import Project
from glowcfg.schema.registry import Registry


class TreeComposer(Composer[Config]):
    project: Project

    def __new__(cls, project: Project, program: str) -> Self:
        made = super().__new__(cls, Config, program, Registry.open(), project.folders)
        made.project = project
        return made
