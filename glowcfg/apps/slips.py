"""The keys that a command line or its experiments add, and those among them that look misspelt."""

import re
from collections.abc import Iterator, Sequence

from glowcfg.composition.tree import Version
from glowcfg.errors import near_misses
from glowcfg.experiments.changes import dotted, leaves_in
from glowcfg.phrases import abridge


def added_keys(mapping: Version, prefix: str = "") -> Iterator[str]:
    """Each key that no file or dataclass has, with all that is within it."""
    for name, child in _members(mapping):
        if _is_added(child):
            yield prefix + name
        yield from added_keys(child, f"{prefix}{name}.")


def slips_in(mapping: Version, groups: Sequence[str], prefix: str = "") -> Iterator[str]:
    """A message for each key that a single `+` adds, and that is nearly the name of one beside it."""
    members = dict(_members(mapping))
    added = [name for name, child in members.items() if _is_added(child)]
    if added:
        beside = [
            it.removeprefix(prefix) for it in groups if it.rpartition(".")[0] == prefix.removesuffix(".")
        ]
        known = [name for name in members if name not in added] + beside
        for name, meant in _meant_by([it for it in added if it not in known], known).items():
            typed = abridge(members[name].lineage()[0].source.source)
            if not typed.startswith("++") and not _is_kin(name, meant):
                yield (
                    f"{typed} adds the new key {prefix}{name}, but there is already {prefix}{meant}. "
                    f"Did you mean that? To add it all the same, write +{typed}."
                )
    for name, child in members.items():
        if name not in added:
            yield from slips_in(child, groups, f"{prefix}{name}.")


def slips_of_experiments(root: Version, overrides: Sequence[str]) -> list[str]:
    """The leaves that a chosen file adds outside its own group, and that look like a key of another file."""
    chosen = {override.lstrip("+") for override in overrides}
    added: list[str] = []
    others: list[str] = []
    for steps, leaf in leaves_in(root):
        key, choice = dotted(steps), leaf.lineage()[0].source
        group = re.split("[=@/]", choice.source)[0]
        is_added = choice.kind != "argument" and choice.source in chosen and steps[0] != group
        (added if is_added else others).append(key)
    names = {key.rpartition(".")[2] for key in others}
    meant = _meant_by(added, others)
    return [key for key in added if key in names or (key in meant and not _is_kin(key, meant[key]))]


def _meant_by(names: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Short names are near by chance, as `lr` and `lrs` are. A doubled or swapped letter is still a slip."""
    stumbles = {slip: name for name in known if 2 <= len(name) <= 4 for slip in _stumbles(name)}
    return {name: stumbles[name] for name in names if name in stumbles} | near_misses(names, known)


def _stumbles(name: str) -> Iterator[str]:
    for at, letter in enumerate(name):
        yield name[:at] + letter + name[at:]
        if at:
            yield name[: at - 1] + letter + name[at - 1] + name[at + 1 :]


def _members(node: Version) -> Iterator[tuple[str, Version]]:
    if type(node.content) is dict:
        for name in node.content:
            if child := node.child(name):
                yield name, child


def _is_added(node: Version) -> bool:
    first = node.lineage()[0].source
    return first.kind == "argument" and first.source.startswith("+")


def _is_kin(name: str, other: str) -> bool:
    """`layer3` beside `layer2` is no slip, nor is `val_batch_size` beside `batch_size`."""
    own, theirs = (set(filter(None, it.split("_"))) for it in (name, other))
    return re.sub(r"\d+", "", name) == re.sub(r"\d+", "", other) or own < theirs or theirs < own
