"""Has Hydra compose the defaults lists, through its private classes.

Hydra is given a repository of our own, so its global state is neither read nor changed.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import hydra.errors
from hydra._internal.config_repository import IConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.default_element import ConfigDefault, DefaultsTreeNode, GroupDefault, InputDefault
from hydra.core.override_parser.types import Override, OverrideType, ValueType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from glowcfg.composition.config_file import Layer
from glowcfg.composition.defaults_entries import Entry
from glowcfg.composition.layers import FILE_GROUP, ROOT, Library, Source
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.flags.textfile import MAX_DEPTH, MAX_VALUES
from glowcfg.origin import Kind

#: Lists that each name the next one twice would otherwise take for ever. Hydra loads each file twice.
MAX_FILES = 1000
_NO_VALUES = DictConfig({})
_MAX_ANSWERS = 256
_ANSWERS: dict[str, tuple[dict[str, object], DefaultsTreeNode]] = {}


def compose_layers(library: Library, typed: Sequence[Entry]) -> list[Layer]:
    repository = _Repository(library)
    try:
        tree = _defaults_tree(repository, [entry for entry in typed if entry.override])
        layers = list(_layers(tree, library, {entry.group for entry in typed}, None, 0))
        if sum(node.size for layer in layers for node in layer.document.entries.values()) > MAX_VALUES:
            raise SettingsError(
                f"{layers[-1].path}: the files are over the limit of {MAX_VALUES:,} values in all."
            )
    except RecursionError:
        library.problems.add(None, repository.runaway(f"{MAX_DEPTH} levels of nesting"))
    except hydra.errors.MissingConfigException as error:
        library.problems.add(None, repository.missing(str(error.missing_cfg_file), error.options))
    except SettingsError as error:
        library.problems.add(None, error)
    except (hydra.errors.HydraException, OmegaConfBaseException, ValueError, AssertionError) as error:
        library.problems.add(None, repository.in_our_words(str(error)))
    else:
        return layers
    return []


def _defaults_tree(repository: "_Repository", overrides: Sequence[Entry]) -> DefaultsTreeNode:
    """Hydra's answer, which stands for as long as each file that it asked for would tell it the same."""
    question = repr((repository.told(ROOT), overrides))
    told, tree = _ANSWERS.get(question, ({}, None))
    if tree is None or any(repository.told(name) != outline for name, outline in told.items()):
        asked = [_override(entry) for entry in overrides]
        tree = create_defaults_list(
            repository, ROOT, asked, prepend_hydra=False, skip_missing=False
        ).defaults_tree
        told = {name: repository.told(name) for name in repository.names_asked}
        if len(_ANSWERS) >= _MAX_ANSWERS:
            _ANSWERS.clear()
        if "${oc.env" not in repr(told):
            _ANSWERS[question] = told, tree
    return tree


def _override(entry: Entry) -> Override:
    value: Any = entry.value if entry.value is not None else []
    return Override(OverrideType.CHANGE, str(entry.group), ValueType.ELEMENT, value, entry.package)


def _layers(
    tree: DefaultsTreeNode | InputDefault,
    library: Library,
    typed: set[str | None],
    outer: Layer | None,
    depth: int,
) -> Iterator[Layer]:
    node = tree.node if isinstance(tree, DefaultsTreeNode) else tree
    source = None if node.get_name() is None or node.is_deleted() else library.get(node.get_config_path())
    if source is None:
        return
    if depth > MAX_DEPTH:
        raise SettingsError(
            f"{source.path}: defaults lists are over the limit of {MAX_DEPTH} levels of nesting."
        )
    group, _, option = node.get_config_path().rpartition("/")
    layer = Layer(source.path, source.document, "file", node.get_final_package())
    if outer and outer.choice:
        layer = layer._replace(kind=outer.kind, choice=outer.choice, typed=outer.typed)
    elif group and not group.startswith(FILE_GROUP):
        kind: Kind = "option" if group.partition("/")[0] in library.search.flag_groups else "preset"
        layer = layer._replace(kind=kind, choice=f"{group}={option}", typed=group in typed)
    children = tree.children if isinstance(tree, DefaultsTreeNode) else None
    if not any(isinstance(child, InputDefault) and child.is_self() for child in children or ()):
        yield layer
    for child in children or ():
        if isinstance(child, InputDefault) and child.is_self():
            yield layer
        else:
            yield from _layers(child, library, typed, layer, depth + 1)


class _Repository(IConfigRepository):
    def __init__(self, library: Library) -> None:
        self.library = library
        self.loaded: list[Source] = []
        self.names_asked: list[str] = []

    def told(self, name: str) -> object:
        """All that Hydra learns of a file."""
        source = self.library.get(name)
        return source and (source.package, source.entries)

    def load_config(self, config_path: str) -> ConfigResult | None:
        self.names_asked.append(config_path)
        source = self.library.get(config_path)
        if source is None:
            return None
        self.loaded.append(source)
        if len(self.loaded) > 2 * MAX_FILES or len(source.entries) > MAX_FILES:
            raise SettingsError(self.runaway(f"{MAX_FILES:,} files"))
        defaults: list[InputDefault] = [
            ConfigDefault(path=str(entry.value), package=entry.package)
            if entry.group is None
            else GroupDefault(
                group=entry.group,
                value=entry.value,
                package=entry.package,
                optional=entry.optional,
                override=entry.override,
            )
            for entry in source.entries
        ]
        header: dict[str, str | None] = {"package": source.package or "_global_"}
        return ConfigResult("glowcfg", config_path, _NO_VALUES, header, defaults)

    def group_exists(self, config_path: str) -> bool:
        return True  # only groups are passed as overrides

    def config_exists(self, config_path: str) -> bool:
        return self.library.get(config_path) is not None

    def get_group_options(self, group_name: str, results_filter: object = None) -> list[str]:
        return self.library.search.options(_without_file_group(group_name))

    def get_sources(self) -> list[ConfigSource]:
        return []

    def get_schema_source(self) -> ConfigSource:
        raise NotImplementedError("composing a defaults list needs no schema")

    def initialize_sources(self, config_search_path: object) -> None:
        raise NotImplementedError("the search path is fixed")

    def runaway(self, limit: str) -> str:
        paths = [str(source.path) for source in self.loaded if source.entries]
        trail = [path for number, path in enumerate(paths) if paths[number - 1 : number] != [path]]
        period = next(
            (n for n in range(1, MAX_DEPTH) if trail[-n * MAX_DEPTH :] == trail[-n:] * MAX_DEPTH), 0
        )
        if period or paths[-MAX_DEPTH * 2 :] == paths[-1:] * MAX_DEPTH * 2:
            cycle = trail[-period - 1 :] if period else paths[-2:]
            return f"the defaults lists form a cycle: {' -> '.join(cycle)}."
        return f"{paths[-1]}: the defaults lists are over the limit of {limit}."

    def missing(self, name: str, options: Sequence[str] | None) -> str:
        name = _without_file_group(name)
        group, _, option = name.rpartition("/")
        entries = [entry for source in reversed(self.loaded) for entry in source.entries if entry.place]
        places = [it.place for it in entries if any(each.endswith(option) for each in it.options)]
        where = f"{places[0]}: " if places else ""
        options = options or self.library.search.options(group)
        listed = f" The options of {group} are {', '.join(options)}." if options and group else ""
        return f"{where}there is no file for {name}.{did_you_mean(option, options)}{listed}"

    def in_our_words(self, message: str) -> str:
        """Hydra's message on one line, with real files for the names that we gave it."""
        named = [
            (name, source) for name, source in self.library.sources.items() if source and name in message
        ]
        for name, source in named:
            if name == ROOT or not name.isidentifier():
                message = message.replace(name, str(source.path))
        listing = [source.path for source in self.loaded if any(entry.place for entry in source.entries)]
        where = f"{listing[-1]}: " if listing and not named else ""
        return where + " ".join(message.split())


def _without_file_group(name: str) -> str:
    return name.partition("/")[2] if name.startswith(FILE_GROUP) else name
