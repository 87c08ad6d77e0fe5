"""The preset that tuning writes."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from glowcfg.composition.search_path import DEFAULT_OPTION, PRESET
from glowcfg.engine.flags import GlowConfig
from glowcfg.errors import Error
from glowcfg.files import replacing, will_write
from glowcfg.output.export import export
from glowcfg.output.table import rows_of
from glowcfg.phrases import printable

_SIGNATURE = "# Written by glowcfg tune."


def preset_path(folder: Path, name: str) -> Path:
    """Where `--config-dir FOLDER preset=NAME` looks. A preset that someone wrote by hand is not replaced."""
    if not re.fullmatch(r"[A-Za-z_][\w-]{0,99}", name, re.ASCII) or name in (DEFAULT_OPTION, "null"):
        raise Error(f"a preset cannot be named {name!r}: expected a word such as fast, other than default.")
    path = folder / PRESET / f"{name}.yaml"
    will_write(path, "--name", re.escape(_SIGNATURE))
    return path


def write_preset(path: Path, config: GlowConfig, keys: Collection[str], comments: Sequence[str]) -> None:
    lines = [*(f"# {printable(comment)}" for comment in comments), _SIGNATURE]
    values = export([row for row in rows_of(config) if row.definition.key in keys], "yaml")
    with replacing(path) as stream:
        stream.write(("\n".join(lines) + "\n" + values).encode())
