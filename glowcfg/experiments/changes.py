"""The differences between two trees of plain values, and the trees that lie between them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from glowcfg.composition.tree import REMOVED, Version, last_write
from glowcfg.experiments.json_tree import NotText, not_text_in
from glowcfg.origin import Origin
from glowcfg.output.table import is_same
from glowcfg.schema.node import key_text

#: The keys that lead to a value.
Steps = tuple[Any, ...]


class Edit(NamedTuple):
    """A change to a composed tree. In the value's text, `${...}` interpolates."""

    path: Sequence[str | int]
    value: object = None
    removes: bool = False
    not_text: NotText | None = None
    #: If there are any, the edit only puts these keys of the mapping in this order.
    order: Sequence[str] = ()


class Change(NamedTuple):
    steps: Steps
    #: REMOVED where the tree lacks the key.
    before: object
    after: object

    @property
    def key(self) -> str:
        return dotted(self.steps)

    @property
    def edit(self) -> Edit:
        if self.after is REMOVED:
            return Edit(self.steps, removes=True)
        return Edit(self.steps, self.after, not_text=not_text_in(self.after))


def dotted(steps: Steps) -> str:
    return ".".join(map(key_text, steps))


def changes_between(before: Any, after: Any, steps: Steps = (), *, by_leaf: bool = False) -> Iterator[Change]:
    """A list is one value. So is a mapping where `before` has nothing or null, unless `by_leaf`."""
    if by_leaf and (before is REMOVED or before is None) and isinstance(after, dict) and after:
        before = {}
    if isinstance(before, dict) and isinstance(after, dict):
        for key in {**after, **before}:
            pair = before.get(key, REMOVED), after.get(key, REMOVED)
            yield from changes_between(*pair, (*steps, key), by_leaf=by_leaf)
    elif not is_same(before, after):
        yield Change(steps, before, after)


def reorderings(before: Any, after: Any, steps: Steps = ()) -> Iterator[Edit]:
    """What gives each mapping the order of `after`, once the changes between the two are made."""
    if isinstance(before, dict) and isinstance(after, dict):
        if [key for key in {**before, **after} if key in after] != list(after):
            yield Edit(steps, order=[*map(key_text, after)])
        for key in (key for key in after if key in before):
            yield from reorderings(before[key], after[key], (*steps, key))
    elif isinstance(before, list) and is_same(before, after):
        for position, pair in enumerate(zip(before, after, strict=True)):
            yield from reorderings(*pair, (*steps, position))


def with_changes(tree: Mapping[Any, Any], changes: Iterable[Change]) -> dict[Any, Any]:
    changed = dict(tree)
    for change in changes:
        holder = changed
        for step in change.steps[:-1]:
            inner = holder.get(step)
            holder[step] = dict(inner) if isinstance(inner, dict) else {}
            holder = holder[step]
        if change.after is REMOVED:
            holder.pop(change.steps[-1], None)
        else:
            holder[change.steps[-1]] = change.after
    return changed


def leaves_in(node: Version, steps: Steps = ()) -> Iterator[tuple[Steps, Version]]:
    """A list is one leaf, and so is an empty mapping."""
    for name, child in node.members().items():
        inner = (*steps, child.key.natural if child.key else name)
        if child.members():
            yield from leaves_in(child, inner)
        else:
            yield inner, child


def origins_in(node: Version) -> dict[Steps, Origin]:
    return {steps: last_write(leaf).origin for steps, leaf in leaves_in(node)}
