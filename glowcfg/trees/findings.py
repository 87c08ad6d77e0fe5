"""What a survey of a Hydra project shows to be wrong. A file is not blamed for what its includer supplies."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glowcfg.composition.layers import Layer
from glowcfg.composition.templates import Unresolvable
from glowcfg.composition.tree import Version, node_at
from glowcfg.errors import near_misses
from glowcfg.phrases import abridge
from glowcfg.schema.node import TreeNode
from glowcfg.schema.registry import split_key
from glowcfg.trees.misspelt_keys import slips_in
from glowcfg.trees.survey import Survey, Variant, config_name, place_of


class Finding(NamedTuple):
    #: The file that was being tried, or that a hint is about.
    file: str
    message: str
    is_error: bool


def findings_of(survey: Survey) -> list[Finding]:
    """Each cause is given once, for the first composition that shows it."""
    found: dict[object, Finding] = {}
    for variant in (it for it in survey.variants if it.primary in survey.primaries):
        for cause, finding in (*_errors(survey, variant), *_failures(survey, variant)):
            if cause not in found or (finding.is_error and not found[cause].is_error):
                found[cause] = finding
    findings = [*found.values(), *_misspelt_overrides(survey), *_misspelt_keys(survey)]
    # What a file would reach is not known while it cannot be composed.
    is_broken = any(survey.bases[primary].errors for primary in survey.primaries)
    return findings if is_broken else [*findings, *_unreached(survey)]


def _errors(survey: Survey, variant: Variant) -> Iterator[tuple[object, Finding]]:
    """Missing files, and whatever else stops a composition."""
    inherited = variant.context.errors if variant.context else []
    errors = [error for error in variant.errors if error not in inherited]
    working = [it for it in _others_with_file(survey, variant) if not it.errors] if errors else []
    is_guess = variant.way in ("nested", "added")
    if working and (is_guess or any(it.includes(variant.name) for it in working)):
        return
    if variant.way == "added" and not _is_experiment(variant) and variant.tree.order.unplaced:
        return  # it was never meant to be added, and `_unreached` says so
    for error in errors:
        remark = f" It works with {working[0].line}." if working else ""
        yield error, _finding(survey, variant, error, remark)


def _failures(survey: Survey, variant: Variant) -> Iterator[tuple[object, Finding]]:
    """Interpolations that point nowhere, form a cycle or make no sense."""
    inherited = set(map(_cause_of, variant.context.failures if variant.context else ()))
    for cause, failure in {_cause_of(it): it for it in variant.failures}.items():
        if cause in inherited or (remark := _excuse(survey, variant, failure)) is None:
            continue
        key, origin = failure.culprit or ("", None)
        message = f"{place_of(origin)}: {key}: {failure}" if origin else str(failure)
        # One hint is enough for all that read the same key.
        yield (remark and failure.keys) or cause, _finding(survey, variant, message, remark)


def _excuse(survey: Survey, variant: Variant, failure: Unresolvable) -> str | None:
    """None if there is nothing to report. Otherwise when it does work, which makes it a hint, or nothing."""
    if variant.way == "added" and not _is_experiment(variant):
        return None
    is_tentative = variant.way in ("nested", "added") or variant.tree.unchosen
    working = [it for it in _others_with_file(survey, variant) if _supplies(it, failure)]
    if working and (is_tentative or any(it.includes(variant.name) for it in working)):
        return None
    if not working and failure.lack == "key":
        working = [it for it in survey.variants if _would_add(survey, it, variant, failure.keys[0])]
    if not working and not _stands_in(failure, survey, variant):  # it may go with another file's choices
        others = _others_with_file(survey, variant)
        working = [it for it in others if it.includes(variant.name) and not (it.errors or it.failures)]
    if working and variant.tree.unchosen:
        return None
    return f" It works with {working[0].line}." if working else ""


def _stands_in(failure: Unresolvable, survey: Survey, variant: Variant) -> bool:
    """Whether the interpolation is in the very file that is being tried."""
    return _place_of(failure).startswith(f"{survey.search.find(variant.name)}:")


def _others_with_file(survey: Survey, variant: Variant) -> Iterator[Variant]:
    """Those in which another file includes it, or in which it is chosen for another primary config."""
    if variant.way == "primary":
        return
    for other in survey.variants:
        is_same_use = other.primary == variant.primary and not other.includes(variant.name)
        if other.has_file(variant.name) and not is_same_use:
            yield other


def _supplies(variant: Variant, failure: Unresolvable) -> bool:
    """Whether the same interpolation works in another composition, or at least could."""
    place = _place_of(failure)
    if variant.errors or any(_place_of(it) == place for it in variant.failures):
        return False
    if failure.lack != "key" or _has_key(variant, failure.keys[0]):
        return True
    return any(node.is_template and place_of(node.origin) == place for node in variant.tree.root.walk())


def _would_add(survey: Survey, other: Variant, variant: Variant, key: str) -> bool:
    """Whether another option, which could be chosen as well, brings a key that is missing."""
    base = survey.bases[variant.primary]
    if other.primary != variant.primary or other.group == variant.group or _has_key(base, key):
        return False
    replaces_default = variant is base and base.tree.order.chosen.get(other.group)
    return not replaces_default and _has_key(other, key)


def _has_key(variant: Variant, key: str) -> bool:
    return node_at(variant.tree.root, split_key(key)) is not None


def _place_of(failure: Unresolvable) -> str:
    return place_of(failure.culprit[1]) if failure.culprit else str(failure)


def _cause_of(failure: Unresolvable) -> object:
    return frozenset(failure.keys) if failure.lack == "end" else _place_of(failure)


def _finding(survey: Survey, variant: Variant, message: str, remark: str) -> Finding:
    file = str(survey.search.find(variant.name) or variant.name)
    return Finding(file, f"{message} This is with {variant.line}.{remark}", is_error=not remark)


def _is_experiment(variant: Variant) -> bool:
    """Whether the file says itself where its keys go, as one does that is written to be added with a +."""
    files = (it.file for it in variant.tree.order.inclusions if config_name(it.name) == variant.name)
    return any(file and (file.header or "").startswith("_global_") for file in files)


def _misspelt_overrides(survey: Survey) -> list[Finding]:
    """Those of the command line, on which `run --app` would stop."""
    files: dict[str, str] = {}
    for primary in survey.primaries:
        tree = survey.bases[primary].tree
        for message in slips_in(tree.root, tree.order.chosen):
            files.setdefault(message, str(survey.search.find(primary) or primary))
    return [Finding(file, message, is_error=True) for message, file in files.items()]


def _misspelt_keys(survey: Survey) -> Iterator[Finding]:
    """The keys that only one experiment has, which nothing reads, and which are nearly another's name."""
    uses = {
        (layer.file.path, layer.package): (layer, variant)
        for variant in reversed(survey.variants)
        for layer in variant.tree.layers
        if not variant.errors
    }
    owners: dict[tuple[str, ...], set[object]] = {}
    for layer, _ in uses.values():
        for path, _, _ in _keys_in(layer):
            owners.setdefault(path, set()).add(layer.file.path)
    read = {key for variant in survey.variants for key in variant.read}
    for layer, variant in uses.values():
        if layer.package:
            continue
        for path, node, own in _keys_in(layer):
            key, parent = ".".join(path), node_at(variant.tree.root, path[:-1])
            is_read = any(it == key or it.startswith(f"{key}.") for it in read)
            if len(owners[path]) > 1 or is_read or parent is None:
                continue
            if meant := _nearest(path[-1], [it for it in _earlier_keys(parent, path[-1]) if it not in own]):
                hint = f"Did you mean {'.'.join([*path[:-1], meant])}?"
                message = f"{node.origin}: no other file has the key {key}, and nothing reads it. {hint}"
                yield Finding(str(layer.file.path), message, is_error=False)


def _keys_in(layer: Layer) -> Iterator[tuple[tuple[str, ...], TreeNode, dict[str, TreeNode]]]:
    """The whole path of each key of a file, its value, and the mapping that it stands in."""
    waiting = [(tuple(split_key(layer.package)), layer.file.body)]
    for count in range(1, len(waiting[0][0]) + 1):
        yield waiting[0][0][:count], layer.file.body, {}
    for path, node in waiting:
        if type(node.content) is dict:
            for name, child in node.children():
                yield (*path, name), child, node.content
                waiting.append(((*path, name), child))


def _earlier_keys(mapping: Version, name: str) -> list[str]:
    if type(mapping.content) is not dict or name not in mapping.content:
        return []
    since = {key: child.lineage()[0].time for key, child in mapping.content.items()}
    return [key for key, time in since.items() if time < since[name]]


def _nearest(name: str, known: Sequence[str]) -> str | None:
    """A slip of a finger. `layer3` beside `layer2`, or `min_epochs` beside `max_epochs`, is none."""
    known = [it for it in known if re.sub(r"\d", "", it) != re.sub(r"\d", "", name)]
    # `near_misses` leaves short names alone, where only a doubled letter or two swapped ones are telling.
    mended = ["".join(letter for letter, _ in itertools.groupby(name))]
    mended += [name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in range(len(name) - 1)]
    meant = next((it for it in mended if it in known), None) or near_misses([name], known).get(name)
    if meant is None or abs(len(meant) - len(name)) > 1:
        return None
    others = set(name.split("_")) ^ set(meant.split("_"))
    return None if all(len(word) == 1 for word in others) else meant


def _unreached(survey: Survey) -> Iterator[Finding]:
    """The files that no defaults list leads to, folder by folder."""
    reached = set(survey.reached)
    for variant in filter(_is_experiment, survey.variants):
        reached |= {config_name(it.name) for it in variant.tree.order.inclusions}
    folders: dict[str, list[str]] = {}
    for name, path in survey.search.files():
        if path.suffix == ".yml" and not survey.search.find(name):
            yield Finding(str(path), f"{path}: nothing can reach it, since Hydra reads only .yaml.", False)
        elif name not in reached and "/" in name:
            folders.setdefault(name.rpartition("/")[0], []).append(str(path))
    for group, paths in folders.items():
        which = f"no defaults list leads to {'it' if len(paths) == 1 else 'them'}"
        message = f"{abridge(', '.join(paths), 400)}: {which}, so only +{group}=OPTION can."
        yield Finding(paths[0], message, is_error=False)
