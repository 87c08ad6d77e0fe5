"""The values of one configuration, with the tree that they came from. A Config is its public face."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from glowcfg.composition.editor import Editor
from glowcfg.composition.expansion import Reading
from glowcfg.composition.interpolation import Resolver
from glowcfg.composition.resolvers import Outside
from glowcfg.composition.tree import REMOVED, Version, empty_tree, last_write, node_at, states_at
from glowcfg.errors import SettingsError, did_you_mean
from glowcfg.origin import DEFAULT, Assignment, Origin
from glowcfg.phrases import abridge
from glowcfg.problems import Problems
from glowcfg.schema.binder import Binder, as_text
from glowcfg.schema.containers import OPEN
from glowcfg.schema.definition import MASK, REQUIRED, Definition, Scalar, Written
from glowcfg.schema.frozen import FrozenDict
from glowcfg.schema.node import TreeNode
from glowcfg.schema.registry import Registry, Section, fields_in, split_key
from glowcfg.sources.given import Given


class Snapshot(NamedTuple):
    registry: Registry
    root: Version
    #: How many settings went into the tree.
    time: int
    outside: Outside
    #: By key, for each flag that has one.
    values: dict[str, object]
    #: The keys of the flags that any source set.
    given: dict[str, None]
    #: What each interpolation read, by the key that holds it.
    readings: dict[str, Reading]

    @classmethod
    def of_defaults(cls, registry: Registry, outside: Outside | None = None) -> "Snapshot":
        values = {key: flag.default for key, flag in registry.flags.items() if flag.default is not REQUIRED}
        return cls(registry, empty_tree(), 0, outside or Outside({}, {}), values, {}, {})

    def editor(self, problems: Problems) -> Editor:
        return Editor(self.registry, self.root, self.time, self.outside, problems)

    def updated(self, givens: Iterable[Given], problems: Problems, *, runs_checks: bool = True) -> "Snapshot":
        editor = self.editor(problems)
        for given in givens:
            editor.apply(given)
        return self.edited(editor, runs_checks=runs_checks)

    def edited(self, editor: Editor, *, runs_checks: bool = True) -> "Snapshot":
        """Converts what was changed, and what interpolates. A flag with a mistake is left without a value."""
        registry, problems = self.registry, editor.problems
        resolver = Resolver(registry, editor.root, self.outside, problems, runs_checks=runs_checks)
        resolver.hints, resolver.is_lenient = editor.hints, registry.is_open
        interpolating = (registry.holder_of(key) for key in self.readings)
        values = dict(self.values)
        for flag in (editor.touched | {flag.key: flag for flag in interpolating}).values():
            node = node_at(editor.root, flag.path)
            if node and isinstance(flag.type, Scalar):
                self._check_overridden(flag, node, resolver)
            value = resolver.value(flag, node) if node else flag.default
            if value is REQUIRED or flag.key in editor.refused:
                values.pop(flag.key, None)
            else:
                values[flag.key] = value
        _check_groups(editor, resolver)
        given = self.given | dict.fromkeys(editor.touched)
        return Snapshot(registry, editor.root, editor.time, self.outside, values, given, resolver.readings)

    def _check_overridden(self, flag: Definition, node: Version, resolver: Resolver) -> None:
        """A bad value is a mistake even if a stronger source replaces it.

        As in Hydra, `${...}` need not resolve.
        """
        if node.previous:
            for earlier in node.lineage()[:-1]:
                if earlier.time > self.time and _is_concrete(flag, earlier):
                    resolver.bind(flag, earlier)

    def lookup(self, name: str) -> tuple[Definition, object]:
        """The flag, group or part of a value that a name or a dotted key names, and its value or REQUIRED."""
        flag, steps = self.registry.locate(name) or (None, [])
        if flag is None or "retired" in flag.options:
            flag = self.registry.require(name)
        return part_at(flag, self.value_of(flag), steps)

    def value_of(self, flag: Definition) -> object:
        """That of a flag, or a mapping for a group."""
        if not isinstance(flag.type, Section):
            return self.values.get(flag.key, REQUIRED)
        members = {name: self.value_of(member) for name, member in fields_in(flag).items()}
        return FrozenDict({name: value for name, value in members.items() if value is not REQUIRED})

    def changed(self) -> dict[str, object]:
        """The values that differ from their definition's default, with secrets as they are."""
        flags = self.registry.flags
        return {
            key: value
            for key, value in self.values.items()
            if key in self.given and value != flags[key].default
        }

    def history(self, flag: Definition, value: object) -> list[Assignment]:
        """Each value that a flag or a part of one was given, weakest first. `value` is its last."""
        states = [(write, state) for write, state in states_at(self.root, flag.path) if write.time]
        final = self._writer(flag)
        if states and final is not None and final.time > states[-1][0].time:
            states.append((final, final))
        history = [Assignment(DEFAULT, default)] if (default := self.default_of(flag)) is not REMOVED else []
        for write, state in states[:-1] if value is not REQUIRED and final else states:
            if state.content is not REMOVED and (
                self.registry.is_open or _is_concrete(flag, state) or state.is_template
            ):
                history.append(Assignment(write.origin, _earlier_value(flag, state)))
        if final and value is not REQUIRED:
            history.append(Assignment(self.origin(flag), value))
        return history or [Assignment(DEFAULT, value)]

    def default_of(self, flag: Definition) -> object:
        """What a flag or a part of one is with no settings. REMOVED if it is then not there at all."""
        holder = self.registry.holder_of(flag.key)
        if isinstance(holder.type, Section):
            return Snapshot.of_defaults(self.registry).value_of(holder)
        try:
            return part_at(holder, holder.default, [str(step) for step in flag.path[len(holder.path) :]])[1]
        except SettingsError:
            return REMOVED if flag.default is REQUIRED else flag.default

    def replaced_default(self, flag: Definition) -> object:
        """Like `default_of`, but with what the application put in its place."""
        for write, state in reversed(list(states_at(self.root, flag.path))):
            if write.source.kind == "application":
                return _earlier_value(flag, state)
        return self.default_of(flag)

    def origin(self, flag: Definition) -> Origin:
        """Where the present value of a flag, or of a part of one, comes from."""
        write = self._writer(flag)
        if write is None:
            return DEFAULT
        origin, key = write.origin, flag.key
        while write.is_template and key and key not in self.readings:
            key = key.rpartition(".")[0]
        reading = self.readings.get(key) if write.is_template else None
        return origin._replace(detail=", ".join(filter(None, [origin.detail, str(reading or "")])))

    def _writer(self, flag: Definition) -> Version | None:
        """The node of the strongest setting that reaches a path. It may be an interpolation further out."""
        node = self.root
        for step in flag.path:
            if node.is_template:
                break
            if (child := node.slot(str(step))) is None:
                return None
            node = child
        write = last_write(node)
        return write if write.time else None

    def origin_of_first_key_in(self, message: str) -> Origin | None:
        """Where the first flag that a rule's message names was set."""
        keys = (word.rstrip(".") for word in re.findall(r"[\w.]+", message))
        return next((self.origin(self.registry.flags[key]) for key in keys if key in self.given), None)

    def secrets(self) -> Iterator[object]:
        for key, value in self.values.items():
            yield from self.registry.flags[key].secrets(value)


def part_at(flag: Definition, value: object, steps: list[str]) -> tuple[Definition, object]:
    """What lies some steps within a converted value."""
    while steps:
        kind = flag.type if value is None or value is REQUIRED else flag.type.choice_for(value)
        members = {} if value is None or value is REQUIRED else dict(kind.members(value))
        # A key of a mapping may hold dots itself.
        names = (".".join(steps[:count]) for count in range(1, len(steps) + 1))
        name = next((name for name in names if name in members), None)
        part = None if name is None else kind.member(flag, name)
        if name is None or part is None:
            prefix = f"{flag.key}." if flag.path else ""
            hint = "" if flag.secret else did_you_mean(steps[0][:100], members, prefix)
            hint = f" {flag.key} is null." if value is None else hint
            raise SettingsError(f"there is no key {prefix}{abridge(steps[0])}.{hint}")
        flag, value = part, members[name]
        steps = steps[1:] if name == steps[0] else steps[name.count(".") + 1 :]
    return flag, value


def _is_concrete(flag: Definition, node: TreeNode) -> bool:
    return not (node.is_template or node.is_missing or (flag.secret and node.content == MASK))


def _earlier_value(flag: Definition, node: TreeNode) -> object:
    """A value that was replaced.

    One that interpolates, or is only part of a record, stays as it was written.
    """
    if flag.type is OPEN or not any(each.is_template for each in node.walk()):
        value = Binder(Problems(), runs_checks=False).bind(flag._replace(options={}), node)
        if value is not REQUIRED:
            return value
    return Written(MASK if flag.holds_secrets else as_text(node))


def _check_groups(editor: Editor, resolver: Resolver) -> None:
    """Reports a group that was left at `???`, and keys that came to a group through an interpolation."""
    for group in editor.awaited_groups:
        left = node_at(editor.root, group.path)
        if left and left.is_missing:
            option = group.key.replace(".", "/")
            editor.problems.add(
                left.origin, f"{group.key} is ???, which is no value. Choose {option}=OPTION."
            )
    for group, reference in editor.group_references:
        named = resolver.find(split_key(reference.content))
        found = named and resolver.follow(*named)
        if found is None:
            continue
        other, node = found
        names = fields_in(other) if isinstance(other.type, Section) else dict(node.children())
        for name in (name for name in names if name not in fields_in(group)):
            editor.problems.add(
                reference.origin, f"{group.key} cannot take {other.key}: it has no flag {name}."
            )
        if not node.is_container:
            editor.problems.add(reference.origin, f"{group.key} is a group, but {reference.content} is not.")
