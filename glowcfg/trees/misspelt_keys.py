"""The keys that a command line adds with `+`, and that look misspelt."""

import re
from collections.abc import Iterable, Iterator, Sequence

from glowcfg.composition.tree import Version
from glowcfg.errors import near_misses
from glowcfg.phrases import abridge


def slips_in(root: Version, choices: Iterable[str]) -> list[str]:
    """A message for each key that a single `+` adds, and that is nearly the name of one beside it.

    `choices` are the groups of the defaults lists, such as `db/pool@replica`. Their names count too.
    """
    return list(_slips_under(root, [key.partition("@")[0].replace("/", ".") for key in choices], ""))


def _slips_under(mapping: Version, groups: Sequence[str], prefix: str) -> Iterator[str]:
    members = mapping.members()
    added = [name for name, child in members.items() if is_added(child)]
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
            yield from _slips_under(child, groups, f"{prefix}{name}.")


def _meant_by(names: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Short names are near by chance, as `lr` and `lrs` are. A doubled or swapped letter is still a slip."""
    stumbles = {slip: name for name in known if 2 <= len(name) <= 4 for slip in _stumbles(name)}
    return {name: stumbles[name] for name in names if name in stumbles} | near_misses(names, known)


def _stumbles(name: str) -> Iterator[str]:
    for at, letter in enumerate(name):
        yield name[:at] + letter + name[at:]
        if at:
            yield name[: at - 1] + letter + name[at - 1] + name[at + 1 :]


def is_added(node: Version) -> bool:
    first = node.lineage()[0].source
    return first.kind == "argument" and first.source.startswith("+")


def _is_kin(name: str, other: str) -> bool:
    """`layer3` beside `layer2` is no slip, nor is `val_batch_size` beside `batch_size`."""
    own, theirs = (set(filter(None, it.split("_"))) for it in (name, other))
    return re.sub(r"\d+", "", name) == re.sub(r"\d+", "", other) or own < theirs or theirs < own
