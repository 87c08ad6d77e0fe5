"""What differs between two configurations of one program. Comparing them reads no setting."""

from collections.abc import Iterable, Iterator

from glowcfg.composition.snapshot import Snapshot
from glowcfg.errors import SettingsError
from glowcfg.output.table import is_same
from glowcfg.schema.definition import REQUIRED, Definition
from glowcfg.schema.hooks import unobserved


def changed_keys(before: Snapshot, after: Snapshot) -> list[str]:
    """Those of whole flags, sorted."""
    keys = before.values.keys() | after.values.keys()
    return sorted(key for key in keys if differs(before, after, key))


def differs(before: Snapshot, after: Snapshot, name: str) -> bool:
    """Whether a flag, a group or a part of a value has changed, come or gone."""
    with unobserved():
        old, new = _value_at(before, name), _value_at(after, name)
        return old is not new and not is_same(old, new)


def _value_at(snapshot: Snapshot, name: str) -> object:
    if name in snapshot.values:
        return snapshot.values[name]
    try:
        return snapshot.lookup(name)[1]
    except SettingsError:
        return REQUIRED


def start_up_only_changes(before: Snapshot, after: Snapshot, named: Iterable[str] = ()) -> list[Definition]:
    """The start-up only flags and fields that are among the `named` keys, or whose values differ."""
    found = {}
    with unobserved():
        for key in named:
            try:
                flag = before.lookup(key)[0]
            except SettingsError:
                continue
            if not flag.writable:
                found[flag.key] = flag
        for key, value in after.values.items():
            if value is not before.values.get(key, value):
                fixed = _fixed_changes(after.registry.flags[key], before.values[key], value)
                found |= {it.key: it for it in fixed}
    return list(found.values())


def _fixed_changes(flag: Definition, old: object, new: object) -> Iterator[Definition]:
    if is_same(old, new):
        return
    if not flag.writable:
        yield flag
        return
    earlier = {part.key: value for part, value in flag.parts(old)}
    for part, value in flag.parts(new):
        if part.key in earlier:
            yield from _fixed_changes(part, earlier[part.key], value)
