"""Decides which files apply, and in what order. Hydra is imported only if there is something to compose."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from glowcfg.composition.command_line import CommandLine, Word
from glowcfg.composition.config_file import Layer, load, package_of
from glowcfg.composition.defaults_entries import SELF, Entry, entries_of
from glowcfg.composition.folders import DEFAULT_OPTION, PRESET, SUFFIXES, SearchPath, find_in
from glowcfg.composition.hydra_style import bracketed, unquote
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.flags.registry import Registry
from glowcfg.flags.yamlfile import Document
from glowcfg.phrases import abridge
from glowcfg.problems import Problems, warn

ROOT = "_root_"
#: A config file stands alone in a group of this name and its number, so that its neighbours can be found.
FILE_GROUP = "_file_"


class Source(NamedTuple):
    """A file as Hydra needs to know it. It never sees the values."""

    path: Path
    document: Document
    package: str
    entries: list[Entry]


class Library:
    """The files of one composition, by the names that Hydra knows them by."""

    def __init__(
        self, search: SearchPath, files: Sequence[Path], registry: Registry, problems: Problems
    ) -> None:
        self.search, self.files, self.registry, self.problems = search, files, registry, problems
        self.sources: dict[str, Source | None] = {}

    def get(self, name: str) -> Source | None:
        if name not in self.sources:
            self.sources[name] = self._find(name)
        return self.sources[name]

    def read(self, path: Path, group: str = "") -> Source:
        """A file that cannot be read is reported, and then stands in as an empty one."""
        try:
            document = load(path)
        except SettingsError as error:
            self.problems.add(None, error)
            return Source(path, Document({}, None), "", [])
        if not document.entries and path.stem != DEFAULT_OPTION:
            warn(f"{path} sets nothing.")
        package = package_of(document, group)
        return Source(
            path, document, package, entries_of(path, document, package, self.registry, self.problems)
        )

    def is_available(self, entry: Entry) -> bool:
        """Reports each option of an entry that its group does not have."""
        group = (entry.group or "").lstrip("/")
        named = [it for it in entry.options if "${" not in it and it not in ("???", DEFAULT_OPTION)]
        missing = [option for option in named if not self.search.find(f"{group}/{option}")]
        for option in () if entry.optional else missing:
            options = self.search.options(group)
            hint = did_you_mean(option[:100], options)
            if "," in option:
                hint = f" To choose several, write {group}=[{abridge(option)}]."
            if option.startswith("{"):
                hint = f" To set its flags, write {group}.FLAG=VALUE."
            elif ":" in option or "=" in option:
                hint = " To set its flags, write `flag: value`, with a space after each colon."
                hint += " This one is a no-break space." * (":\xa0" in option)
                option = re.split("[:=]", option)[0]  # the rest may be a secret
            listed = f"Its options are {', '.join(options)}."
            self.problems.add(entry.place, f"{group} has no option {abridge(repr(option))}.{hint} {listed}")
        return not missing

    def _find(self, name: str) -> Source | None:
        top, _, rest = name.partition("/")
        path = None
        if top.startswith(FILE_GROUP) and (number := top.removeprefix(FILE_GROUP)) in map(
            str, range(len(self.files))
        ):
            file = self.files[int(number)]
            path, name = file if rest == FILE_GROUP else find_in(file.parent, rest), rest
            top, _, rest = name.partition("/")
        path = path or self.search.find(name)
        if path is None:
            is_implied = top in self.search.standing_groups and rest == DEFAULT_OPTION
            return Source(Path(name), Document({}, None), "", []) if is_implied else None
        source = self.read(path, top if rest and top in self.search.flag_groups else "")
        return source._replace(entries=self._for_hydra(source.entries, top))

    def _for_hydra(self, entries: list[Entry], own_group: str) -> list[Entry]:
        """The standing groups are in the root's list already, so any mention of one overrides that choice."""
        included: list[Entry] = []
        overrides: list[Entry] = []
        for entry in entries:
            if not entry.chooses_among(self.search.standing_groups):
                (overrides if entry.override else included).append(entry)
            elif self.is_available(entry):
                group = str(entry.group).lstrip("/")
                if group == own_group:
                    included += [Entry(None, f"/{group}/{it}", place=entry.place) for it in entry.options]
                elif entry.override or own_group != "config" or entry.value not in (None, DEFAULT_OPTION):
                    overrides.append(entry._replace(group=f"/{group}", override=True))
        return included + overrides


def plan_layers(
    line: CommandLine, choices: Sequence[Word], own_folders: Sequence[Path], library: Library
) -> list[Layer]:
    """The files of a composition, weakest first."""
    primary = _primary(line.config_name, own_folders, library)
    entries = _root_entries(primary.entries, library)
    typed = _typed_entries(choices, entries, library)
    files = [library.get(f"{FILE_GROUP}{number}/{FILE_GROUP}") for number in range(len(line.files))]
    plain = [source for source in files if source and not source.entries]
    if not typed and len(plain) == len(files) and all(it.value in (None, SELF) for it in entries):
        return [Layer(it.path, it.document, "file", it.package) for it in (primary, *plain)]

    from glowcfg.composition.hydra_defaults import compose_layers  # late, since Hydra is slow to import

    entries += [Entry(None, f"{FILE_GROUP}{number}/{FILE_GROUP}") for number in range(len(files))]
    library.sources[ROOT] = primary._replace(entries=sorted(entries, key=lambda entry: entry.override))
    return compose_layers(library, typed)


def _primary(name: str | None, own_folders: Sequence[Path], library: Library) -> Source:
    """As in Hydra, a config.yaml in a --config-dir does not replace the program's own unless it is named."""
    path = library.search.find(name) if name else SearchPath(own_folders, ()).find("config")
    if name and path is None:
        names = library.search.options("")
        folders = ", ".join(map(str, library.search.folders)) or "any folder"
        library.problems.add(
            None,
            f"there is no config {name} in {folders}.{did_you_mean(name, names)} --config-dir adds a folder.",
        )
    return library.read(path) if path else Source(Path(ROOT), Document({}, None), "", [])


def _root_entries(listed: list[Entry], library: Library) -> list[Entry]:
    """The primary config's list, with each standing group in it once."""
    standing = library.search.standing_groups
    entries: dict[str, Entry] = {}
    for number, entry in enumerate(listed):
        if not entry.chooses_among(standing):
            entries[SELF if entry.value == SELF else str(number)] = entry
        else:
            group, value = str(entry.group).lstrip("/"), entry.value if library.is_available(entry) else None
            entries[group] = entry._replace(group=group, value=value, override=False)
    if isinstance(chosen := entries.get(PRESET), Entry) and chosen.value is None:
        del entries[PRESET]
    # Hydra overrides only what comes earlier in a list, so includes follow the groups.
    groups = {it: entries.get(it, Entry(it, DEFAULT_OPTION)) for it in library.search.flag_groups}
    first = {SELF: entries[SELF]} if next(iter(entries), None) == SELF and len(entries) > 1 else {}
    ordered = {**first, **groups, **entries}
    ordered.setdefault(SELF, Entry(None, SELF))
    ordered.setdefault(PRESET, Entry(PRESET, DEFAULT_OPTION))
    return [_unless_empty(entry, library) for entry in ordered.values()]


def _unless_empty(entry: Entry, library: Library) -> Entry:
    if entry.value == DEFAULT_OPTION and entry.chooses_among(library.search.standing_groups):
        source = library.get(f"{entry.group}/{DEFAULT_OPTION}")
        if source is None or not source.document.entries:
            return entry._replace(value=None)
    return entry


def _typed_entries(choices: Sequence[Word], root: list[Entry], library: Library) -> list[Entry]:
    """The command line's choices. One that is no override is a group to add to the root's list."""
    typed: dict[str, Entry] = {}
    for word in choices:
        group, _, package = word.name.partition("@")
        text = unquote(word.value or "")
        try:
            several = bracketed(text)
        except SettingsError as error:
            library.problems.add(None, f"{group} cannot be {abridge(repr(text))}: {error}")
            continue
        is_listed = any((it.group, it.package or "") == (group, package) for it in root)
        is_added = not is_listed and (
            word.prefix.startswith("+") or (word.prefix != "~" and "/" not in group)
        )
        entry = Entry(
            group, _stem(text) if several is None else several, package or None, override=not is_added
        )
        if word.prefix == "~" or text == "null":
            entry = entry._replace(value=None)
        if any("${" in option for option in entry.options):
            library.problems.add(None, f"{group} takes the name of an option, not an interpolation.")
        elif library.is_available(entry):
            typed[word.name] = entry
    root += [entry for entry in typed.values() if not entry.override]
    return list(typed.values())


def _stem(option: str) -> str:
    return option.rpartition(".")[0] if option.endswith(SUFFIXES) else option
