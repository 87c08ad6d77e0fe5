"""Bisecting a program that declares its flags. Each trial is handed its values, from whichever source."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from glowcfg.composition.config import Config, checked_config, snapshot_of
from glowcfg.composition.snapshot import Snapshot
from glowcfg.composition.tree import REMOVED, Version, last_write, node_at
from glowcfg.experiments.bisecting.inquiry import Attempt, Culprit, Findings, Inquiry
from glowcfg.experiments.changes import Change, changes_between, with_changes
from glowcfg.experiments.trials.programs import App
from glowcfg.origin import DEFAULT, Origin
from glowcfg.output.export import yaml_value
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.definition import MASK
from glowcfg.schema.node import Style, TreeNode, key_text, node_of
from glowcfg.sources.given import Action, Given


class _Interpolation(NamedTuple):
    """It stays one, so that the blame falls on the setting that it reads."""

    text: str
    style: Style


def bisect_declared(
    inquiry: Inquiry, app: App, good: Config, bad: Config, arguments: Sequence[str], *, is_recorded: bool
) -> Findings:
    """`is_recorded` says that `good` comes from a record, which holds no secret and may name no code."""
    ours, flags = snapshot_of(bad), snapshot_of(bad).registry.flags
    start, end = _written(snapshot_of(good), is_recorded), _written(ours, is_recorded)
    withheld = [
        key
        for key in end
        if is_recorded and (flags[key].holds_secrets or flags[key].options.get("runs_code"))
    ]
    required = [key for key in end if key not in start]
    start |= {key: end[key] for key in (*withheld, *required)}
    if required:
        inquiry.remarks.append(
            f"Every run had the required {', '.join(required)}. --good can give other values."
        )
    changes = {change.key: change for change in changes_between(start, end, by_leaf=True)}

    def attempt(keys: Sequence[str]) -> Attempt | None:
        values = with_changes(start, (changes[key] for key in keys))
        theirs = {*withheld, *required, *(changes[key].steps[0] for key in keys)}
        config = _config_with(values, bad, good, theirs)
        settings = [_culprit(changes[key], ours).setting for key in keys]
        return Attempt(settings, lambda folder: app.order(config, arguments)) if config else None

    def search() -> list[Culprit]:
        whole = [_culprit(change, ours).setting for change in changes.values()]
        inquiry.begin(Attempt(whole, lambda folder: app.order(bad, arguments)), attempt([]))
        return [_culprit(changes[key], ours) for key in inquiry.narrow(list(changes), attempt)]

    return inquiry.conduct(search)


def _written(snapshot: Snapshot, is_resolved: bool) -> dict[str, Any]:
    """Each flag's value by its key, as JSON holds it."""
    values = {}
    for key, value in snapshot.values.items():
        flag = snapshot.registry.flags[key]
        node = None if is_resolved else node_at(snapshot.root, flag.path)
        values[key] = _with_interpolations(flag.plain(value, masks=False), node)
    return values


def _with_interpolations(plain: object, node: Version | None) -> object:
    if node is None:
        return plain
    if node.is_template:
        return _Interpolation(node.content, node.style)
    if isinstance(plain, dict):
        return {key: _with_interpolations(it, node.child(key_text(key))) for key, it in plain.items()}
    if isinstance(plain, list):
        return [_with_interpolations(item, node.child(str(at))) for at, item in enumerate(plain)]
    return plain


def _node_for(value: object, origin: Origin) -> TreeNode:
    if isinstance(value, _Interpolation):
        return TreeNode(value.text, value.style, origin)
    if isinstance(value, dict):
        node = node_of(dict.fromkeys(value), origin)
        for child, member in zip(node.content.values(), value.values(), strict=True):
            made = _node_for(member, origin)
            child.content, child.style = made.content, made.style
        return node
    if isinstance(value, list):
        return TreeNode([_node_for(item, origin) for item in value], Style.VALUE, origin)
    return node_of(value, origin)


def _config_with(values: dict[str, Any], bad: Config, good: Config, from_bad: set[str]) -> Config | None:
    """None if the program would not accept them together."""
    ours, givens, problems = snapshot_of(bad), [], Problems()
    for key, value in values.items():
        source = ours if key in from_bad else snapshot_of(good)
        if key in source.given or key in snapshot_of(good).given:
            givens.append(
                Given(key, _node_for(value, source.origin(ours.registry.flags[key])), Action.ASSIGN)
            )
    snapshot = Snapshot.of_defaults(ours.registry, ours.outside).updated(givens, problems)
    config = checked_config(type(bad), snapshot, problems)
    return None if problems.messages else config


def _culprit(change: Change, bad: Snapshot) -> Culprit:
    flag = bad.registry.flags[change.steps[0]]
    origin = bad.origin(flag)
    if len(change.steps) > 1 and (node := node_at(bad.root, [*flag.path, *map(key_text, change.steps[1:])])):
        origin = last_write(node).origin
    if change.after is REMOVED:
        return Culprit([change.key], f"~{change.key}", str(origin))
    shown = MASK if flag.holds_secrets else abridge(yaml_value(_as_text(change.after)))
    return Culprit(
        [change.key],
        f"{change.key}={shown}",
        "default, unlike in --good" if origin == DEFAULT else str(origin),
    )


def _as_text(value: object) -> object:
    if isinstance(value, dict):
        return {key: _as_text(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return value.text if isinstance(value, _Interpolation) else value
