"""Turns PyYAML's events into nodes, within the limits on a file of settings."""

import re
from collections.abc import Iterator

import yaml

from glowcfg.errors import SettingsError
from glowcfg.flags.textfile import MAX_DEPTH, MAX_VALUES
from glowcfg.flags.yamlnode import Node

_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "seq", "map")}
_JSON_ESCAPE = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")


def parse(name: str, content: bytes) -> tuple[Node, str | None]:
    """The root node, and what a `# @package` comment above it says."""
    if name.lower().endswith(".json"):
        content = content.replace(b"\t", b" ")  # JSON may be indented with tabs, and has none inside strings
        content = _JSON_ESCAPE.sub(_joined, content)
    is_large = len(content) > 2**16  # libyaml is ten times as fast, but its messages say less
    loader = yaml.CSafeLoader if is_large and yaml.__with_libyaml__ else yaml.SafeLoader
    try:
        root = _Builder(name, yaml.parse(content, loader)).document()
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a secret.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
        hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        if "'`'" in str(error.problem):
            hint = " Remove the Markdown fence, or quote the text."
        if "nesting depth" in str(error.problem):  # libyaml may look far enough ahead to meet its own limit
            hint = f" The limit is {MAX_DEPTH} levels of nesting."
        if any("\xa0".encode() in text for text in content.splitlines()[max(0, line - 2) : line]):
            hint += " There is a no-break space on this line or the one before; type a plain space."
        raise SettingsError(f"{name}:{line}: not valid YAML: {error.problem}{context}.{hint}") from None
    except yaml.reader.ReaderError as error:
        line = content[: error.position].count(b"\n") + 1
        raise SettingsError(f"{name}:{line}: not UTF-8 text: {error.reason}. Save it as UTF-8.") from None
    except SettingsError:
        raise
    except (OverflowError, ValueError):  # from PyYAML's call of chr()
        raise SettingsError(f"{name}: not valid YAML: a \\U escape names no character.") from None
    decoded = yaml.reader.Reader(content).buffer.strip("\ufeff\0")  # PyYAML ends its text with a NUL
    preamble = "\n".join(decoded.splitlines()[: root.line])
    package = re.search(r"(?m)^(?:---)?[ \t]*#[ \t]*@package[ \t]+(\S+)", preamble)
    return root, package[1] if package else None


def _joined(escape: re.Match[bytes]) -> bytes:
    """libyaml refuses a character that is escaped as two halves."""
    return b"\\U%08X" % ord(_join_surrogates(escape[1].decode("unicode_escape"))) if escape[1] else escape[0]


class _Builder:
    """Builds nodes from events. An alias shares its node, so a bomb is counted, never expanded."""

    def __init__(self, name: str, events: Iterator[yaml.Event]) -> None:
        self.name, self.events = name, events
        self.anchors: dict[str, Node | None] = {}
        self.count = 0

    def document(self) -> Node:
        root = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self.node(next(self.events), 0)
                if root is not None and not node.is_null:
                    raise self.refusal(_line(event), "a second YAML document starts here; a file holds one.")
                root = root if node.is_null else node
        return root or Node("", 1)

    def node(self, event: yaml.Event, depth: int) -> Node:
        line = _line(event)
        anchor, tag = getattr(event, "anchor", None), getattr(event, "tag", None)
        if tag is not None and tag not in _PLAIN_TAGS:
            raise self.refusal(
                line, "settings are plain data, with no tags. Quote text that starts with `!`."
            )
        if isinstance(event, yaml.AliasEvent):
            node = self.anchors.get(str(anchor))
            if node is None:
                if anchor in self.anchors:
                    raise self.refusal(line, f"the alias *{anchor} refers to itself, in a cycle.")
                raise self.refusal(line, "this alias has no anchor. Quote text that starts with `*`.")
            self.check_limits(line, node.size, depth + node.depth)
            return node._replace(line=line)
        self.check_limits(line, 1, depth + (not isinstance(event, yaml.ScalarEvent)))
        if anchor:
            self.anchors[anchor] = None
        if isinstance(event, yaml.ScalarEvent):
            node = Node(_join_surrogates(event.value), line, bool(event.style) or str(tag).endswith(":str"))
        else:
            before = self.count
            is_list = isinstance(event, yaml.SequenceStartEvent)
            content = (
                [self.node(item, depth + 1) for item in self.members()] if is_list else self.mapping(depth)
            )
            children = content.values() if isinstance(content, dict) else content
            height = 1 + max((child.depth for child in children), default=0)
            node = Node(content, line, size=1 + self.count - before, depth=height)
        if anchor:
            self.anchors[anchor] = node
        return node

    def members(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for event in self.members():
            key = self.node(event, depth + 1)
            self.count -= 1  # a key is no value
            value = self.node(next(self.events), depth + 1)
            if not isinstance(key.content, str):
                raise self.refusal(key.line, "a key must be a name.")
            if key.content in entries:
                first = entries[key.content].line
                raise self.refusal(key.line, f"duplicate key {key.content}; it is also on line {first}.")
            if key.content != "<<" or key.quoted:
                entries[key.content] = value._replace(line=key.line)
                continue
            for source in value.content if isinstance(value.content, list) else [value]:
                if not isinstance(source.content, dict):
                    raise self.refusal(key.line, "`<<` merges only mappings.")
                merged = source.content | merged
        return merged | entries

    def check_limits(self, line: int, size: int, depth: int) -> None:
        self.count += size
        if self.count > MAX_VALUES:
            raise self.refusal(line, f"over the limit of {MAX_VALUES:,} values, once aliases are expanded.")
        if depth > MAX_DEPTH:
            raise self.refusal(line, f"over the limit of {MAX_DEPTH} levels of nesting.")

    def refusal(self, line: int, message: str) -> SettingsError:
        return SettingsError(f"{self.name}:{line}: {message}")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _join_surrogates(text: str) -> str:
    """JSON escapes a character beyond U+FFFF as two halves, which PyYAML leaves apart."""
    return (
        text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    )
