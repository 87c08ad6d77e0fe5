"""The settings in one YAML or JSON file: a config file, a preset or a group's option."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from glowcfg.composition.folders import PRESET
from glowcfg.composition.ledger import Ledger
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.flags.registry import Registry
from glowcfg.flags.textfile import MAX_DEPTH, MAX_VALUES
from glowcfg.flags.yamlfile import Document, Node, read_yaml
from glowcfg.origin import Kind, Origin
from glowcfg.phrases import abridge


class Layer(NamedTuple):
    """A file in its place among the sources."""

    path: Path
    document: Document
    kind: Kind
    #: The group that the file's keys belong to; empty at the top level.
    package: str = ""
    #: The option that brought the file in, such as `fp16=clip`, and whether the user typed it.
    choice: str = ""
    typed: bool = False

    def origin(self, line: int) -> Origin:
        place = f"{self.path}:{line}"
        return Origin(self.kind, self.choice, place) if self.choice else Origin(self.kind, place)


def load(path: Path) -> Document:
    document = read_yaml(path)
    _refuse_interpolation_bomb(path, document)
    return document


def has_defaults_list(path: Path) -> bool:
    try:
        return path.is_file() and "defaults" in read_yaml(path).entries  # a pipe can only be read once
    except (SettingsError, OSError):
        return False  # composing will report it


def package_of(document: Document, group: str = "") -> str:
    """Where a file's keys land, if its place in the search path would put them in `group`."""
    package = (document.package or "_group_").replace("_group_", group).replace("/", ".")
    return package.removeprefix("_global_").strip(".")


def chosen_options(document: Document, registry: Registry, package: str = "") -> dict[str, Node]:
    """Entries such as `fp16: clip`, which choose an option where `fp16: {...}` would set flags."""
    return {
        key: node
        for key, node in document.entries.items()
        if not package
        and (key == PRESET or (key and key in registry.groups))
        and not (node.is_null or isinstance(node.content, dict))
    }


def apply_layer(layer: Layer, ledger: Ledger) -> None:
    skipped = {"defaults", "$schema", *chosen_options(layer.document, ledger.registry, layer.package)}
    entries = {key: node for key, node in layer.document.entries.items() if key not in skipped}
    lines: dict[str, int] = {}
    for name, node in _settings(entries, layer, ledger):
        origin = layer.origin(node.line)
        definition = ledger.registry.target(name, origin, ledger.problems)
        if definition is None:
            continue
        content = node.content
        if definition.key in lines:
            ledger.problems.add(origin, f"{definition.key} is also set on line {lines[definition.key]}.")
        elif isinstance(content, str):
            ledger.give_as_hydra(definition, None if node.is_null else content, origin)
        elif isinstance(content, list) and all(_is_text(item) for item in content):
            ledger.give_as_hydra(definition, [str(item.content) for item in content], origin)
        else:
            reason = (
                f"{definition.key} cannot hold nested or null values: expected {definition.type.expected}."
            )
            ledger.reject(definition, reason, origin)
        lines[definition.key] = node.line


def _is_text(node: Node) -> bool:
    return isinstance(node.content, str) and not node.is_null


def _settings(entries: dict[str, Node], layer: Layer, ledger: Ledger) -> Iterator[tuple[str, Node]]:
    """Each entry under the name of the flag that it should set."""
    registry = ledger.registry
    for key, node in entries.items():
        origin, name = layer.origin(node.line), f"{layer.package}.{key}" if layer.package else key
        if "hydra" in (key.partition(".")[0], layer.package.partition(".")[0]):
            ledger.problems.add(
                origin, "a file cannot hold `hydra` keys, since they can run code. Remove it."
            )
        elif node.is_null and (name in registry.groups or name == PRESET):
            continue
        elif not isinstance(node.content, dict) or registry.find(name):
            yield name, node
        elif name in registry.groups:
            yield from ((f"{name}.{inner}", child) for inner, child in node.content.items())
        elif layer.package and key in registry.groups:
            ledger.problems.add(
                origin, f"this file's keys are flags of {layer.package}. Start it with `# @package _global_`."
            )
        else:
            hint = did_you_mean(name[:100], filter(None, registry.groups))
            ledger.problems.add(
                origin, f"there is no group {abridge(name if name.isascii() else ascii(name))}.{hint}"
            )


def _refuse_interpolation_bomb(path: Path, document: Document) -> None:
    """Counts what a file's references to its own entries would expand to, whether or not those are flags."""
    references: dict[str, list[str]] = {}
    waiting = list(document.entries.items())
    while waiting:
        key, node = waiting.pop()
        if isinstance(node.content, dict):
            waiting += [(f"{key}.{inner}", child) for inner, child in node.content.items()]
        elif isinstance(node.content, list):
            waiting += [(key, child) for child in node.content]
        elif "${" in node.content:
            references.setdefault(key, []).extend(re.findall(r"(?<!\\)\$\{([\w.]+)\}", node.content))
    sizes: dict[str, int] = {}

    def size_of(key: str, depth: int) -> int:
        if key not in sizes and depth <= MAX_DEPTH:
            sizes[key] = 1  # a cycle is reported when it is resolved
            sizes[key] += sum(size_of(other, depth + 1) for other in references.get(key, ()))
        return sizes.get(key, 1)

    for key in references:
        if size_of(key, 0) > MAX_VALUES:
            line = document.entries.get(key.partition(".")[0], Node("", 1)).line
            raise SettingsError(
                f"{path}:{line}: {abridge(key)} is over the limit of {MAX_VALUES:,} values, once "
                "interpolations are expanded."
            )
