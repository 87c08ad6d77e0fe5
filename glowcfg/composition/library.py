"""The files of one composition, by the names that defaults lists know them by."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from glowcfg.composition.defaults_list import SELF, DefaultsEntry, entries_of, entry_of
from glowcfg.composition.search_path import DEFAULT_OPTION, PRESET, SearchPath, find_in
from glowcfg.errors import SettingsError
from glowcfg.problems import Problems, warn
from glowcfg.schema.node import TreeNode
from glowcfg.schema.registry import Registry
from glowcfg.sources.document import Document, empty_document, read_document, require_mapping

GLOBAL = "_global_"


class ConfigFile(NamedTuple):
    path: Path
    #: Its values, without the defaults list.
    body: TreeNode
    #: What its `# @package` comment says.
    header: str | None
    entries: list[DefaultsEntry]
    size: int = 0

    @property
    def is_empty(self) -> bool:
        return not (self.body.content or self.entries)


def empty_file(name: str, entries: list[DefaultsEntry] | None = None) -> ConfigFile:
    return ConfigFile(Path(name), empty_document(Path(name)).root, None, entries or [])


class Library:
    def __init__(
        self, search: SearchPath, registry: Registry, environ: Mapping[str, str], problems: Problems
    ) -> None:
        self.search, self.registry, self.environ, self.problems = search, registry, environ, problems
        self.files: dict[str, ConfigFile | None] = {}
        self._names: dict[Path, str] = {}

    def get(self, name: str) -> ConfigFile | None:
        if name not in self.files:
            group, _, option = name.rpartition("/")
            if path := self.search.find(name):
                self.files[name] = self._read(path, group, option)
            else:
                is_implied = group in self.search.standing_groups and option == DEFAULT_OPTION
                self.files[name] = empty_file(name) if is_implied else None
        return self.files[name]

    def add(self, path: Path, *, is_primary: bool = False) -> str:
        """Gives a name at the top level to a file that may lie anywhere."""
        if path not in self._names:
            name = self._names[path] = f"_file{len(self._names)}_"
            file = self._read(path, "", path.stem, is_primary=is_primary)
            self.files[name] = file._replace(entries=[self._beside(path, entry) for entry in file.entries])
        return self._names[path]

    def _beside(self, path: Path, entry: DefaultsEntry) -> DefaultsEntry:
        """`- base` is first of all the file beside the one that names it."""
        name = str(entry.value)
        neighbour = entry.group is None and name != SELF and "/" not in name and find_in(path.parent, name)
        return entry._replace(value=self.add(neighbour)) if neighbour and neighbour != path else entry

    def _read(self, path: Path, group: str, option: str, *, is_primary: bool = False) -> ConfigFile:
        """A file that cannot be read is reported, and then stands in as an empty one."""
        try:
            document = read_document(path)
            if not (group and type(document.root.content) is list):
                require_mapping(document)
        except SettingsError as error:
            self.problems.add(None, error)
            return empty_file(str(path))
        return self.file_of(document, path, group, option, is_primary=is_primary)

    def file_of(
        self, document: Document, path: Path, group: str, option: str, *, is_primary: bool
    ) -> ConfigFile:
        entries = entries_of(document.entries.get("defaults"), self.environ, self.problems)
        header = header_of(document, group, option)
        if not document.root.content and option not in (DEFAULT_OPTION, "config"):
            warn(f"{path} sets nothing.")
        if header is None and group.partition("/")[0] == PRESET:
            header = GLOBAL
        is_top_level = header == GLOBAL or (header is None and not group)
        chosen = self._chosen_in_body(document) if is_top_level else {}
        entries = self._for_declared_groups(entries, chosen, group, is_primary)
        anchors = {key for key in document.anchor_keys if key.startswith(("_", "x-", "."))}
        body = body_without(
            document, {"defaults", "$schema", *chosen, *(anchors if self._is_closed(group, header) else ())}
        )
        return ConfigFile(path, body, header, entries, document.size)

    def _is_closed(self, group: str, header: str | None) -> bool:
        return header == GLOBAL or (header or group).replace("/", ".") in self.registry.groups

    def _chosen_in_body(self, document: Document) -> dict[str, TreeNode]:
        """Entries such as `fp16: clip`, which choose an option where `fp16: {...}` would set flags."""
        return {
            key: node
            for key, node in document.entries.items()
            if key in self.search.standing_groups
            and (key == PRESET or not (node.content is None or type(node.content) is dict))
            and not (node.is_template or node.is_missing)
        }

    def _for_declared_groups(
        self, listed: list[DefaultsEntry], chosen: dict[str, TreeNode], own_group: str, is_primary: bool
    ) -> list[DefaultsEntry]:
        """A declared group can be named from any folder, and be chosen in the body as by an `override`."""
        first, others, overrides = [], [], []
        for key, node in chosen.items():
            entry = node.content and entry_of(node.holding({key: node}), self.environ, self.problems)
            if entry and key == PRESET and (is_primary or own_group == PRESET):
                first.append(entry)
            elif entry:
                overrides.append(entry._replace(group=f"/{key}", override=True))
        for entry in (*first, *listed):
            group = (entry.group or "").lstrip("/")
            if (group or str(entry.value)).lstrip("/").partition("/")[0] == "hydra":
                self.problems.add(
                    entry.place, "a file cannot choose `hydra` groups, since they can run code. Remove it."
                )
            elif group in self.search.standing_groups and group == own_group and entry.package is None:
                others += [DefaultsEntry(None, option, place=entry.place) for option in entry.options]
            else:
                if group in self.search.standing_groups and not self.search.has_folder(
                    f"{own_group}/{group}".lstrip("/")
                ):
                    entry = entry._replace(group=f"/{group}")
                (overrides if entry.override else others).append(entry)
        return others + overrides


def header_of(document: Document, group: str, option: str) -> str | None:
    """`_group_` and `_name_` mean what they did in Hydra 1.0, whatever version a program asks for."""
    if document.package in (None, "_group_"):
        return None
    return str(document.package).replace("_group_", group.replace("/", ".")).replace("_name_", option)


def body_without(document: Document, keys: set[str]) -> TreeNode:
    if not keys & document.entries.keys():
        return document.root
    return document.root.holding({key: node for key, node in document.entries.items() if key not in keys})
