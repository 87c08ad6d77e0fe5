"""A folder with one file for each flag, as Docker and Kubernetes mount secrets."""

import os
import re
from pathlib import Path

from glowcfg.errors import SettingsError, near_misses
from glowcfg.origin import Origin
from glowcfg.problems import Problems, warn
from glowcfg.schema.definition import Scalar
from glowcfg.schema.node import Style, TreeNode
from glowcfg.schema.registry import Registry
from glowcfg.sources.environment import flags_by_capitals, refuse_disagreements
from glowcfg.sources.given import Action, Given
from glowcfg.sources.text_file import read_text


def from_secrets(folder: Path, registry: Registry, problems: Problems, *, judges_names: bool) -> list[Given]:
    """A file that names no flag is not read, since it may be another program's."""
    try:
        # Kubernetes keeps its own links and folders under names that start with dots.
        names = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise SettingsError(f"cannot read the folder of secrets {folder}: {error.strerror}.") from None
    by_capitals, prefix = flags_by_capitals(registry), (registry.naming.env_prefix or "").upper()
    givens, strangers = [], []
    for name in names:
        path, capitals = folder / name, name.upper().replace("-", "_")
        origin = Origin("file", str(path))
        keys = by_capitals.get(capitals) or by_capitals.get(capitals.removeprefix(prefix), [])
        if registry.find_with_fields(name) and not registry.ambiguity(name):
            keys = [name]
        if not keys:
            strangers += [] if os.path.isdir(path) else [name]  # noqa: PTH112 (Path raises if it may not look)
        elif len(keys) > 1:
            problems.add(origin, f"its name could mean {' or '.join(keys)}. Name the file as one of these.")
        else:
            try:
                givens.append(Given(keys[0], TreeNode(_content(path), Style.TEXT, origin), Action.FORCE))
            except SettingsError as error:
                problems.add(None, error)
    refuse_disagreements(givens, registry, problems)
    if judges_names and strangers:
        _warn_of_strangers(folder, strangers, registry)
    return givens


def _warn_of_strangers(folder: Path, names: list[str], registry: Registry) -> None:
    """Only of the files that seem to be meant for this program."""
    flags = [*registry.flags.values(), *registry.fields.values()]
    containers = [flag.name for flag in flags if not isinstance(flag.type, Scalar)]
    stems = {name.removesuffix(".txt"): name for name in names}
    nearest = near_misses(stems, (flag.name for flag in flags))
    for stem, name in stems.items():
        outer = next((it for it in containers if re.sub(r"[.-]", "_", stem).startswith(f"{it}_")), None)
        if stem in nearest:
            warn(f"{folder / name} names no flag, and is ignored. Did you mean {nearest[stem]}?")
        elif outer:
            warn(f"{folder / name} names no flag, and is ignored. Give all of {outer} in one file, as JSON.")


def _content(path: Path) -> str:
    """Editors and `echo` end a file with a line end, which is no part of the secret."""
    text = read_text(path).removeprefix("\ufeff")
    return text.removesuffix("\r\n" if text.endswith("\r\n") else "\n")
