"""Which files apply, and in what order. Hydra is imported only if there is something to compose."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from glowcfg.composition.defaults_list import DefaultsEntry
from glowcfg.composition.library import ConfigFile, Library, empty_file
from glowcfg.composition.search_path import DEFAULT_OPTION, PRESET, SUFFIXES
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.limits import MAX_VALUES
from glowcfg.origin import Kind, Origin
from glowcfg.phrases import abridge
from glowcfg.schema.definition import Scalar
from glowcfg.schema.node import MISSING
from glowcfg.sources.given import GroupChoice

if TYPE_CHECKING:
    from glowcfg.composition.hydra_private import Inclusion, Order

_ROOT = "_root_"


class Layer(NamedTuple):
    """A file in its place among the sources."""

    file: ConfigFile
    #: Where the file's keys land; empty at the top level.
    package: str = ""
    kind: Kind = "file"
    #: The option that brought the file in, such as `fp16=clip`, and whether the user typed it.
    choice: str = ""
    typed: bool = False
    #: Each entry of a defaults list, and each argument, that led to the file. The outermost is first.
    chain: tuple[str, ...] = ()
    #: What defaults lists call the file, such as `db/mysql`.
    name: str = ""

    @property
    def is_primary(self) -> bool:
        return not (self.chain or self.choice or self.package.startswith("hydra"))

    @property
    def source(self) -> Origin:
        path = str(self.file.path)
        return Origin(self.kind, self.choice, path) if self.choice else Origin(self.kind, path)


def layers_of_program(
    library: Library, primary: Path | None, choices: Sequence[GroupChoice], files: Sequence[Path]
) -> list[Layer]:
    """Those of declared settings. A group that is chosen, and that no list names, gets its place here."""
    primaries = [library.add(primary, is_primary=True)] if primary else []
    last = [library.add(path) for path in files]
    added = {choice.key for choice in choices if choice.prefix == "+"}
    choices, search = _one_for_each_group(choices), library.search
    waiting = [
        it
        for it in search.standing_groups
        if (file := library.get(f"{it}/{DEFAULT_OPTION}")) and not file.is_empty
    ]
    listed = [file for name in (*primaries, *last) if (file := library.get(name))]
    if not (choices or waiting or any(file.entries for file in listed)):
        return _within_limit([Layer(file, _package_of(file)) for file in listed], library)
    placed: dict[str, str | list[str] | None] = {}
    while True:
        options = [_placement(key, placed[key]) for key in search.flag_groups if key in placed]
        presets = [_placement(key, placed[key]) for key in (PRESET,) if key in placed]
        own_keys = placed.keys() - search.standing_groups.keys()
        own = [_placement(it.key, placed[it.key]) for it in choices if it.key in own_keys and not it.prefix]
        includes = [[DefaultsEntry(None, name) for name in names] for names in (primaries, last)]
        library.files[_ROOT] = empty_file(_ROOT, [*options, *includes[0], *presets, *own, *includes[1]])
        order = checked_order(library, _ROOT, choices)
        if order is None:
            return []
        wanted = _to_place(order, library) or {it: DEFAULT_OPTION for it in waiting if it not in order.chosen}
        wanted = {key: value for key, value in wanted.items() if key not in placed}
        if not wanted:
            unplaced = {key: chooser for key, chooser in order.unplaced.items() if key not in placed}
            unmatched = [choice for choice in order.unmatched if choice.options]
            return layers_in(order._replace(unplaced=unplaced, unmatched=unmatched), library)
        # What is placed first may itself list the others, as a group's option lists its subgroups.
        ranks = {
            key: 0 if key in added or key in search.standing_groups else len(re.split("[/@]", key))
            for key in wanted
        }
        first = min(ranks.values())
        placed |= {key: value for key, value in wanted.items() if ranks[key] == first}


def _one_for_each_group(choices: Sequence[GroupChoice]) -> list[GroupChoice]:
    """The last choice of a group wins, unless it has a `+`, which adds its options to those before it."""
    last: dict[str, GroupChoice] = {}
    removals = [choice for choice in choices if choice.prefix == "~" and choice.options]
    for choice in (choice for choice in choices if choice not in removals):
        options = [] if choice.prefix == "~" or choice.options == "null" else _without_suffix(choice.options)
        earlier = last.get(choice.key)
        if earlier and earlier.origin.kind == "argument" and choice.prefix == "+":
            options = [*_as_list(earlier.options), *_as_list(options)]
        last[choice.key] = choice._replace(options=options, prefix="")
    return [*last.values(), *removals]


def _as_list(options: str | list[str] | None) -> list[str]:
    return [options] if isinstance(options, str) else options or []


def _without_suffix(options: str | list[str] | None) -> str | list[str] | None:
    is_file_name = isinstance(options, str) and options.endswith(SUFFIXES)
    return str(options).rpartition(".")[0] if is_file_name else options


def _to_place(order: "Order", library: Library) -> dict[str, str | list[str] | None]:
    return {
        key: chooser.options if isinstance(chooser, GroupChoice) else chooser.value
        for key, chooser in order.unplaced.items()
        if isinstance(chooser, GroupChoice) or key in library.search.standing_groups
    }


def _placement(key: str, value: str | list[str] | None) -> DefaultsEntry:
    group, at, package = key.partition("@")
    return DefaultsEntry(group, value, package if at else None)


def _package_of(file: ConfigFile) -> str:
    return (file.header or "").rpartition("_global_")[2].strip(".")


def checked_order(library: Library, primary: str, choices: Sequence[GroupChoice]) -> "Order | None":
    """None once the reason has been reported."""
    from glowcfg.composition.hydra_private import order_of  # late, since Hydra is slow to import

    try:
        return order_of(library, primary, choices)
    except SettingsError as error:
        library.problems.add(None, error)
        return None


def layers_in(order: "Order", library: Library) -> list[Layer]:
    """It reports the files that are missing, and the choices that found no place."""
    problems, before, layers = library.problems, library.problems.count, []
    for inclusion in order.inclusions:
        if inclusion.file is None:
            if not (inclusion.entry and inclusion.entry.optional):
                problems.add(_place(inclusion.chooser or inclusion.entry), _no_file(inclusion, library))
        elif stray := _stray_package(inclusion, library):
            if not (inclusion.parent and _stray_package(inclusion.parent, library)):
                problems.add(str(inclusion.file.path), stray)
        elif inclusion.name != _ROOT:
            layers.append(_layer(inclusion, inclusion.file, library))
    if problems.count == before:
        for key, chooser in order.unplaced.items():
            others = [other for other in order.chosen if other.partition("@")[0] == key.partition("@")[0]]
            hint = f" Did you mean {' or '.join(others)}?" if others else ""
            fix = (
                f"Write +{key}=... to add it."
                if isinstance(chooser, GroupChoice)
                else "Leave out `override` to add it."
            )
            problems.add(
                _place(chooser), f"no defaults list has {key}, so there is nothing to override.{hint} {fix}"
            )
    for choice in order.unmatched:
        now = (
            f": its option is {order.chosen[choice.key]}"
            if order.chosen.get(choice.key)
            else " from any defaults list"
        )
        problems.add(None, f"cannot remove {choice.origin.source.removeprefix('~')}{now}.")
    return _within_limit(layers, library)


def _within_limit(layers: list[Layer], library: Library) -> list[Layer]:
    if sum(layer.file.size for layer in layers) <= MAX_VALUES:
        return layers
    library.problems.add(
        str(layers[-1].file.path), f"the files are over the limit of {MAX_VALUES:,} values in all."
    )
    return []


def _layer(inclusion: "Inclusion", file: ConfigFile, library: Library) -> Layer:
    """A file that an option includes counts as part of that option."""
    lineage = [inclusion]
    while lineage[0].parent:
        lineage.insert(0, lineage[0].parent)
    chain = tuple(step for each in lineage for step in _steps(each))
    chosen = next((each for each in reversed(lineage) if each.key), None)
    if chosen is None or chosen.key is None:
        return Layer(file, inclusion.package, chain=chain, name=inclusion.name)
    group = chosen.key.partition("@")[0]
    kind: Kind = "option" if group.partition("/")[0] in library.search.flag_groups else "preset"
    label = chosen.key if library.registry.is_open else group
    typed = isinstance(chosen.chooser, GroupChoice) and chosen.chooser.origin.kind == "argument"
    choice = f"{label}={chosen.name.removeprefix(group + '/')}"
    return Layer(file, inclusion.package, kind, choice, typed, chain, inclusion.name)


def _steps(inclusion: "Inclusion") -> list[str]:
    causes = (cause for cause in (inclusion.entry, inclusion.chooser) if cause and _place(cause))
    return [str(it.origin) if isinstance(it, GroupChoice) else f"{it.place} ({it})" for it in causes]


def _place(cause: DefaultsEntry | GroupChoice | None) -> Origin | str | None:
    return cause.origin if isinstance(cause, GroupChoice) else cause and cause.place


def _stray_package(inclusion: "Inclusion", library: Library) -> str | None:
    """Why the file's keys have nowhere to go, if they have not."""
    file, registry, package = inclusion.file, library.registry, inclusion.package
    if registry.is_open or not package or file is None or (file.is_empty or package.startswith("hydra")):
        return None
    found = registry.locate(package)
    if found and not isinstance(found[0].type, Scalar):
        return None
    fix = " Start the file with `# @package _global_`, if its keys start at the top level."
    return f"its keys go under {package}, which is no group of flags.{fix if file.header is None else ''}"


def _no_file(inclusion: "Inclusion", library: Library) -> str:
    group = (inclusion.key or "").partition("@")[0] or inclusion.name.rpartition("/")[0]
    option, options = inclusion.name.removeprefix(f"{group}/"), library.search.options(group)
    if inner := option.rpartition("/")[0]:
        options = [f"{inner}/{it}" for it in library.search.options(f"{group}/{inner}")] or options
    hint = did_you_mean(option[:100], set(options) - {option}) or library.search.why_absent(inclusion.name)
    if option == MISSING and library.registry.is_open:
        key = inclusion.key
        return f"{key} has to be chosen, with {key}=OPTION. Its options are {', '.join(options)}."
    if inclusion.key is None:
        return f"there is no file for {abridge(inclusion.name)}.{hint}"
    if "," in option:
        hint = f" To choose several, write {group}=[{abridge(option)}]."
    if ":" in option or "=" in option:
        hint = " To set its flags, write `flag: value`, with a space after each colon."
        hint += " This one is a no-break space." if ":\xa0" in option else ""
        option = re.split("[:=]", option)[0]  # the rest may be a secret
    if not options:
        from_top = inclusion.entry and library.search.has_group(str(inclusion.entry.group))
        hint = (
            f" For the one at the top, write /{inclusion.entry.group}."
            if from_top and inclusion.entry
            else ""
        )
        return f"there is no group {group}.{hint or library.search.why_absent(inclusion.name)}"
    return f"{group} has no option {abridge(repr(option))}.{hint} Its options are {', '.join(options)}."
