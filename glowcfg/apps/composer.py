"""Composes the settings of a Hydra program, by the program's own Hydra."""

import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout
from enum import Enum
from pathlib import Path
from typing import Any, Self

from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, errors

from glowcfg.apps.paths import SearchEntry
from glowcfg.apps.tracing import project_of, traced
from glowcfg.composition.config import Config, config_of, snapshot_of
from glowcfg.composition.interpolation import Unresolved, unresolved_in
from glowcfg.composition.resolvers import Outside
from glowcfg.composition.templates import Lack, Unresolvable
from glowcfg.composition.tree_composer import Tree, TreeComposer
from glowcfg.limits import MAX_DEPTH
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.node import MISSING
from glowcfg.sources.command_line import Request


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
        with self._as_the_program():
            HydraConfig.instance().set_config(tree.config)
            values = {**values, **_resolved(tree.config, written, values, 0)}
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


def _resolved(config: Any, written: Any, ours: object, depth: int) -> Any:
    """Each leaf is resolved by itself, so that one that fails leaves the others their values."""
    if isinstance(written, list):
        known = (
            ours if isinstance(ours, list | tuple) and len(ours) == len(written) else [None] * len(written)
        )
        return [_member(config, at, item, known[at], depth) for at, item in enumerate(written)]
    by_key = ours if isinstance(ours, Mapping) else {}
    return {key: _member(config, key, member, by_key.get(key), depth) for key, member in written.items()}


def _member(config: Any, key: Any, written: object, ours: object, depth: int) -> object:
    if written == MISSING:
        return Unresolved.because(MISSING, Unresolvable("it has to be given a value.", "value"))
    if isinstance(written, dict | list):
        return _resolved(config[key], written, ours, depth + 1)
    if not (isinstance(written, str) and "${" in written):
        return written
    if any(it.cause.lack == "variable" for it in unresolved_in(ours)):
        return ours  # the variable is not set, or is a secret that must not be shown
    try:
        return _plain(config[key], ours, depth)
    except (errors.OmegaConfBaseException, RecursionError) as error:
        return Unresolved.because(written, _cause_of(error, ours))


def _cause_of(error: Exception, ours: object) -> Unresolvable:
    reason = abridge(str(error).partition("\n")[0], 300)
    if isinstance(error, errors.UnsupportedInterpolationType):
        name = reason.rpartition(" ")[2]
        return Unresolvable(f"the program registers no resolver {name} before it calls main.", "resolver")
    if unresolved := next(unresolved_in(ours), None):
        return unresolved.cause
    lacks: dict[type, Lack] = {
        errors.InterpolationKeyError: "key",
        errors.InterpolationValidationError: "sense",
        errors.InterpolationToMissingValueError: "value",
        RecursionError: "end",
    }
    return Unresolvable(f"{reason}.", lacks.get(type(error), "resolver"))


def _plain(value: object, ours: object, depth: int) -> object:
    """What an interpolation gave, as JSON can hold it."""
    if depth > 2 * MAX_DEPTH:
        raise RecursionError("the interpolations form a cycle")
    if OmegaConf.is_config(value):
        written = _plain(OmegaConf.to_container(value, enum_to_str=True), None, depth)
        return _resolved(value, written, ours, depth + 1) if isinstance(written, dict | list) else written
    if isinstance(value, Mapping):
        return {key: _plain(member, None, depth + 1) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, None, depth + 1) for item in value]
    if isinstance(value, Enum):
        return value.name
    return value if isinstance(value, str | int | float | None) else str(value)
