"""The preset that tuning writes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.search_path import DEFAULT_OPTION, PRESET
from glowcfg.composition.tree import REMOVED
from glowcfg.errors import Error
from glowcfg.experiments.changes import Change, with_changes
from glowcfg.experiments.masking import masked_tree
from glowcfg.experiments.sweeping.points import SweepPoint, SweptSetting
from glowcfg.files import replacing, will_write
from glowcfg.output.export import escaped, yaml_lines, yaml_value
from glowcfg.phrases import printable
from glowcfg.schema.node import key_text
from glowcfg.schema.registry import split_key
from glowcfg.schema.words import unquote

#: Hydra would put the keys under `preset` without it.
_PACKAGE = "# @package _global_"
_SIGNATURE = "# Written by glowcfg tune."


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][\w-]{0,99}", name, re.ASCII) or name in (DEFAULT_OPTION, "null"):
        raise Error(f"a preset cannot be named {name!r}: expected a word such as fast, other than default.")


def preset_path(folder: Path, name: str) -> Path:
    """Where `--config-dir FOLDER preset=NAME` looks. A preset that someone wrote by hand is not replaced."""
    check_name(name)
    path = folder / PRESET / f"{name}.yaml"
    will_write(path, "--name", re.escape(_SIGNATURE))
    return path


def write_preset(path: Path, text: str, comments: Sequence[str], *, is_for_hydra: bool = False) -> None:
    lines = [_PACKAGE] if is_for_hydra else []
    lines += [*(f"# {printable(comment)}" for comment in comments), _SIGNATURE]
    with replacing(path) as stream:
        stream.write(("\n".join(lines) + "\n" + text).encode())


def preset_text(point: SweepPoint[Config], axes: Sequence[SweptSetting]) -> str:
    """The options and the values that a point has on some axes."""
    snapshot = snapshot_of(point.config)
    tree: Any = snapshot.root.written() if snapshot.registry.is_open else escaped(point.config.to_dict())
    entries, changes = [], []
    for axis in axes:
        if axis.definition is None:
            word = point.request.words[axis.position]
            value = word.value or ""
            option = value if value.startswith("[") or value == "null" else yaml_value(unquote(value))
            if axis.name == PRESET:  # the group cannot have a second option, but a file may include another
                entries.append(f"  - {option}")
            else:
                entries.append(f"  - {'' if word.prefix else 'override '}/{axis.name}: {option}")
        else:
            changes.append(_setting(tree, split_key(axis.name)))
    lines = [*(["defaults:", *entries] if entries else []), *yaml_lines(with_changes({}, changes))]
    return "".join(f"{line}\n" for line in lines)


def is_secret(point: SweepPoint[Config], axis: SweptSetting) -> bool:
    """Whether the axis would put a secret in a Hydra program's preset, where a mask loads as text."""
    snapshot = snapshot_of(point.config)
    if axis.definition is None or not snapshot.registry.is_open:
        return False
    change = _setting(snapshot.root.written(), split_key(axis.name))
    return bool(masked_tree(change.after, change.key) != change.after)


def _setting(tree: Any, names: Sequence[str]) -> Change:
    """A file cannot set one item of a list, so it gets the whole list."""
    steps = []
    for name in names:
        if not isinstance(tree, dict):
            break
        steps.append(next(key for key in tree if key_text(key) == name))
        tree = tree[steps[-1]]
    return Change(tuple(steps), REMOVED, tree)
