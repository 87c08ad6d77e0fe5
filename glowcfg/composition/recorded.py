"""The record of a run, and the configuration that it holds."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from glowcfg.composition.command_line import CommandLine
from glowcfg.composition.composer import C, Composer, Replacement
from glowcfg.composition.stored import Format, misfit
from glowcfg.errors import Error, SettingsError
from glowcfg.files import user_path
from glowcfg.flags.definition import MASK, Definition
from glowcfg.flags.registry import Registry
from glowcfg.flags.types import List
from glowcfg.origin import Assignment, Origin
from glowcfg.problems import Problems

RECORD_FILE = "record.json"

#: The SHA-256 of each tensor of each batch, by their names.
Digests = dict[str, dict[str, str]]


class RecordedModel(TypedDict):
    source: str
    sha256: str
    external_data: dict[str, str]


class RecordedInputs(TypedDict):
    path: str | None  # None if they were made from the seed
    sha256: Digests


class RecordedFile(TypedDict):
    """A file that a flag reads."""

    named: str  # as it stands in the flag's value
    path: str
    sha256: str


class Record(TypedDict):
    """An application's has no model, inputs, seed, report or outputs."""

    program: str
    command: str
    created: str
    config: dict[str, Any]
    origins: dict[str, str]
    model: RecordedModel | None
    inputs: RecordedInputs | None
    seed: int | None
    dims: dict[str, int]
    files: dict[str, RecordedFile]
    environment: dict[str, str]
    versions: dict[str, str]
    processor: dict[str, Any]
    report: dict[str, Any] | None
    outputs: Digests | None
    result: dict[str, Any] | None


RECORD = Format("glowcfg record", 1, Record)


def record_path(name: str | os.PathLike[str]) -> Path:
    """A record is named by its file, or by the folder that holds it."""
    path = user_path(name)
    return path / RECORD_FILE if os.path.isdir(path) else path  # noqa: PTH112


def names_record(name: str) -> bool:
    """Whether a file is meant as a record, however damaged, and not as a config file."""
    path = record_path(name)
    if not os.path.isfile(path):  # noqa: PTH113 (Path raises on a name that is too long)
        return False
    if path.name == RECORD_FILE:
        return True
    try:
        with path.open("rb") as stream:
            return bool(re.search(rf'"format"\s*:\s*"{RECORD.name}"'.encode(), stream.read(2**20)))
    except OSError:
        return False


def compose_recorded(
    composer: Composer[C], line: CommandLine, record: Record, path: Path, *, to_run: bool = False
) -> C:
    """The recorded values under the line's settings. No variable or default of today's has a say.

    A record holds no secret, and is not trusted to name code. `to_run` demands that the line give both again.
    """
    chosen = {word.name for word in line.words if word.style == "hydra"}
    kept: list[Replacement] = []
    withheld: dict[str, Assignment] = {}
    for definition, value in _values(composer.registry, record, path):
        was = record["origins"].get(definition.key, "")
        was_chosen = re.match(r"[\w/]+=", was)  # what an option brought along is not blamed for being idle
        origin = Origin("preset" if was_chosen else "file", str(path), f"from {was}" if was else "")
        # A group's option says only how it differs from the defaults, so it must start from them.
        if definition.group in chosen:
            continue
        if definition.options.get("runs_code") or (definition.secret and value == MASK):
            withheld[definition.key] = Assignment(origin, value)
        else:
            kept.append(Replacement({definition.key: value}, origin))
    seeded = Composer(composer.kind, composer.program, composer.registry, composer.folders, kept)
    config = seeded.compose(line, read_variables=False, complete=False).config
    withheld = {key: entry for key, entry in withheld.items() if key not in config._history}
    for key, entry in withheld.items() if to_run else ():
        cause = "is a secret that it masks" if entry.value == MASK else "names code to load"
        raise SettingsError(
            f"{path} cannot be run by itself: {key} {cause}. To go on, give {key}=VALUE on the "
            "command line yourself."
        )
    return config._extended({key: (entry,) for key, entry in withheld.items() if entry.value != MASK})


def _values(registry: Registry, record: Record, path: Path) -> list[tuple[Definition, object]]:
    """Those that are not today's defaults. No validator runs here, since it may load what a value names."""
    problems, origin, values = Problems(), Origin("file", str(path)), []
    for key, stored in _flattened(record["config"], registry):
        if (definition := registry.target(key, origin, problems)) is None:
            continue
        if stored is None and definition.plain(definition.default) is None:
            continue
        try:
            value = MASK if definition.secret and stored == MASK else _typed(definition, stored)
        except Error as error:
            problems.add(origin, error)
            continue
        if value != definition.default:
            values.append((definition, value))
    if problems.messages and record["program"] != "glowcfg" and not values:
        raise SettingsError(f"{path} was left by {record['program']}, whose flags are not this program's.")
    problems.refuse()
    return values


def _flattened(config: dict[str, Any], registry: Registry) -> Iterator[tuple[str, object]]:
    for name, member in config.items():
        if isinstance(member, dict) and not registry.find(name):
            yield from ((f"{name}.{attribute}", value) for attribute, value in member.items())
        else:
            yield name, member


def _typed(definition: Definition, stored: object) -> object:
    """Unlike a user's text, a stored value must have its flag's own type."""
    value = definition.without_checks().convert(stored)
    if value is None:
        return None
    plain = definition.type.plain(value)
    shape: Any = type(plain)
    if isinstance(definition.type, List) and isinstance(plain, list):
        shape = list.__class_getitem__(Any)
    if fault := misfit(stored, shape, definition.key):
        raise definition.refusal(stored, fault.rpartition("; ")[2])
    return value
