"""Composes the settings of a Hydra program, by the program's own Hydra."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, Self

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig

from glowcfg.apps.paths import SearchEntry
from glowcfg.apps.tracing import project_of, traced
from glowcfg.apps.values import Evaluation
from glowcfg.composition.config import Config, config_of, snapshot_of
from glowcfg.composition.resolvers import Outside
from glowcfg.problems import Problems, warn
from glowcfg.sources.command_line import Request
from glowcfg.trees.composer import Tree, TreeComposer


class _HydraTree(Tree):
    #: What Hydra composed, in which the interpolations are resolved.
    config: DictConfig


class HydraComposer(TreeComposer):
    loader: ConfigLoader
    #: The working directory in which the program called its main function.
    workdir: Path

    @classmethod
    def of(cls, loader: ConfigLoader, config_name: str | None, workdir: Path, program: str) -> Self:
        entries = [SearchEntry(it.provider, it.scheme(), it.path) for it in loader.get_sources()]
        made = cls(project_of(entries, workdir, config_name, JobRuntime.instance().get("name")), program)
        made.loader, made.workdir = loader, workdir
        return made

    def merge(
        self,
        request: Request,
        problems: Problems,
        environ: Mapping[str, str] | None = None,
        *,
        options: Iterable[str] = (),
        needs_choices: bool = True,
    ) -> Tree:
        if request.files or request.folders:
            request = request.with_mistakes(
                ["a Hydra program takes no --config FILE, and one --config-dir for the whole command."]
            )
        if request.mistakes or any(word.style in ("gflags", "flagfile") for word in request.words):
            return super().merge(request, problems, environ, options=options, needs_choices=needs_choices)
        overrides = [word.typed[0] for word in request.words if word.style == "hydra"]
        mode = RunMode.RUN if needs_choices else RunMode.MULTIRUN  # which lets a group stay at ???
        try:
            with self._as_the_program():
                config = self.loader.load_configuration(self.config_name(request), overrides, mode)
        except Exception as error:  # a file's mistake may come as YAML's, OmegaConf's or Python's error
            own = Problems()
            tree = super().merge(request, own, environ, needs_choices=needs_choices)
            for message in own.messages or [_message_of(error)]:  # ours also name the line
                problems.add(None, message)
            return tree
        made = _HydraTree(*traced(self.project, request, config))
        made.config = config
        return made

    def resolve(self, tree: Tree, outside: Outside, *, with_hydra: bool = False) -> Config:
        """Ours tells what each interpolation reads, and OmegaConf gives the values."""
        ours = super().resolve(tree, outside, with_hydra=with_hydra)
        if not isinstance(tree, _HydraTree):
            return ours
        snapshot = snapshot_of(ours)
        values: Any = snapshot.values[""]
        written: Any = snapshot.root.written()
        written.pop("hydra", None)
        evaluation = Evaluation(asks_hydra_for_job=outside.withholds is None)  # as --resolve does
        with self._as_the_program():
            HydraConfig.instance().set_config(tree.config)
            values = {**values, **evaluation.members(tree.config, written, values)}
        for reason in evaluation.premature:
            warn(f"{reason} As in Hydra's --cfg job --resolve, it reads as None here.")
        return config_of(Config, snapshot._replace(values={"": values}))

    @contextmanager
    def _as_the_program(self) -> Iterator[None]:
        with chdir(self.workdir), redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
            yield


def _message_of(error: Exception) -> str:
    causes = [str(it) for it in (error, error.__cause__) if it and str(it)]
    kind = "" if isinstance(error, HydraException) else f"{type(error).__name__}: "
    lines = (line.strip().rstrip(".") for cause in causes for line in cause.splitlines())
    return f"Hydra cannot compose this: {kind}{'; '.join(dict.fromkeys(filter(None, lines)))}."
