"""All that we use of Hydra's private code, for Hydra 1.3 and 1.4. `make test-hydra` tries both.

Most of it has Hydra say which files apply, in what order and under which package. Hydra is given a repository
of our own, and sees only the files' headers and defaults lists.
"""

import copy
import graphlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from hydra._internal import defaults_list
from hydra._internal.config_repository import IConfigRepository
from hydra.core.config_store import ConfigStore
from hydra.core.default_element import ConfigDefault, DefaultsTreeNode, GroupDefault, InputDefault
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import HydraContext
from omegaconf import DictConfig
from omegaconf.basecontainer import BaseContainer
from omegaconf.errors import OmegaConfBaseException

from glowcfg.composition.defaults_list import DefaultsEntry
from glowcfg.composition.library import ConfigFile, Library
from glowcfg.errors import SettingsError
from glowcfg.limits import MAX_DEPTH
from glowcfg.sources.given import GroupChoice

#: Lists that each name the next one twice would otherwise take for ever.
MAX_FILES = 2000
_NO_VALUES = DictConfig({})
_OVERRIDE_TYPES = {
    "": OverrideType.CHANGE,
    "+": OverrideType.ADD,
    "++": OverrideType.FORCE_ADD,
    "~": OverrideType.DEL,
}


class Inclusion(NamedTuple):
    """A file in its place in the defaults tree."""

    #: Such as `db/mysql`.
    name: str
    #: None if there is no such file.
    file: ConfigFile | None
    package: str
    #: The group that it is an option of, as an override names it: `db`, or `db@replica`.
    key: str | None
    #: What asked for it, and what then chose this option instead of the one asked for.
    entry: DefaultsEntry | None
    chooser: DefaultsEntry | GroupChoice | None
    parent: "Inclusion | None"


class Order(NamedTuple):
    #: Weakest first.
    inclusions: list[Inclusion]
    #: The option of each group, by its key.
    chosen: dict[str, str | None]
    #: What is chosen for groups that no list names, by their keys.
    unplaced: dict[str, DefaultsEntry | GroupChoice]
    #: Each `~group` that matched nothing.
    unmatched: list[GroupChoice]


def basic_plugins() -> dict[str, object]:
    """The dataclasses that configure Hydra's own launcher and sweeper, by their names as options."""
    from hydra._internal.core_plugins.basic_launcher import BasicLauncherConf
    from hydra._internal.core_plugins.basic_sweeper import BasicSweeperConf

    return {"hydra/launcher/basic": BasicLauncherConf(), "hydra/sweeper/basic": BasicSweeperConf()}


def running_classes() -> tuple[Any, Any]:
    """The class that runs a Hydra program's jobs, and the one that calls its callbacks."""
    from hydra._internal.callbacks import Callbacks
    from hydra._internal.hydra import Hydra

    return Hydra, Callbacks


def order_of(library: Library, primary: str, choices: Sequence[GroupChoice]) -> Order:
    """A Hydra project's starts with Hydra's own files. A group that is left at `???` has no file in it."""
    repository, is_project = _Repository(library), library.registry.is_open
    try:
        overrides = _Overrides(repository, [_override(choice) for choice in choices])
        _, tree = defaults_list._create_defaults_list(
            repository, primary, overrides, prepend_hydra=is_project, skip_missing=is_project
        )
    except RecursionError:
        raise SettingsError(repository.runaway(f"{MAX_DEPTH} levels of nesting")) from None
    except SettingsError:
        raise
    except (HydraException, OmegaConfBaseException, ValueError, AssertionError) as error:
        raise SettingsError(f"{repository.last_listing}: {' '.join(str(error).split())}") from None
    walk, roots = _Walk(library, overrides, choices), (tree.children or []) if is_project else [tree]
    unused = [key for key, use in overrides.override_metadata.items() if not use.used]
    return Order(
        [inclusion for root in roots for inclusion in walk.inclusions(root, None, 0)],
        overrides.choices,
        {key: walk.chooser(key) for key in unused},
        [it for it in choices if it.prefix == "~" and not overrides.deletions[it.key].used],
    )


def _override(choice: GroupChoice) -> Override:
    group, at, package = choice.key.partition("@")
    value: Any = choice.options
    return Override(_OVERRIDE_TYPES[choice.prefix], group, ValueType.ELEMENT, value, package if at else None)


def _default(entry: DefaultsEntry) -> InputDefault:
    if entry.group is None:
        return ConfigDefault(path=str(entry.value), package=entry.package)
    return GroupDefault(
        group=entry.group,
        value=entry.value,
        package=entry.package,
        optional=entry.optional,
        override=entry.override,
    )


def _placed(entry: DefaultsEntry, folder: str, package: str) -> InputDefault:
    default = _default(entry._replace(value=entry.options[0] if entry.options else None))
    default.update_parent(folder, package)
    return default


class _Overrides(defaults_list.Overrides):
    """Hydra's record of the choices so far.

    It goes through the lists from the strongest entry to the weakest.
    """

    def __init__(self, repository: "_Repository", overrides: list[Override]) -> None:
        self.repository, self.is_recording = repository, False
        self.choices: dict[str, str | None] = {}
        super().__init__(repository, overrides)

    @property
    def known_choices(self) -> dict[str, str | None]:
        """Hydra 1.3 copies them all for every file, in case it interpolates.

        That would take quadratic time.
        """
        return self.choices if self.is_recording or self.repository.interpolates else {}

    @known_choices.setter
    def known_choices(self, choices: dict[str, str | None]) -> None:
        self.choices = choices

    def set_known_choice(self, *arguments: Any, **more: Any) -> None:
        self.is_recording = True
        super().set_known_choice(*arguments, **more)
        self.is_recording = False

    def is_deleted(self, default: InputDefault) -> bool:
        """Several files may each choose for a declared group, and the strongest one wins."""
        key = default.get_override_key() if isinstance(default, GroupDefault) else None
        is_outranked = key in self.repository.library.search.standing_groups and key in self.choices
        return is_outranked or super().is_deleted(default)

    def delete(self, default: InputDefault) -> None:
        if super().is_deleted(default):
            super().delete(default)
        vars(default)["deleted"] = True


class _Repository(IConfigRepository):
    """Every name has a file here, so that all the missing ones can be reported later, with their lines."""

    def __init__(self, library: Library) -> None:
        self.library, self.loads, self.interpolates = library, 0, False
        self.listings: dict[str, ConfigFile] = {}
        self.last_listing = "the defaults lists"

    def load_config(self, config_path: str) -> ConfigResult:
        file = self.library.get(config_path)
        entries = file.entries if file else []
        if file and entries:
            self.listings[config_path] = file
            self.last_listing = str(file.path) if entries[0].place else self.last_listing
        self.loads += 1
        if self.loads > 2 * MAX_FILES or len(entries) > MAX_FILES:  # Hydra loads each file twice
            raise SettingsError(self.runaway(f"{MAX_FILES:,} files"))
        self.interpolates |= any("${" in option for entry in entries for option in entry.options)
        header = {"package": file.header if file else None}
        return ConfigResult(
            "glowcfg", config_path, _NO_VALUES, header, [_default(entry) for entry in entries]
        )

    def runaway(self, limit: str) -> str:
        includes = {
            name: [
                _placed(it, name.rpartition("/")[0], "").get_config_path()
                for it in file.entries
                if not it.override
            ]
            for name, file in self.listings.items()
        }
        try:
            graphlib.TopologicalSorter(includes).prepare()
        except graphlib.CycleError as error:
            cycle = " -> ".join(str(self.listings[name].path) for name in reversed(error.args[1]))
            return f"the defaults lists form a cycle: {cycle}."
        return f"{self.last_listing}: the defaults lists are over the limit of {limit}."

    def group_exists(self, config_path: str) -> bool:
        return True  # only groups are passed as overrides

    def config_exists(self, config_path: str) -> bool:
        return self.library.get(config_path) is not None

    def get_group_options(self, group_name: str, results_filter: object = None) -> list[str]:
        return self.library.search.options(group_name)

    def get_sources(self) -> list[ConfigSource]:
        return []

    def get_schema_source(self) -> ConfigSource:
        raise NotImplementedError("composing a defaults list needs no schema")

    def initialize_sources(self, config_search_path: object) -> None:
        raise NotImplementedError("the search path is fixed")


class _Walk:
    """Goes through Hydra's tree, and finds for each file the line or the argument that brought it in."""

    def __init__(self, library: Library, overrides: _Overrides, choices: Sequence[GroupChoice]) -> None:
        self.library, self.overrides = library, overrides
        self.typed = {(choice.prefix, choice.key): choice for choice in choices}

    def inclusions(
        self,
        tree: DefaultsTreeNode | InputDefault,
        parent: Inclusion | None,
        depth: int,
        entry: DefaultsEntry | None = None,
    ) -> Iterator[Inclusion]:
        node = tree.node if isinstance(tree, DefaultsTreeNode) else tree
        if node.get_name() is None or node.is_deleted():
            return
        own = self._inclusion(node, parent, entry)
        if depth > MAX_DEPTH and own.file:
            raise SettingsError(
                f"{own.file.path}: defaults lists are over the limit of {MAX_DEPTH} levels of nesting."
            )
        children = (tree.children if isinstance(tree, DefaultsTreeNode) else None) or []
        nodes = [child.node if isinstance(child, DefaultsTreeNode) else child for child in children]
        if not children:
            yield own
            return
        entries = self._entries_by_target(own, node)
        for child, inner in zip(children, nodes, strict=True):
            if inner.is_self():
                yield own
            else:
                yield from self.inclusions(child, own, depth + 1, _entry_for(inner, entries))

    def _inclusion(
        self, node: InputDefault, parent: Inclusion | None, entry: DefaultsEntry | None
    ) -> Inclusion:
        name, key = node.get_config_path(), node.get_override_key()
        is_option = isinstance(node, GroupDefault) or (parent and (entry is None or entry.group))
        chooser: DefaultsEntry | GroupChoice | None = None
        if is_option and key in self.overrides.override_metadata:
            chooser = self.chooser(key)
        elif is_option and entry is None:
            chooser = self.typed.get(("+", key)) or self.typed.get(("+", node.get_group_path()))
        file = self.library.get(name)
        return Inclusion(
            name, file, node.get_final_package(), key if is_option else None, entry, chooser, parent
        )

    def chooser(self, key: str) -> DefaultsEntry | GroupChoice:
        use, value = self.overrides.override_metadata[key], self.overrides.override_choices[key]
        if use.external_override:
            return self.typed["", key]
        file = self.library.get(str(use.containing_config_path))
        group = str(use.relative_key).partition("@")[0]
        written = file.entries if file else []
        entries = (it for it in written if it.override and it.group == group)
        return next((entry for entry in entries if entry.value == value), DefaultsEntry(group, value))

    def _entries_by_target(self, own: Inclusion, node: InputDefault) -> dict[tuple[str, str], DefaultsEntry]:
        """By the key of the group that each chooses for, or by the file that it includes."""
        entries = {}
        if own.file:
            for entry in own.file.entries:
                if not entry.override:
                    default = _placed(entry, node.get_group_path(), own.package)
                    path = "" if entry.group else default.get_config_path()
                    entries[default.get_override_key(), path] = entry
        return entries


def _entry_for(node: InputDefault, entries: dict[tuple[str, str], DefaultsEntry]) -> DefaultsEntry | None:
    key = node.get_override_key()
    found = entries.get((key, node.get_config_path())) or entries.get((key, ""))
    if found is None and isinstance(node, ConfigDefault):  # its name was interpolated
        return next((it for it in entries.values() if it.group is None and "${" in str(it.value)), None)
    return found


@contextmanager
def fresh_hydra() -> Iterator[HydraContext]:
    """Hydra with its plugins alone. A program's own resolvers, configs and job come back afterwards."""
    # Late, since only a sweep needs them.
    from hydra._internal.callbacks import Callbacks
    from hydra._internal.config_loader_impl import ConfigLoaderImpl
    from hydra._internal.utils import create_config_search_path
    from hydra.core.plugins import Plugins

    Plugins.instance()  # they put their configs in the store only once
    store: Any = copy.copy(ConfigStore.instance())
    store.repo = {name: it for name, it in store.repo.items() if name.startswith(("hydra", "_dummy_empty"))}
    instances, resolvers = Singleton._instances, BaseContainer._resolvers
    Singleton._instances = {
        kind: it for kind, it in instances.items() if kind not in (HydraConfig, JobRuntime)
    }
    Singleton._instances[ConfigStore] = store
    BaseContainer._resolvers = {name: it for name, it in resolvers.items() if name.startswith("oc.")}
    try:
        setup_globals()
        yield HydraContext(ConfigLoaderImpl(create_config_search_path(None)), Callbacks())
    finally:
        Singleton._instances, BaseContainer._resolvers = instances, resolvers
