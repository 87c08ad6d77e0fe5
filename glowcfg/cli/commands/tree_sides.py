"""What `diff` compares in a Hydra project: a list of overrides, a run folder or a record."""

import os
import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.resolvers import Outside
from glowcfg.composition.snapshot import Snapshot
from glowcfg.composition.templates import Unresolvable
from glowcfg.composition.tree import node_at
from glowcfg.errors import SettingsError
from glowcfg.experiments.records.record_file import RECORD, names_record, record_path
from glowcfg.files import user_path
from glowcfg.origin import Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.definition import MASK
from glowcfg.schema.node import Style, TreeNode, node_of
from glowcfg.schema.registry import Registry, split_key
from glowcfg.sources.command_line import Request, Word, read_command_line
from glowcfg.sources.document import read_mapping
from glowcfg.sources.given import Action, Given
from glowcfg.trees.composer import TreeComposer, config_from


def tree_sides(composer: TreeComposer, request: Request) -> tuple[list[str], list[Config]]:
    """The sides are the first two lists or folders on the line. Any further overrides apply to both."""
    words = [word for word in request.words if _is_side(word)]
    words += [word for word in request.words if word.style == "hydra"][: max(0, 2 - len(words))]
    if len(words) != 2:
        raise SettingsError(
            'diff compares two things: each a list of overrides in quotes, "" for none, a run folder or a '
            f"record. It was given {len(words)}."
        )
    others = list(request.words)
    for word in words:
        others.remove(word)
    names = [word.typed[0] for word in sorted(words, key=request.words.index)]
    shared = request.with_words(word for word in others if word.style != "positional")
    problems, outside, configs = Problems(), composer.outside(), []
    for name in names:
        try:
            configs.append(stored_run(name) or _composed(composer, shared, name, outside))
        except SettingsError as error:
            problems.add(None, error)
    problems.refuse()
    return [name or '""' for name in names], configs


def _is_side(word: Word) -> bool:
    """A list may start with an option, as "--config-name eval seed=1" does."""
    if word.style == "gflags":
        return " " in word.name
    return word.style == "positional" and word.typed != ("--",)


def _composed(composer: TreeComposer, shared: Request, side: str, outside: Outside) -> Config:
    try:
        arguments = [] if side == "default" else shlex.split(side)
    except ValueError as error:
        raise SettingsError(f"cannot split {abridge(repr(side))} into overrides: {error}.") from None
    own = read_command_line(arguments, composer.registry)
    for stray in own.positionals:
        raise SettingsError(f"{abridge(repr(stray))} is no override, run folder or record.")
    request = shared.with_words([*shared.words, *own.words]).with_mistakes(own.mistakes)
    request = request._replace(
        config_name=own.config_name or shared.config_name,
        folders=(*own.folders, *shared.folders),
        files=(*shared.files, *own.files),
    )
    problems = Problems()
    tree = composer.merge(composer.settle(request), problems)
    problems.refuse()
    return composer.resolve(tree, outside)


def stored_run(name: str) -> Config | None:
    """The settings that a run has left behind, if that is what the name leads to."""
    path = user_path(name)
    if not (name and os.path.exists(path)):  # noqa: PTH110 (Path raises on a name that is too long)
        return None
    if names_record(name):
        return _recorded(record_path(name))
    if path.is_file():
        return _config_of(read_mapping(path).root)
    for folder in (path / ".hydra", path):
        if (folder / "config.yaml").is_file() and (folder / "overrides.yaml").is_file():
            return _config_of(read_mapping(folder / "config.yaml").root)
    if name == "default":
        return None
    inner = next(iter(sorted(path.glob("*/.hydra"))), None)
    hint = f" Name one run within it, such as {inner.parent}." if inner else ""
    raise SettingsError(f"{name} is no run folder: it has no .hydra/config.yaml.{hint}")


def _recorded(path: Path) -> Config:
    record, source = RECORD.read(path), Origin("file", str(path))
    config = _config_of(node_of(record.config, source, Style.QUOTED), record.environment)
    for key, origin in record.origins.items():
        if node := node_at(snapshot_of(config).root, split_key(key)):
            node.source = source._replace(detail=f"from {origin}")
    return config


def _config_of(root: TreeNode, variables: Mapping[str, str | None] = {}) -> Config:
    """Today's variables and time say nothing of a past run. What it did not store stays as it is written."""
    resolvers = dict.fromkeys(("now", "hydra"), _known_to_the_run)
    outside = Outside({}, {**resolvers, "oc.env": partial(_recorded_variable, variables)})
    outside.lacks_resolvers = True
    problems = Problems()
    editor = Snapshot.of_defaults(Registry.open(), outside).editor(problems)
    editor.apply(Given("", root, Action.MERGE))
    problems.refuse()
    return config_from(editor.root, outside)


def _recorded_variable(variables: Mapping[str, str | None], name: str, *default: object) -> object:
    value = variables.get(name, MASK)
    if value is None and default:
        return None if default[0] is None else str(default[0])
    return _known_to_the_run() if value in (None, MASK) else value


def _known_to_the_run(*arguments: object) -> object:
    raise Unresolvable("only the run itself knew this.", "job")
