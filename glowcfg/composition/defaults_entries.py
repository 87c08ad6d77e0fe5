"""The entries of a file's defaults list, read without importing Hydra."""

import re
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

from glowcfg.composition.config_file import chosen_options
from glowcfg.flags.registry import Registry
from glowcfg.flags.yamlfile import Document, Node
from glowcfg.problems import Problems

SELF = "_self_"
_GROUP = re.compile(r"((?:(?:optional|override) +)*)([\w./-]+)(?:@([\w.]*))?")
#: Hydra hands these to OmegaConf, which would call any resolver that the surrounding program has registered.
_HARMLESS_INTERPOLATION = re.compile(r"\$\{(?:[\w/@.]+|oc\.env:\w+(?:, ?[\w-]*)?)\}")


class Entry(NamedTuple):
    """`- group: option`, or with no group, `- file`."""

    group: str | None
    value: str | list[str] | None
    package: str | None = None
    optional: bool = False
    override: bool = False
    #: The file and line that state it.
    place: str | None = None

    @property
    def options(self) -> list[str]:
        return [self.value] if isinstance(self.value, str) else self.value or []

    def chooses_among(self, groups: Container[str]) -> bool:
        return self.group is not None and self.package is None and self.group.lstrip("/") in groups


def entries_of(
    path: Path, document: Document, package: str, registry: Registry, problems: Problems
) -> list[Entry]:
    """The defaults list, followed by the options that the file's other entries choose."""
    listed = document.entries.get("defaults", Node("", 1))
    if not (listed.is_null or isinstance(listed.content, list)):
        problems.add(f"{path}:{listed.line}", "`defaults` is a list, with items such as `- group: option`.")
    nodes = [*listed.content] if isinstance(listed.content, list) else []
    nodes += [
        Node({key: node}, node.line) for key, node in chosen_options(document, registry, package).items()
    ]
    entries = []
    for node in nodes:
        place = f"{path}:{node.line}"
        entry = _entry(node, place)
        if entry is None:
            problems.add(place, "expected `- name`, `- group: option` or `- override /group: option`.")
        elif (entry.group or str(entry.value)).lstrip("/").partition("/")[0] == "hydra":
            problems.add(place, "a file cannot choose `hydra` groups, since they can run code. Remove it.")
        elif any("${" in _HARMLESS_INTERPOLATION.sub("", text) or len(text) > 255 for text in entry.options):
            problems.add(place, "an option is a short name, which may hold ${group} or ${oc.env:NAME}.")
        else:
            entries.append(entry)
    return entries


def _entry(node: Node, place: str) -> Entry | None:
    if isinstance(node.content, str):
        name, at, package = node.content.partition("@")
        return (
            Entry(None, name, package if at else None, place=place) if name and "$" not in package else None
        )
    if not isinstance(node.content, dict) or len(node.content) != 1:
        return None
    [(key, value)] = node.content.items()
    match = _GROUP.fullmatch(key)
    items = value.content if isinstance(value.content, list) else [value]
    names = [item.content for item in items if isinstance(item.content, str)]
    if match is None or len(names) < len(items):
        return None
    chosen = None if value.is_null else names if isinstance(value.content, list) else names[0]
    return Entry(match[2], chosen, match[3], "optional" in match[1], "override" in match[1], place)
