"""YAML as nodes, built from the parser's events within the limits on a file of settings."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import yaml

from glowcfg.errors import SettingsError
from glowcfg.limits import MAX_DEPTH, MAX_VALUES
from glowcfg.origin import Origin
from glowcfg.schema.node import Style, TreeNode

_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_TYPED_KEY = re.compile(r"(?i)[-+.0-9].*|yes|no|on|off|true|false")


def parse_yaml(text: str, source: Origin) -> tuple[TreeNode, int, frozenset[str]]:
    """The root, how many values there are, and the top-level keys under which anchors are set."""
    with _naming_lines(text, source):
        builder = _YamlBuilder(text, source, MAX_VALUES)
        documents = builder.documents()
        root = next(documents, (1, TreeNode(None, Style.VALUE, source, 1)))[1]
        for line, _ in documents:
            raise builder.error(line, "a second YAML document starts here; a file holds one.")
        return root, builder.count, frozenset(builder.anchor_keys)


def parse_yaml_documents(text: str, source: Origin, max_values: int) -> list[TreeNode]:
    with _naming_lines(text, source):
        return [node for _, node in _YamlBuilder(text, source, max_values).documents()]


@contextmanager
def _naming_lines(text: str, source: Origin) -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
        hint = _hint(str(error.problem), text.split("\n", line)[max(0, line - 2) : line])
        raise SettingsError(f"{source.at(line)}: not valid YAML: {error.problem}{context}.{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise SettingsError(f"{source.at(line)}: not UTF-8 text: {error.reason}. Save it as UTF-8.") from None


def _hint(problem: str, lines: list[str]) -> str:
    """What usually causes an error in the last of these lines."""
    if "nesting depth" in problem:  # libyaml may look far enough ahead to meet its own limit
        return f" The limit is {MAX_DEPTH} levels of nesting."
    if any("\xa0" in line for line in lines):
        return " There is a no-break space on this line or the one before; type a plain space."
    last = lines[-1] if lines else ""
    if re.match(r" *\t", last):
        return " Indent with spaces, not tabs."
    if "`" in last:
        return " Remove the Markdown fence, or quote the text."
    return ""


class _Anchor(NamedTuple):
    node: TreeNode
    size: int
    height: int


class _YamlBuilder:
    """An alias shares its anchor's content, so a bomb is counted and never expanded."""

    def __init__(self, text: str, source: Origin, max_values: int) -> None:
        parser: Any = yaml.CSafeLoader(text) if yaml.__with_libyaml__ else yaml.SafeLoader(text)
        self.next_event, self.source, self.max_values = parser.get_event, source, max_values
        #: None while the anchor's own value is being read.
        self.anchors: dict[str, _Anchor | None] = {}
        self.anchor_keys: set[str] = set()
        self.count = self.deepest = 0

    def documents(self) -> Iterator[tuple[int, TreeNode]]:
        """Those that are not empty, each with the line where it starts."""
        while event := self.next_event():
            if type(event) is yaml.DocumentStartEvent:
                node = self.node(self.next_event(), 0)
                if node.content is not None:
                    yield _line(event), node

    def node(self, event: Any, depth: int) -> TreeNode:
        line = event.start_mark.line + 1
        if type(event) is yaml.AliasEvent:
            return self.alias(str(event.anchor), line, depth)
        if event.tag is not None and event.tag not in _PLAIN_TAGS:
            raise self.error(line, "settings are plain data, with no tags. Quote text that starts with `!`.")
        if event.anchor is None:
            return self.value(event, line, depth)
        self.anchors[event.anchor] = None
        before, deepest, self.deepest = self.count, self.deepest, depth
        node = self.value(event, line, depth)
        self.anchors[event.anchor] = _Anchor(node, self.count - before, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return node

    def value(self, event: Any, line: int, depth: int) -> TreeNode:
        if type(event) is yaml.ScalarEvent:
            self.count += 1
            if self.count > self.max_values:
                self.check_limits(line, 0, depth)
            if event.tag.endswith(":str") if event.tag else event.style:
                return TreeNode(event.value, Style.QUOTED, self.source, line)
            text = (
                f"{event.value}.0"
                if event.tag and event.tag.endswith(":float") and event.value.isdigit()
                else event.value
            )
            return TreeNode(None if text in _NULLS else text, Style.YAML, self.source, line)
        self.check_limits(line, 1, depth + 1)
        if type(event) is yaml.MappingStartEvent:
            return TreeNode(self.mapping(depth), Style.YAML, self.source, line)
        items = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            items.append(self.node(event, depth + 1))
        return TreeNode(items, Style.YAML, self.source, line)

    def alias(self, name: str, line: int, depth: int) -> TreeNode:
        anchor = self.anchors.get(name)
        if anchor is None:
            if name in self.anchors:
                raise self.error(line, f"the alias *{name} refers to itself, in a cycle.")
            raise self.error(line, "this alias has no anchor. Quote text that starts with `*`.")
        self.check_limits(line, anchor.size, depth + anchor.height)
        return TreeNode(anchor.node.content, anchor.node.style, self.source, line)

    def mapping(self, depth: int) -> dict[str, TreeNode]:
        entries: dict[str, TreeNode] = {}
        merged: dict[str, TreeNode] = {}
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            key, anchors_before = self.node(event, depth + 1), len(self.anchors)
            self.count -= 1  # a key is no value
            value = self.node(self.next_event(), depth + 1)
            name = getattr(event, "value", None) if key.content is None else key.content
            if not isinstance(name, str):
                raise self.error(key.line, "a key must be a name.")
            if name in entries:
                raise self.error(key.line, f"duplicate key {name}; it is also on line {entries[name].line}.")
            if name == "<<" and key.style is Style.YAML:
                merged = self.merged(value) | merged
                continue
            value.line, entries[name] = key.line, value
            if key.style is Style.YAML and _TYPED_KEY.fullmatch(name):
                value.key = key
            if not depth and len(self.anchors) > anchors_before:
                self.anchor_keys.add(name)
        return merged | entries

    def merged(self, value: TreeNode) -> dict[str, TreeNode]:
        entries: dict[str, TreeNode] = {}
        for source in value.content if type(value.content) is list else [value]:
            if type(source.content) is not dict:
                raise self.error(value.line, "`<<` merges only mappings.")
            entries = source.content | entries
        return entries

    def check_limits(self, line: int, size: int, depth: int) -> None:
        self.count, self.deepest = self.count + size, max(self.deepest, depth)
        if self.count > self.max_values:
            raise self.error(
                line, f"over the limit of {self.max_values:,} values, once aliases are expanded."
            )
        if depth > MAX_DEPTH:
            raise self.error(line, f"over the limit of {MAX_DEPTH} levels of nesting.")

    def error(self, line: int, message: str) -> SettingsError:
        return SettingsError(f"{self.source.at(line)}: {message}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
