"""Applies settings to the tree, with the meanings that Hydra gives to merging, `+` and `~`."""

import re
from collections.abc import Sequence

from glowcfg.composition.draft import Draft
from glowcfg.composition.interpolation import Resolver
from glowcfg.composition.resolvers import Outside
from glowcfg.composition.templates import Unresolved
from glowcfg.composition.tree import REMOVED, Version, node_at
from glowcfg.errors import did_you_mean
from glowcfg.origin import DEFAULT, Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.binder import as_text, unknown_member
from glowcfg.schema.containers import OPEN, Listing, Record, Union
from glowcfg.schema.definition import MASK, REQUIRED, Definition, Scalar
from glowcfg.schema.node import MISSING, Style, TreeNode, node_of
from glowcfg.schema.registry import Registry, Section, fields_in
from glowcfg.sources.given import Action, Given

_REFERENCE = re.compile(r"\$\{\s*(\.*)([\w.\[\]-]+)\s*\}")
_SHOWN_REPEATS = 8


class _Refused(Exception):
    """A setting cannot be applied. The message says why."""


class Editor(Draft):
    """Changes a copy of a tree. It converts no value, but splits text where a type calls for a list."""

    def __init__(
        self, registry: Registry, root: Version, time: int, outside: Outside, problems: Problems
    ) -> None:
        super().__init__(root, time)
        self.registry, self.outside, self.problems = registry, outside, problems
        #: The flags that were given something, in that order.
        self.touched: dict[str, Definition] = {}
        #: The flags of which a setting was refused, so that no rule judges what the user did not mean.
        self.refused: set[str] = set()
        #: What to add to an error about the value that was given at a time.
        self.hints: dict[int, str] = {}
        #: Each group that was given another's values, as by `b: ${a}`, and a node with that other's key.
        self.group_references: list[tuple[Definition, TreeNode]] = []
        #: The groups that were given `???`.
        self.awaited_groups: list[Definition] = []
        self._may_add = True
        self._repeats: dict[str, tuple[Version, list[Origin]]] = {}

    def apply(self, given: Given, source: Origin | None = None) -> None:
        """`source` stands in for that of the nodes, for a file that came in as an option or a preset."""
        self.time += 1
        self.source = source or given.node.source
        self._may_add = given.action is not Action.SET
        if given.hint:
            self.hints[self.time] = given.hint
        self._apply_at(given.key, given.node, given.action)

    def _apply_at(self, key: str, node: TreeNode, action: Action) -> None:
        found = self.registry.target(key, self._origin(node), self.problems)
        if found is None:
            return
        flag, steps = found
        try:
            if isinstance(flag.type, Section):
                self._apply_to_group(flag, node, action)
                return
            self.touched[flag.key] = flag
            if steps or not flag.path:
                self._apply_within(flag, steps, node, action)
            else:
                self._apply_to_flag(flag, node, action)
        except _Refused as error:
            self.problems.add(self._origin(node), error)
            self.refused.add(flag.key)

    def _apply_to_group(self, group: Definition, node: TreeNode, action: Action) -> None:
        if action is Action.DELETE:
            for flag in self.registry.flags_in(group):
                self._apply_at(flag.key, node, action)
            return
        node = self._unpacked(group, node)
        if node.is_template:
            self._refer_to_group(group, node)
        elif type(node.content) is dict:
            self._apply_to_members(group, node, action, {})
        elif node.is_missing:
            if action is not Action.MERGE or node_at(self.root, group.path) is None:
                self.put(self.parent_of(group), group.attribute, self.planted(node))
                self.awaited_groups.append(group)
        elif str(node.content).startswith("{"):
            raise _Refused(f"the mapping for {group.key} lacks its closing brace. Does it need quotes?")
        elif node.content is not None or action is not Action.MERGE:
            option = group.key.replace(".", "/")
            raise _Refused(
                f"{group.key} is a group. Give it `flag: value` lines, with a space after each colon, or "
                f"choose an option with {option}=OPTION."
            )

    def _apply_to_members(
        self, group: Definition, node: TreeNode, action: Action, lines: dict[str, int]
    ) -> None:
        """Within a group, a key may be any name of a flag, or go on with dots."""
        for name, child in node.children():
            key = f"{group.key}.{name}" if group.path else name
            found = self.registry.locate(key)
            if found is None and type(child.content) is dict:
                self.problems.add(self._origin(child), self._no_group(group, name))
            elif found and isinstance(found[0].type, Section) and type(child.content) is dict:
                self._apply_to_members(found[0], child, action, lines)
            elif found and child.line and (whole := ".".join([found[0].key, *found[1]])) in lines:
                self.problems.add(self._origin(child), f"{whole} is also set on line {lines[whole]}.")
            else:
                lines[".".join([found[0].key, *found[1]]) if found else key] = child.line
                self._apply_at(key, child, action)

    def _no_group(self, outer: Definition, name: str) -> str:
        if outer.path and name in fields_in(self.registry.root):
            return f"this file's keys are flags of {outer.key}. Start it with `# @package _global_`."
        prefix = f"{outer.key}." if outer.path else ""
        hint = did_you_mean(name[:100], fields_in(outer), prefix) if self.problems.are_few else ""
        return f"there is no group {prefix}{abridge(name if name.isascii() else ascii(name))}.{hint}"

    def _refer_to_group(self, group: Definition, node: TreeNode) -> None:
        """`b: ${a}` has each flag of b take the one of a that has its name."""
        reference = _REFERENCE.fullmatch(node.content)
        if reference is None:
            raise _Refused(
                f"{group.key} is a group, so its interpolation must name another, as ${{other}} does."
            )
        dots, name = reference.groups()
        target = ".".join([*map(str, group.path[: -len(dots)] if dots else ()), name])
        self.group_references.append((group, self.planted(node.holding(target))))
        other = self.registry.groups.get(target)
        given = node_at(self.root, target.split("."))
        for flag in self.registry.flags_in(group):
            steps = flag.path[len(group.path) :]
            key = ".".join([target, *map(str, steps)])
            if key in self.registry.flags if other else (given is None or node_at(given, steps)):
                self._apply_at(flag.key, node.holding(f"${{{key}}}"), Action.ASSIGN)

    def _apply_to_flag(self, flag: Definition, node: TreeNode, action: Action) -> None:
        parent = self.parent_of(flag)
        old = parent.child(flag.attribute)
        if action is Action.DELETE:
            self._reset(flag, parent, node)
        elif action is Action.APPEND and not (flag.secret and node.content == MASK):
            self._append(flag, parent, node)
        elif isinstance(flag.type, Scalar) or action is Action.ASSIGN:
            if not (node.is_missing and action is Action.MERGE and old and old.time):
                self.put(parent, flag.attribute, self.planted(self._unpacked(flag, node)))
        else:
            old = self.seeded(flag, parent)
            self._may_add |= old is not None and old.content == {}  # there is no key to misspell
            self._write(flag, parent, flag.attribute, node, merges_missing=action is Action.MERGE)

    def _reset(self, flag: Definition, parent: Version, node: TreeNode) -> None:
        """Goes back to the default, or to the application's replacement for it."""
        if node.content is not None:
            raise _Refused(f"~{flag.key} goes back to the default, so it takes no value.")
        old = parent.slot(flag.attribute)
        replacements = [it for it in old.lineage() if it.source.kind == "application"] if old else []
        if replacements:
            default = _as_first_given(replacements[-1])
        elif flag.default is REQUIRED:
            raise _Refused(f"{flag.key} has no default to go back to.")
        else:
            default = node_of(flag.default, DEFAULT)
        self.put(parent, flag.attribute, self.planted(default))

    def _append(self, flag: Definition, parent: Version, node: TreeNode) -> None:
        """The first use of a repeated flag replaces what weaker sources gave. All count as one setting."""
        items, origins = self._repeats.get(flag.key, (None, []))
        if items is None or items is not parent.child(flag.attribute):
            items, origins = self._repeats[flag.key] = self.planted(node.holding([])), []
            self.put(parent, flag.attribute, items)
        item = self.planted(node)
        item.time = items.time
        items.content.append(item)
        origins.append(node.origin)
        if len(origins) > 1:
            others = [origin.source for origin in origins[1 : _SHOWN_REPEATS + 1]]
            if len(origins) - 1 > _SHOWN_REPEATS:
                others.append(f"{len(origins) - 1 - _SHOWN_REPEATS} more")
            items.source = origins[0]._replace(detail="then " + ", ".join(others))

    def _apply_within(self, flag: Definition, steps: Sequence[str], node: TreeNode, action: Action) -> None:
        """A setting of something within a flag's value, such as `db.replicas.1.weight`."""
        if action is Action.MERGE and flag.type is OPEN:
            for step in reversed(steps):
                node = node.holding({step: node})
            if flag.path:
                self._apply_to_flag(flag, node, action)
            else:
                self._merge(flag, self.root, node)
        elif action is Action.DELETE:
            self._delete(flag, steps, node)
        else:
            if action is Action.ADD:
                self._refuse_existing(flag, steps, node)
            owner, parent = self._descend(flag, steps[:-1])
            member = self._member(owner, parent, steps[-1])
            if action is Action.ASSIGN:
                self.put(parent, member.attribute, self.planted(self._unpacked(member, node)))
            else:
                self._write(member, parent, member.attribute, node, merges_missing=action is Action.MERGE)

    def _descend(self, flag: Definition, steps: Sequence[str]) -> tuple[Definition, Version]:
        """The container at some steps within a flag, made if need be, and ready to be changed."""
        node = self.root
        if flag.path:
            parent = self.parent_of(flag)
            self.seeded(flag, parent)
            node = self._container(flag, parent)
        for step in steps:
            flag = self._member(flag, node, step)
            node = self._container(flag, node)
        return flag, node

    def _container(self, flag: Definition, parent: Version) -> Version:
        name = flag.attribute
        old = parent.child(name)
        if old is None and flag.default is not REQUIRED:
            old = self.seeded(flag, parent)
        elif old and flag.type is not OPEN:
            old = self._opened(flag, parent, old)
        if old and old.is_container:
            return self.own(parent, name)
        if isinstance(flag.type, Scalar | Listing):
            raise _Refused(f"{flag.label} holds nothing to set: expected {flag.type.expected}.")
        return self.put(parent, name, self.planted(TreeNode({}, Style.VALUE, self.source)))

    def _member(self, owner: Definition, parent: Version, name: str) -> Definition:
        """What a setting may change within a container. An open mapping takes a new key only after a `+`."""
        shown = owner.inner(abridge(name), OPEN).key if not owner.secret else f"such key in {owner.label}"
        if type(parent.content) is list:
            if parent.child(name) is None:
                raise _Refused(
                    f"there is no {shown}: {owner.label} is a list of length {len(parent.content)}."
                )
            return owner.member(name) or owner.inner(int(name), OPEN)
        member = owner.member(name)
        if member is None:
            raise _Refused(unknown_member(owner, name, _known_fields(owner), self.problems))
        if owner.type is OPEN and not self._may_add and parent.child(name) is None:
            known = dict(parent.children())
            hint = did_you_mean(name[:100], known, f"{owner.key}." if owner.path else "")
            raise _Refused(f"there is no {shown}.{hint} A new key needs a + before its setting.")
        return member

    def _refuse_existing(self, flag: Definition, steps: Sequence[str], node: TreeNode) -> None:
        """As in Hydra, `+` may not replace a single value of an open subtree, unless that is null."""
        resolver = self._resolver()
        found = resolver.find([*map(str, flag.path), *steps])
        if resolver.problems.messages:
            raise _Refused(resolver.problems.messages[0])
        if found is None or found[0].type is not OPEN:
            return
        key = ".".join([*map(str, flag.path), *steps])
        if self._unpacked(found[0], node).is_container:
            if self.registry.is_open:
                _resolved_by_hydra(f"add to {key}", resolver, *found)
        elif not found[1].is_missing and resolver.value(*found) is not None:
            raise _Refused(f"{key} is already set. Leave out the +, or write ++{key} to add or change it.")

    def _delete(self, flag: Definition, steps: Sequence[str], node: TreeNode) -> None:
        resolver, path = self._resolver(), [*map(str, flag.path), *steps]
        found, key = resolver.find(path), ".".join(path)
        if found is None:
            siblings = resolver.find(path[:-1])
            known = dict(siblings[1].children()) if siblings else {}
            raise _Refused(f"there is no {abridge(key)} to remove.{did_you_mean(steps[-1][:100], known)}")
        member, old = found
        if self.registry.is_open:
            _refuse_if_hydra_does(key, resolver, member, old)
        if node.content is not None and resolver.value(member, old) != resolver.value(member, node):
            raise _Refused(f"cannot remove {key}, since it has another value than the one given.")
        holder = self.registry.holder_of(member.key)
        self.touched[holder.key] = holder
        owner, parent = self._descend(holder, [str(step) for step in member.path[len(holder.path) : -1]])
        if type(parent.content) is dict:
            self.put(parent, member.attribute, self.planted(node.holding(REMOVED)))
            return
        shorter = self.planted(node.holding([]))
        shorter.content += [item for at, item in enumerate(parent.content) if str(at) != member.attribute]
        if owner.path == holder.path:
            self.put(self.parent_of(holder), holder.attribute, shorter)
        else:
            outer = self._descend(holder, [str(step) for step in owner.path[len(holder.path) : -1]])[1]
            self.put(outer, owner.attribute, shorter)

    def _write(
        self, flag: Definition, parent: Version, name: str, node: TreeNode, *, merges_missing: bool
    ) -> None:
        """Mappings merge, and anything else replaces.

        `merges_missing` is for OmegaConf's rules of merging.
        """
        old, node = parent.child(name), self._unpacked(flag, node)
        if old is None and flag.default is not REQUIRED and type(node.content) is dict:
            old = self.seeded(flag, parent)
        if old and (merges_missing or flag.type is not OPEN):
            old = self._opened(flag, parent, old) if type(node.content) is dict or flag.type is OPEN else old
        if old and node.is_missing and merges_missing and old.time:
            return
        if old and old.is_container and node.is_container:
            if type(old.content) is not type(node.content):
                if flag.type is OPEN:
                    kinds = ("list", "mapping") if type(old.content) is list else ("mapping", "list")
                    raise _Refused(f"{flag.label} is a {kinds[0]}, so a {kinds[1]} cannot be merged into it.")
            elif type(node.content) is dict and not _is_other_record(flag, old, node):
                self._merge(flag, self.own(parent, name), node)
                return
        self.put(parent, name, self.planted(node))

    def _merge(self, flag: Definition, mapping: Version, node: TreeNode) -> None:
        for name, child in node.children():
            try:
                member = self._member(flag, mapping, name)
                self._write(member, mapping, member.attribute, child, merges_missing=True)
            except _Refused as error:
                self.problems.add(self._origin(child), error)
                self.refused.add(self.registry.holder_of(flag.key).key)

    def _opened(self, flag: Definition, parent: Version, old: Version) -> Version:
        """An interpolation of a list or a mapping becomes a copy of it, so that the copy can be changed."""
        if not old.is_template:
            return old
        _, target = self._resolver().follow(flag, old) or (flag, old)
        if not target.is_container:
            return old
        copy = self.duplicated(target, old.time)
        copy.source, copy.line, copy.previous = old.source, old.line, old.previous
        parent.content[flag.attribute if type(parent.content) is dict else int(flag.attribute)] = copy
        return copy

    def _unpacked(self, flag: Definition, node: TreeNode) -> TreeNode:
        try:
            return flag.type.unpack(node)
        except ValueError as error:
            raise _Refused(flag.complaint(as_text(node), f"{error}{self.hints.get(self.time, '')}")) from None

    def _resolver(self) -> Resolver:
        """One for the tree as it is now, whose mistakes may yet be mended by later settings."""
        return Resolver(self.registry, self.root, self.outside, Problems(), runs_checks=False)

    def _origin(self, node: TreeNode) -> Origin:
        return self.source.at(node.line) if node.line else self.source


def _as_first_given(node: Version) -> TreeNode:
    """A value without what later settings changed in it."""
    if not node.is_container:
        return node
    slots = node.content.items() if type(node.content) is dict else enumerate(node.content)
    firsts = {name: child.lineage()[0] for name, child in slots}
    kept = {name: _as_first_given(first) for name, first in firsts.items() if first.time == node.time}
    return node.holding(kept if type(node.content) is dict else list(kept.values()))


def _known_fields(owner: Definition) -> dict[str, Definition]:
    options = owner.type.options if isinstance(owner.type, Union) else [owner.type]
    return {
        name: it for option in options if isinstance(option, Record) for name, it in option.fields.items()
    }


def _is_other_record(flag: Definition, old: Version, node: TreeNode) -> bool:
    """Whether a mapping names another of a union's records, and so has nothing to take from the old one."""
    tags = flag.type.tags() if isinstance(flag.type, Union) and flag.type is not OPEN else ()
    given = ((old.child(tag), node.content.get(tag)) for tag in tags)
    return any(before and after and before.content != after.content for before, after in given)


def _resolved_by_hydra(action: str, resolver: Resolver, flag: Definition, node: TreeNode) -> object:
    """Hydra resolves a value before `+` or `~`, but not what is within it. A program may have resolvers."""
    resolver.is_lenient = True
    value = {} if node.is_container else resolver.value(flag, node)
    if resolver.problems.messages:
        raise _Refused(resolver.problems.messages[0])
    if isinstance(value, Unresolved) and node.is_template and value.cause.lack not in ("resolver", "job"):
        raise _Refused(f"cannot {action}, since Hydra first resolves it: {value.cause}")
    return value


def _refuse_if_hydra_does(key: str, resolver: Resolver, flag: Definition, node: TreeNode) -> None:
    from hydra import __version__

    value = _resolved_by_hydra(f"remove {key}", resolver, flag, node)
    if __version__.startswith("1.3") and (node.is_missing or value is None or isinstance(flag.path[-1], int)):
        raise _Refused(f"Hydra 1.3 cannot remove {key}: it is null, {MISSING} or an item of a list.")
