"""The record of a run, and the configuration that it holds."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from glowcfg.composition.composer import Composer, Composition
from glowcfg.composition.config import C, config_of, snapshot_of
from glowcfg.composition.snapshot import Snapshot
from glowcfg.errors import SettingsError
from glowcfg.experiments.formats import Format
from glowcfg.experiments.records.commit import Checkout
from glowcfg.experiments.records.links import relink
from glowcfg.files import user_path
from glowcfg.origin import DEFAULT, Origin
from glowcfg.problems import Problems
from glowcfg.reads.verdict import lineage
from glowcfg.schema.binder import Binder
from glowcfg.schema.definition import MASK, REQUIRED, Definition
from glowcfg.schema.node import node_of
from glowcfg.schema.registry import Registry
from glowcfg.sources.command_line import Request
from glowcfg.sources.data_file import json_misfit
from glowcfg.sources.given import Action, Given

RECORD_FILE = "record.json"


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    program: str
    command: str
    created: str
    config: dict[str, Any]
    origins: dict[str, str]
    #: The keys and values of a Hydra program that are no text, though JSON holds them as that.
    not_text: dict[str, list[list[str]]] = field(default_factory=dict)
    #: The `${...}` of declared flags that read other flags.
    links: dict[str, str] = field(default_factory=dict)
    #: Hydra's overrides, or the arguments that a program on glowcfg got beside its flags.
    arguments: list[str] = field(default_factory=list)
    #: The primary config of a Hydra program.
    config_name: str | None = None
    git: Checkout | None = None
    #: The variables that the run depended on. None for one that was not set.
    environment: dict[str, str | None]
    #: What `now` and a Hydra program's own resolvers gave, by each call.
    answers: dict[str, list[Any]] = field(default_factory=dict)
    versions: dict[str, str]
    processor: dict[str, Any]
    report: dict[str, Any] | None
    result: dict[str, Any] | None


RECORD = Format("glowcfg record", 1, RunRecord)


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
    composer: Composer[C],
    request: Request,
    record: RunRecord,
    path: Path,
    *,
    to_run: bool = False,
    known_only: bool = False,
) -> C:
    """The recorded values under the request's settings. No variable, file or default of today's has a say.

    A record holds no secret, and is not trusted to name code. `to_run` demands code from the request, and
    secrets from any of today's sources.
    """
    chosen = tuple(f"{word.name.replace('/', '.')}." for word in request.words if word.style == "hydra")
    kept = _newer_flags(composer, record)
    withheld: dict[str, Given] = {}
    # A setting such as `replicas.0.password` needs the rest of the recorded value to go into.
    places = (composer.registry.locate(word.name) for word in request.words)
    completed = {place[0].key for place in places if place and place[1]}
    for definition, stored in _values(composer.registry, record, path):
        was = record.origins.get(definition.key, "")
        was_chosen = re.match(r"[\w/]+=", was)  # what an option brought along is not blamed for being idle
        origin = Origin("preset" if was_chosen else "file", str(path), f"from {was}" if was else "")
        is_withheld = definition.options.get("runs_code") or (
            _is_masked(definition, stored) and definition.key not in completed
        )
        given = Given(definition.key, node_of(stored, origin), Action.ASSIGN)
        if to_run and not is_withheld:
            relink(definition.key, given.node, record.links)
        (withheld if is_withheld else kept)[definition.key] = given
    # A group's option says only how it differs from the defaults, so it must start from them.
    kept, withheld = ({key: it[key] for key in it if not key.startswith(chosen)} for it in (kept, withheld))
    # As a --config-dir, the program's folder offers its options, and its config.yaml is not read.
    composition = composer._replace(folders=(), replacements=tuple(kept.values())).compose(
        request._replace(folders=(*request.folders, *composer.folders)),
        read_variables=False,
        complete=False,
        known_only=known_only,
    )
    snapshot = _without_default_options(composition, kept, chosen)
    for recorded in [given for key, given in withheld.items() if key not in snapshot.given]:
        given = _as_given_today(composer, request, recorded, path, known_only) if to_run else recorded
        if given.node.content != MASK:
            snapshot = snapshot.updated([given], Problems(), runs_checks=False)
    return config_of(composer.kind, snapshot)


def _given(snapshot: Snapshot, key: str) -> Given:
    flag = snapshot.registry.flags[key]
    value = flag.plain(snapshot.values[key], masks=False)
    return Given(key, node_of(value, snapshot.origin(flag)), Action.ASSIGN)


def _newer_flags(composer: Composer[Any], record: RunRecord) -> dict[str, Given]:
    """What the program's own files give to the flags that it did not have at the time."""
    registry = composer.registry
    named = (registry.find(key) for key, _ in _flattened(record.config, registry))
    newer = registry.flags.keys() - {flag.key for flag in named if flag}
    if newer:
        with suppress(SettingsError):  # a group may have no default option
            today = snapshot_of(composer.compose(Request(), read_variables=False, complete=False).config)
            return {key: _given(today, key) for key in today.given if key in newer and key in today.values}
    return {}


def _without_default_options(
    composition: Composition[Any], kept: Mapping[str, Given], chosen: tuple[str, ...]
) -> Snapshot:
    """Undoes each group's default.yaml, which applies though nothing chose it."""
    snapshot = snapshot_of(composition.config)
    unchosen = {it.choice for it in composition.layers if it.choice.endswith("=default") and not it.chain[1:]}
    undone = []
    for key in (key for key in snapshot.given if unchosen and not key.startswith(chosen)):
        flag = snapshot.registry.flags[key]
        if snapshot.origin(flag).source in unchosen and (key in kept or flag.default is not REQUIRED):
            default = node_of(flag.plain(flag.default, masks=False), DEFAULT)
            undone.append(kept.get(key) or Given(key, default, Action.ASSIGN))
    return snapshot.updated(undone, Problems(), runs_checks=False) if undone else snapshot


def _as_given_today(
    composer: Composer[Any], request: Request, recorded: Given, path: Path, known_only: bool
) -> Given:
    """A secret, if today's value is the recorded one in all that the record shows of it."""
    key, flag = recorded.key, composer.registry.flags[recorded.key]
    if flag.holds_secrets and not flag.options.get("runs_code"):
        with suppress(SettingsError):
            today = snapshot_of(composer.compose(request, complete=False, known_only=known_only).config)
            if key in today.given and flag.plain(today.values.get(key)) == recorded.node.written():
                return _given(today, key)
    cause = "is a secret that it masks" if flag.holds_secrets else "names code to load"
    raise SettingsError(
        f"{path} cannot be run by itself: {key} {cause}. To go on, give {key}=VALUE on the command line "
        "yourself."
    )


def _is_masked(definition: Definition, stored: object) -> bool:
    return definition.holds_secrets and any(node.content == MASK for node in node_of(stored, DEFAULT).walk())


def _values(registry: Registry, record: RunRecord, path: Path) -> list[tuple[Definition, object]]:
    """Those that are linked, or not today's defaults. No validator runs, since it may load code."""
    problems, origin, values = Problems(), Origin("file", str(path)), []
    linked = {outer for key in record.links for outer in lineage(key)}
    for key, stored in _flattened(record.config, registry):
        definition, _ = registry.target(key, origin, problems) or (None, None)
        if definition is None or (stored is None and definition.plain(definition.default) is None):
            continue
        if _is_masked(definition, stored) and record.origins.get(key) == str(DEFAULT):
            continue
        if (
            _is_masked(definition, stored)
            or _typed(definition, stored, origin, problems) != definition.default
            or key in linked
        ):
            values.append((definition, stored))
    if problems.messages and record.program != "glowcfg" and not values:
        raise SettingsError(f"{path} was left by {record.program}, whose flags are not this program's.")
    problems.refuse()
    return values


def _flattened(config: dict[str, Any], registry: Registry, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, member in config.items():
        if isinstance(member, dict) and not registry.find(prefix + name):
            yield from _flattened(member, registry, f"{prefix}{name}.")
        else:
            yield prefix + name, member


def _typed(definition: Definition, stored: object, origin: Origin, problems: Problems) -> object:
    """Unlike a user's text, a stored value must have its flag's own type."""
    value = Binder(problems, runs_checks=False).bind(definition, node_of(stored, origin))
    if value is REQUIRED:
        return definition.default
    plain = definition.plain(value, masks=False)
    if expected := json_misfit(stored, type(plain)):
        problems.add(origin, definition.complaint(stored, f"expected {expected}."))
    return value
