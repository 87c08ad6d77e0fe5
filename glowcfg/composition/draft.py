"""A copy of the tree that is being changed. It shares every node that it has not written to."""

from glowcfg.composition.tree import Version
from glowcfg.origin import DEFAULT
from glowcfg.schema.definition import REQUIRED, Definition
from glowcfg.schema.node import Style, TreeNode, node_of


class Draft:
    def __init__(self, root: Version, time: int) -> None:
        #: Those of the setting that is being applied. Each new node gets them.
        self.time, self.source = time, DEFAULT
        self._owner = object()
        self.root = self._copy(root)

    def planted(self, node: TreeNode) -> Version:
        content = node.content
        if type(content) is list:
            content = [self.planted(item) for item in content]
        elif type(content) is dict:
            content = {name: self.planted(child) for name, child in content.items()}
        return Version(node, content, self.source, self.time, self._owner)

    def seeded(self, flag: Definition, parent: Version) -> Version | None:
        """A flag's node. Its default enters the tree only when a setting is to change part of it."""
        if parent.child(flag.attribute) is None and flag.default is not REQUIRED:
            self.put(parent, flag.attribute, self.duplicated(node_of(flag.default, DEFAULT), 0))
        return parent.child(flag.attribute)

    def put(self, parent: Version, name: str, node: Version) -> Version:
        old = parent.slot(name)
        if old:
            # Only the last call of set_flags is kept, or a long-lived program's history would grow for ever.
            is_superseded = old.source[:2] == node.source[:2] == ("python", "set_flags()")
            node.previous = old.previous if is_superseded or old.time == node.time else old
            node.key = node.key or old.key
        parent.content[name if type(parent.content) is dict else int(name)] = node
        return node

    def parent_of(self, flag: Definition) -> Version:
        """The node of a flag's group, ready to be changed."""
        node = self.root
        for step in map(str, flag.path[:-1]):
            if (child := node.child(step)) is None or not child.is_container:
                self.put(node, step, self.planted(TreeNode({}, Style.VALUE, self.source)))
            node = self.own(node, step)
        return node

    def own(self, parent: Version, name: str) -> Version:
        slot = name if type(parent.content) is dict else int(name)
        node: Version = parent.content[slot]
        if node.owner is not self._owner:
            node = parent.content[slot] = self._copy(node)
        return node

    def _copy(self, node: Version) -> Version:
        copy = Version(node, node.content.copy(), node.source, node.time, self._owner)
        copy.previous = node.previous
        return copy

    def duplicated(self, node: TreeNode, time: int) -> Version:
        copies = {name: self.duplicated(child, time) for name, child in node.children()}
        content = node.content
        if node.is_container:
            content = list(copies.values()) if type(content) is list else copies
        return Version(node, content, node.source, time, self._owner)
