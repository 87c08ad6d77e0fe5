"""The one tree of settings. Each place in it keeps every value that it was given."""

from collections.abc import Iterator, Sequence
from typing import cast

from glowcfg.origin import DEFAULT, Origin
from glowcfg.schema.node import Style, TreeNode

#: The content of a key that was removed.
REMOVED = Ellipsis


class Version(TreeNode):
    """A node in the tree. A mapping's content is changed in place, and anything else is replaced."""

    __slots__ = ("owner", "previous", "time")

    def __init__(self, node: TreeNode, content: object, source: Origin, time: int, owner: object) -> None:
        self.content, self.style, self.source = content, node.style, source
        self.line, self.key = node.line, node.key
        #: How many settings had been applied when it was. Defaults are at 0.
        self.time = time
        #: What may change it. Any other editor changes a copy, so that configurations can share nodes.
        self.owner = owner
        self.previous: Version | None = None

    def children(self) -> list[tuple[str, TreeNode]]:
        return [(name, child) for name, child in super().children() if child.content is not REMOVED]

    def members(self) -> "dict[str, Version]":
        """The children of a mapping. Anything else has none."""
        return cast("dict[str, Version]", dict(self.children())) if type(self.content) is dict else {}

    def child(self, name: str) -> "Version | None":
        found = self.slot(name)
        return None if found is None or found.content is REMOVED else found

    def slot(self, name: str) -> "Version | None":
        """Like `child`, but it also gives a key that was removed."""
        return cast("Version | None", super().child(name))

    def lineage(self) -> "list[Version]":
        """Each version that it replaced, oldest first, and then itself."""
        versions = [self]
        while versions[-1].previous:
            versions.append(versions[-1].previous)
        return versions[::-1]

    def __reduce__(self) -> tuple[object, ...]:
        """A long lineage would be too deep for pickle."""
        states = [(it.content, it.style, it.source, it.line, it.key, it.time) for it in self.lineage()]
        return _linked, (states,)


def _linked(states: list[tuple[object, Style, Origin, int, TreeNode | None, int]]) -> Version | None:
    previous = None
    for content, style, source, line, key, time in states:
        version = Version(TreeNode(None, style, source, line), content, source, time, None)
        version.key, version.previous, previous = key, previous, version
    return previous


def empty_tree() -> Version:
    return Version(TreeNode(None, Style.VALUE, DEFAULT), {}, DEFAULT, 0, None)


def node_at(root: Version, path: Sequence[str | int]) -> Version | None:
    node: Version | None = root
    for step in path:
        node = node and node.child(str(step))
    return node


def versions_at(root: Version, path: Sequence[str | int]) -> list[Version]:
    """All that a path has held, oldest first, also within lists and mappings that were since replaced."""
    versions = root.lineage()
    for step in path:
        slots = (slot for version in versions if (slot := version.slot(str(step))))
        by_time = {version.time: version for slot in slots for version in slot.lineage()}
        versions = [by_time[time] for time in sorted(by_time)]
    return versions


def states_at(root: Version, path: Sequence[str | int]) -> Iterator[tuple[Version, TreeNode]]:
    """What a path held after each setting that changed it, with the node that this setting wrote."""
    versions = versions_at(root, path)
    for version, following in zip(versions, [*versions[1:], None], strict=False):
        writes = {version.time: version}
        for inner in _descendants(version):
            if inner.time > version.time and (following is None or inner.time < following.time):
                writes.setdefault(inner.time, inner)
        for time in sorted(writes):
            yield writes[time], _as_of(version, time)


def last_write(node: Version) -> Version:
    """The node that the strongest setting wrote, at or within this one."""
    return max((node, *_descendants(node)), key=lambda version: version.time)


def _descendants(node: Version) -> Iterator[Version]:
    if node.is_container:
        for child in node.content.values() if type(node.content) is dict else node.content:
            for version in child.lineage():
                yield version
                yield from _descendants(version)


def _as_of(node: Version, time: int) -> TreeNode:
    if not node.is_container:
        return node
    members = {}
    for name, child in node.content.items() if type(node.content) is dict else enumerate(node.content):
        earlier = [version for version in child.lineage() if version.time <= time]
        if earlier and earlier[-1].content is not REMOVED:
            members[name] = _as_of(earlier[-1], time)
    return node.holding(members if type(node.content) is dict else list(members.values()))
