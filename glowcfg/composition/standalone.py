"""Composing a file or a preset by itself, whatever the FLAGS_* variables say, to check or compare it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glowcfg.composition.command_line import CommandLine, Word
from glowcfg.composition.composer import C, Composer
from glowcfg.composition.folders import PRESET, SUFFIXES
from glowcfg.composition.recorded import RECORD, compose_recorded, names_record, record_path
from glowcfg.composition.table import Row, rows_of
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.flags.config import Config
from glowcfg.flags.yamlfile import read_yaml
from glowcfg.problems import Problems


def mistakes_in(composer: Composer[Any], line: CommandLine, name: str) -> list[str]:
    """What is wrong with a file. It need not set the required flags, since other sources may."""
    try:
        if names_record(name):
            _recorded(composer, line, name)
        else:
            _compose(composer, _with_source(composer, line, name))
    except SettingsError as error:
        mistakes: list[str] = getattr(error, "mistakes", [str(error)])
        return [it if Path(name).name in it else f"{name}: {it}" for it in mistakes]
    return []


def compose_sides(
    composer: Composer[C], line: CommandLine, names: Sequence[str], *, to_run: bool = False
) -> tuple[list[str], list[C]]:
    """The two configurations that `diff` compares. The line's other settings apply to both."""
    search = composer.search_path(line)
    choices = [word for word in line.words if word.style == "hydra" and search.has_group(word.name)]
    as_sides = choices[: max(0, 2 - len(names))]
    sides = [it for it in line.words if it in as_sides or (it.style == "positional" and it.typed != ("--",))]
    if len(sides) != 2:
        raise SettingsError(
            "diff compares two things: each a file, a run's record, a preset, `default` or group=option. "
            f"It was given {len(sides)}."
        )
    shared, problems, configs = line.copy(), Problems(), []
    shared.words = [word for word in line.words if word not in sides]
    for side in sides:
        try:
            if side.style == "positional" and names_record(side.typed[0]):
                configs.append(_recorded(composer, shared, side.typed[0], to_run))
                continue
            own = (
                _with_source(composer, shared, side.typed[0]) if side.style == "positional" else shared.copy()
            )
            own.words += [side] * (side.style == "hydra")
            configs.append(_compose(composer, own))
        except SettingsError as error:
            problems.add(None, error)
    problems.refuse()
    return [side.typed[0] for side in sides], configs


def differences(first: Config, second: Config) -> list[tuple[Row, Row]]:
    return [
        (a, b)
        for a, b in zip(rows_of(first), rows_of(second), strict=True)
        if a.value != b.value and a.definition.meaning(a.value) != b.definition.meaning(b.value)
    ]


def _compose(composer: Composer[C], line: CommandLine) -> C:
    return composer.compose(line, read_variables=False, complete=False).config


def _recorded(composer: Composer[C], line: CommandLine, name: str, to_run: bool = False) -> C:
    path = record_path(name)
    return compose_recorded(composer, line, RECORD.read(path), path, to_run=to_run)


def _with_source(composer: Composer[Any], line: CommandLine, name: str) -> CommandLine:
    line, path, presets = line.copy(), Path(name), composer.search_path(line).options(PRESET)
    if name in presets and not os.path.isfile(name):  # noqa: PTH113 (Path raises on a name that is too long)
        line.words.insert(0, _choice(PRESET, name))
    elif not os.path.exists(name):  # noqa: PTH110
        raise SettingsError(f"there is no file or preset {name}.{did_you_mean(name, presets)}")
    elif path.suffix.lower() not in (*SUFFIXES, ".json"):
        line.words.insert(0, Word("flagfile", (name,)))
    elif group := _group_of(path, composer):
        line.folders.insert(0, path.parent.parent if path.parent.name == group else path.resolve().parents[1])
        line.words.insert(0, _choice(group, path.name))
    else:
        line.files.append(path)
        if read_yaml(path).package:  # an option of the user's own group, which may choose others of its tree
            line.folders.append(path.resolve().parent.parent)
    return line


def _group_of(path: Path, composer: Composer[Any]) -> str | None:
    """The group that a file is an option of, by its folder. A config file may just happen to lie there."""
    group, groups = path.absolute().parent.name, composer.registry.groups
    if path.suffix not in SUFFIXES:
        return None
    if group == PRESET or (group and group in groups):
        document = read_yaml(path)
        if group == PRESET or document.package or not document.entries.keys() & groups.keys():
            return group
    return None


def _choice(group: str, option: str) -> Word:
    return Word("hydra", (f"{group}={option}",), group, option)
