"""Joins what Hydra composed, which is the truth about values, with our tree, which knows their origins."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from omegaconf import DictConfig

from glowcfg.apps.nodes import is_programs_own, resolver_names
from glowcfg.apps.paths import SearchEntry, folder_of_package, folders_of
from glowcfg.apps.store import StoredConfigs, node_for
from glowcfg.composition.config import Config, config_of
from glowcfg.composition.hydra_private import Order
from glowcfg.composition.resolvers import Outside
from glowcfg.composition.snapshot import Snapshot
from glowcfg.composition.tree import REMOVED, Version, last_write
from glowcfg.errors import SettingsError
from glowcfg.origin import Origin
from glowcfg.output.table import is_same
from glowcfg.problems import Problems
from glowcfg.schema.node import Style, TreeNode
from glowcfg.schema.registry import Registry
from glowcfg.sources.command_line import Request, read_command_line
from glowcfg.sources.overrides import given_by
from glowcfg.trees.composer import Tree, TreeComposer
from glowcfg.trees.project import Project

#: The origin of a value that came by a way that we cannot follow, such as a plugin's own kind of source.
UNTRACED = Origin("file", "Hydra's config")


def project_of(
    entries: Sequence[SearchEntry], start: Path, config_name: str | None, job_name: str | None
) -> Project:
    """The program's resolvers are for Hydra to call. Stand-ins let us see what their arguments read."""
    stand_ins = dict.fromkeys(filter(is_programs_own, resolver_names()), _stand_in)
    folders = folders_of(entries, start)
    return Project(folders, config_name, StoredConfigs(), folder_of_package, stand_ins, job_name)


def _stand_in(*arguments: object) -> str:
    return ""


def trace_of_job(config: DictConfig, overrides: Iterable[str]) -> Version:
    """The tree of a config that Hydra has just composed, without the `hydra` node. No resolver is called."""
    own = config.hydra
    entries = [SearchEntry(it.provider, it.schema, it.path) for it in own.runtime.config_sources]
    project = project_of(entries, Path(own.runtime.cwd), own.job.config_name, None)
    request = read_command_line(list(overrides), Registry.open())
    with warnings.catch_warnings(action="ignore"):  # Hydra has said what there is to say
        root = traced(project, request, config).root
    root.content.pop("hydra", None)
    return root


def traced(project: Project, request: Request, config: DictConfig) -> Tree:
    """The values are those of `config`, which Hydra composed for the request, as they are written."""
    ours = _own_tree(project, request)
    theirs = node_for(config, TreeNode(None, Style.VALUE, UNTRACED), without="hydra")
    root = _conformed(ours.root, theirs, 1)
    if own := ours.root.child("hydra"):
        root.content["hydra"] = own
    return ours._replace(root=root)


def _own_tree(project: Project, request: Request) -> Tree:
    """Hydra has accepted the settings, so each is let in: a dataclass may have keys that no file shows."""
    composer = TreeComposer(project, "glowcfg")
    search = composer.search_path(request)
    choices = {word for word in request.words if composer.is_choice(word, search)}
    words = [it if it.prefix == "~" or it in choices else it._replace(prefix="++") for it in request.words]
    with suppress(SettingsError):
        tree = composer.merge(request.with_words(words), Problems(), needs_choices=False)
        if tree.root.content:
            return tree
    # Some file is beyond us, by its kind of source or its size, but the command line is not.
    editor = Snapshot.of_defaults(composer.registry).editor(Problems())
    for word in (word for word in words if word not in choices):
        with suppress(SettingsError):
            editor.apply(given_by(word, composer.registry))
    return Tree(editor.root, [], Order([], {}, {}, []))


def _conformed(ours: Version | None, theirs: TreeNode, time: int) -> Version:
    """Their content, with our place and history wherever both trees speak of the same thing."""
    known = ours if ours and _corresponds(ours, theirs) else None
    time = known.time if known else max(time, ours.time if ours else 1)
    content = theirs.content
    if theirs.is_container:
        members = {
            name: _conformed(known and known.child(name), child, time) for name, child in theirs.children()
        }
        removed = known.content.items() if known and type(content) is dict else ()
        gone = {name: slot for name, slot in removed if slot.content is REMOVED and name not in members}
        content = members | gone if type(content) is dict else list(members.values())
    place = known or theirs
    version = Version(theirs, content, place.source, time, None)
    version.line, version.previous = place.line, known.previous if known else ours
    return version


def _corresponds(ours: Version, theirs: TreeNode) -> bool:
    if ours.is_container or theirs.is_container:
        return type(ours.content) is type(theirs.content)
    if is_same(ours.natural, theirs.natural) or ours.source.kind == "argument":
        return True
    is_converted = theirs.source != UNTRACED  # by the type of a dataclass's field
    return is_converted and ours.content is not None and not (ours.is_missing or ours.is_template)


def as_written(root: Version) -> Config:
    """The configuration in which each `${...}` is still text."""
    values: dict[str, object] = {"": root.written()}
    snapshot = Snapshot(Registry.open(), root, last_write(root).time, Outside({}, {}), values, {"": None}, {})
    return config_of(Config, snapshot)
