"""A Hydra project's search path and files, found by Hydra's rules."""

import os
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

from glowcfg.composition.defaults_list import DefaultsEntry, entries_of
from glowcfg.composition.library import ConfigFile, Library, body_without, empty_file, header_of
from glowcfg.composition.search_path import SearchPath, children_of, find_in
from glowcfg.limits import MAX_DEPTH
from glowcfg.problems import Problems, warn
from glowcfg.schema.node import TreeNode, key_text
from glowcfg.schema.registry import Registry
from glowcfg.sources.document import Document
from glowcfg.trees import hydra_node

#: The name of the primary config of a program that has none.
NO_CONFIG = "_no_config_"
_SUFFIX = ".yaml"
_OTHER_CALL = re.compile(r"\$\{(?!\s*(?:[\w/@.\[\]-]+\s*\}|oc\.(?:env|select)\s*:))")


class TreeSearchPath(SearchPath):
    """Hydra's own folder comes before the project's folders, and what the ConfigStore holds after them."""

    def __init__(
        self, folders: Iterable[Path], stored: Mapping[str, Document], unread: Sequence[str] = ()
    ) -> None:
        super().__init__(folders, Registry.open())
        self.stored = ChainMap(cast("dict[str, Document]", stored), hydra_node.own_configs())
        #: True only for the program itself, whose code is running anyway.
        self.knows_store = bool(stored)
        #: The entries of hydra.searchpath that name no folder that we may read.
        self.unread = unread

    def find(self, name: str) -> Path | None:
        return self._file_named(name.removesuffix(_SUFFIX) + _SUFFIX)

    def _file_named(self, file_name: str) -> Path | None:
        folders = [hydra_node.FOLDER, *self.folders] if file_name.startswith("hydra/") else self.folders
        return next(filter(None, (find_in(folder, file_name) for folder in folders)), None)

    def has_config(self, name: str) -> bool:
        return bool(self.find(name)) or name.removesuffix(_SUFFIX) in self.stored

    def is_hydras(self, name: str) -> bool:
        return name in hydra_node.own_configs() or bool(find_in(hydra_node.FOLDER, name))

    def misnamed(self, name: str) -> str:
        """A sentence on a file that Hydra overlooks for its ending, with a leading space."""
        other = self._file_named(name.removesuffix(".yml") + ".yml")
        return f" Hydra reads only files that end in {_SUFFIX}, so rename {other}." if other else ""

    def why_absent(self, name: str) -> str:
        if other := self.misnamed(name):
            return other
        if self.unread:
            places = " or ".join(self.unread)
            return f" It may be in {places} of hydra.searchpath; --config-dir adds a folder."
        return "" if self.knows_store else " If the program puts it in the ConfigStore, use --app."

    def has_group(self, group: str) -> bool:
        """Any group of Hydra's may be a plugin's."""
        is_stored = any(name.startswith(f"{group}/") for name in self.stored)
        return is_stored or group.startswith("hydra/") or self.has_folder(group)

    def groups(self) -> list[str]:
        return sorted({name.rpartition("/")[0] for name in self.names()} - {""})

    def options(self, group: str) -> list[str]:
        paths = (
            path for folder in (hydra_node.FOLDER, *self.folders) for path in children_of(folder / group)
        )
        stored = (name.rpartition("/") for name in self.stored if name != "hydra/config")
        return sorted(
            {path.stem for path in paths if path.suffix == _SUFFIX}
            | {option for folder, _, option in stored if folder == group}
        )

    def names(self) -> list[str]:
        """Of all the project's own configs, such as `db/mysql`."""
        stored = (name for name in self.stored if not name.startswith("hydra/"))
        return sorted({*(name for name, path in self.files() if path.suffix == _SUFFIX), *stored})

    def files(self) -> Iterator[tuple[str, Path]]:
        """Each YAML file in the project's folders, with the name that it would go by."""
        for folder in self.folders:
            for path in _files_below(folder, ()):
                yield path.relative_to(folder).with_suffix("").as_posix(), path


def _files_below(folder: Path, around: tuple[str, ...]) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in around or len(around) > MAX_DEPTH:  # a link may lead back up
        return
    for path in sorted(children_of(folder)):
        if path.is_dir():
            yield from _files_below(path, (*around, real))
        elif path.suffix in (_SUFFIX, ".yml"):
            yield path


class TreeLibrary(Library):
    search: TreeSearchPath

    def __init__(self, search: TreeSearchPath, environ: Mapping[str, str], problems: Problems) -> None:
        super().__init__(search, Registry.open(), environ, problems)
        self.files[NO_CONFIG] = empty_file(NO_CONFIG)
        #: The options of Hydra's own groups that no file gives, such as `hydra/launcher/ray`.
        self.plugins: set[str] = set()

    def get(self, name: str) -> ConfigFile | None:
        """A plugin's options are in its code, which we do not run, so an empty file stands in for each."""
        if name in self.files or self.search.find(name):
            return super().get(name)
        group, _, option = name.removesuffix(_SUFFIX).rpartition("/")
        self.files[name] = None
        if document := self.search.stored.get(name.removesuffix(_SUFFIX)):
            self.files[name] = self.file_of(document, Path(document.root.source.source), group, option)
        elif "/".join(group.split("/")[:2]) in hydra_node.GROUPS and option != "???":
            self.plugins.add(name)
            self.files[name] = empty_file(name)
        return self.files[name]

    def file_of(
        self, document: Document, path: Path, group: str, option: str, *, is_primary: bool = False
    ) -> ConfigFile:
        listed = entries_of(document.entries.get("defaults"), self.environ, self.problems, as_hydra=True)
        entries = [entry for entry in listed if self._is_safe(entry)]
        header = header_of(document, group, option)
        if header and not document.hydra_sees_package:
            warn(
                f"{path}: Hydra overlooks its `# @package` line, which must come before anything else, even "
                "a comment or a byte-order mark."
            )
            header = None
        if not group:
            entries = _for_any_version_base(entries)
        body = _with_typed_keys(body_without(document, {"defaults"}))
        return ConfigFile(path, body, header, entries, document.size)

    def _is_safe(self, entry: DefaultsEntry) -> bool:
        """OmegaConf resolves these names, and has a resolver that imports whatever module it is given."""
        if self.search.knows_store or not any(map(_OTHER_CALL.search, entry.options)):
            return True
        self.problems.add(
            entry.place,
            "--tree runs no code, so a defaults list may only call oc.env and oc.select. Use --app.",
        )
        return False


def _with_typed_keys(node: TreeNode) -> TreeNode:
    """To Hydra, `on` is the key true and `0x10` the key 16, so that is what they go by and merge under."""
    if type(node.content) is list:
        return node.holding([_with_typed_keys(item) for item in node.content])
    if type(node.content) is not dict:
        return node
    members = node.content.items()
    return node.holding(
        {key_text(it.key.natural) if it.key else name: _with_typed_keys(it) for name, it in members}
    )


def _for_any_version_base(entries: list[DefaultsEntry]) -> list[DefaultsEntry]:
    """Under a version_base of 1.1, `- hydra/launcher: x` is an override. Under later ones it is a mistake.

    Files do not say which base their program asks for, so each entry gets the meaning that can work.
    """
    kept, overrides = [], []
    for entry in entries:
        if entry.override or not (entry.group or "").startswith("hydra/"):
            kept.append(entry)
        elif entry.group in hydra_node.GROUPS and entry.package is None and hydra_node.VERSION < "1.4":
            overrides.append(entry._replace(override=True))
        else:
            kept.append(entry._replace(group=f"/{entry.group}"))
    return kept + overrides
