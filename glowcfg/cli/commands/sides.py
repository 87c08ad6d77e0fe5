"""What `diff` compares and `validate` checks: a file, a preset or a record, without the environment."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glowcfg.composition.composer import Composer
from glowcfg.composition.config import C, Config
from glowcfg.composition.search_path import PRESET, SUFFIXES
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.experiments.records.record_file import RECORD, compose_recorded, names_record, record_path
from glowcfg.output.table import Row, is_same, leaves_of, rows_of
from glowcfg.problems import Problems
from glowcfg.schema.definition import REQUIRED
from glowcfg.schema.registry import fields_in
from glowcfg.sources.command_line import Request, Word, hydra_word
from glowcfg.sources.document import CONFIG_SUFFIXES, read_mapping


def mistakes_in(composer: Composer[Any], request: Request, name: str) -> list[str]:
    """What is wrong with a file. It need not set the required flags, since other sources may."""
    try:
        if names_record(name):
            _recorded(composer, request, name)
        else:
            _compose(composer, _with_source(composer, request, name))
    except SettingsError as error:
        mistakes: list[str] = getattr(error, "mistakes", [str(error)])
        return [it if Path(name).name in it else f"{name}: {it}" for it in mistakes]
    return []


def compose_sides(
    composer: Composer[C], request: Request, names: Sequence[str], *, to_run: bool = False
) -> tuple[list[str], list[C]]:
    """The two configurations that `diff` compares. The line's other settings apply to both."""
    if composer.registry.is_open:
        return _sides_of_tree(composer, request)
    if len(names) == 2 and not to_run and all(_is_foreign_run(composer, name) for name in names):
        return _sides_of_tree(composer, request)
    search = composer.search_path(request)
    choices = [word for word in request.words if composer.is_choice(word, search)]
    as_sides = choices[: max(0, 2 - len(names))]
    sides = [
        it for it in request.words if it in as_sides or (it.style == "positional" and it.typed != ("--",))
    ]
    if len(sides) != 2:
        raise SettingsError(
            "diff compares two things: each a file, a run's record, a preset, `default` or group=option. "
            f"It was given {len(sides)}."
        )
    problems, configs = Problems(), []
    shared = request.with_words(word for word in request.words if word not in sides)
    for side in sides:
        try:
            if side.style == "positional" and names_record(side.typed[0]):
                configs.append(_recorded(composer, shared, side.typed[0], to_run))
            elif side.style == "positional":
                configs.append(_compose(composer, _with_source(composer, shared, side.typed[0])))
            else:
                configs.append(_compose(composer, shared.with_words([*shared.words, side])))
        except SettingsError as error:
            problems.add(None, error)
    problems.refuse()
    return [side.typed[0] for side in sides], configs


def _is_foreign_run(composer: Composer[Any], name: str) -> bool:
    """A Hydra run folder, or the record of a program whose flags the glowcfg command does not have."""
    if not names_record(name):
        return os.path.isdir(Path(name, ".hydra"))  # noqa: PTH112
    try:
        record = RECORD.read(record_path(name))
    except SettingsError:
        return False
    has_our_keys = record.config.keys() <= fields_in(composer.registry.root).keys()
    return composer.program == "glowcfg" and record.program != "glowcfg" and not has_our_keys


def _sides_of_tree(composer: Composer[Any], request: Request) -> tuple[list[str], list[Any]]:
    from glowcfg.cli.commands.tree_sides import stored_run, tree_sides  # late, since it imports Hydra
    from glowcfg.trees.composer import TreeComposer

    if isinstance(composer, TreeComposer):
        return tree_sides(composer, request)
    return request.positionals, [stored_run(name) for name in request.positionals]


def differences(first: Config, second: Config) -> list[tuple[Row, Row]]:
    """The leaves that mean something else. One that a side lacks has the value REQUIRED there."""
    pairs = []
    for a, b in zip(rows_of(first), rows_of(second), strict=True):
        if is_same(a.value, b.value) or is_same(a.definition.meaning(a.value), b.definition.meaning(b.value)):
            continue
        left, right = (
            {it.definition.key: it for it in leaves_of(config, row, into_references=True)}
            for config, row in ((first, a), (second, b))
        )
        for key, row in (left | right).items():
            absent = row._replace(value=REQUIRED, origin="not set", written=None)
            pair = left.get(key, absent), right.get(key, absent)
            is_parent = row.value in ({}, [], (), None) and any(
                other.startswith(f"{key}.") for other in left | right
            )
            if not (is_parent or _means_the_same(*pair)) and row.definition.path:
                pairs.append(pair)
    return pairs


def _means_the_same(first: Row, second: Row) -> bool:
    """Where one side's interpolation has no value yet, only the texts can be compared."""
    if (first.unresolved or second.unresolved) and first.written is not None:
        return is_same(first.written, second.written)
    return is_same(first.value, second.value)


def _compose(composer: Composer[C], request: Request) -> C:
    return composer.compose(request, read_variables=False, complete=False).config


def _recorded(composer: Composer[C], request: Request, name: str, to_run: bool = False) -> C:
    path = record_path(name)
    return compose_recorded(composer, request, RECORD.read(path), path, to_run=to_run)


def _with_source(composer: Composer[Any], request: Request, name: str) -> Request:
    path, presets = Path(name), composer.search_path(request).options(PRESET)
    if name in presets and not os.path.isfile(name):  # noqa: PTH113 (Path raises on a name that is too long)
        return request.with_words([hydra_word(PRESET, name), *request.words])
    if not os.path.exists(name):  # noqa: PTH110
        raise SettingsError(f"there is no file or preset {name}.{did_you_mean(name, presets)}")
    if deployed := composer.with_file(request, path):
        return deployed
    if path.suffix.lower() not in CONFIG_SUFFIXES:
        return request.with_words([Word("flagfile", (name,)), *request.words])
    if group := _group_of(path, composer):
        depth = group.count("/") + 1
        folder = path.parents[depth] if len(path.parts) > depth else path.absolute().parents[depth]
        request = request._replace(folders=(folder, *request.folders))
        return request.with_words([hydra_word(group, path.name), *request.words])
    # With a package it is an option of the user's own group, which may choose others of its tree.
    around = [path.resolve().parent.parent] if read_mapping(path).package else []
    return request._replace(files=(*request.files, path), folders=(*request.folders, *around))


def _group_of(path: Path, composer: Composer[Any]) -> str | None:
    """The group that a file is an option of, by its folder. A config file may just happen to lie there."""
    registry, folder = composer.registry, path.absolute().parent.as_posix()
    names = [key.replace(".", "/") for key in (*registry.groups, *registry.flags, PRESET) if key]
    group = max((name for name in names if folder.endswith(f"/{name}")), key=len, default=None)
    if group is None or path.suffix not in SUFFIXES:
        return None
    document = read_mapping(path)
    own = registry.groups.get(group.replace("/", "."))
    at_top = document.entries.keys() & fields_in(registry.root).keys() - set(fields_in(own) if own else ())
    return group if group == PRESET or document.package or not at_top else None
