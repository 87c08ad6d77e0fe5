"""The exported flag table."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from glowcfg.composition.config import Config, snapshot_of
from glowcfg.composition.snapshot import Snapshot
from glowcfg.composition.templates import Unresolved, unresolved_in
from glowcfg.composition.tree import REMOVED, node_at
from glowcfg.schema.containers import OPEN
from glowcfg.schema.definition import REQUIRED, Definition, Scalar

_INFERRED = {bool: "bool", int: "int64", float: "double", type(None): "null"}


class FlagInfo(NamedTuple):
    """A row of the table. The first five fields are Paddle's. A secret's values are masked."""

    name: str
    value: Any
    default_value: Any
    doc: str
    is_writable: bool
    key: str
    type: str
    origin: str


class Row(NamedTuple):
    """A flag, or a part of one, in one configuration."""

    definition: Definition
    value: object
    #: The application's replacement for the default, if it has one. REQUIRED if there is none at all.
    default: object
    origin: str
    #: False for a part of a flag's value, which has no `--name` and no variable.
    is_flag: bool = True
    #: In a Hydra project, what a file says above or beside the key.
    comment: str = ""
    #: In a Hydra project, the value with its `${...}` still in it. None if it has none.
    written: object = None

    @property
    def doc(self) -> str:
        return self.definition.doc or self.comment

    @property
    def shown(self) -> str:
        return "(none)" if self.value is REQUIRED and not self.is_flag else self.definition.show(self.value)

    @property
    def unresolved(self) -> str:
        """Why an interpolation or a `???` is left in the value, if one is."""
        parts = [self.value] if isinstance(self.value, Unresolved) else unresolved_in(self.value)
        return " ".join(dict.fromkeys(str(part.cause) for part in parts))

    @property
    def is_changed(self) -> bool:
        return not is_same(self.value, self.default)

    @property
    def type_name(self) -> str:
        """The declared type, or within an open subtree the one that the value has."""
        if self.definition.type is not OPEN:
            return self.definition.type.name
        return _inferred(self.default if self.value is REQUIRED else self.value)

    def to_json(self) -> dict[str, object]:
        definition = self.definition
        return {
            "key": definition.key,
            "gflag": definition.name if self.is_flag else None,
            "type": self.type_name,
            "default": definition.plain(self.default),
            "value": definition.plain(self.value),
            "writable": definition.writable,
            "origin": self.origin,
            "doc": self.doc,
            **self._interpolation(),
        }

    def to_brief_json(self) -> dict[str, object]:
        key, value = self.definition.key, self.definition.plain(self.value)
        return {"key": key, "value": value, "origin": self.origin, **self._interpolation()}

    def _interpolation(self) -> dict[str, object]:
        facts = {"written": self.written, "unresolved": self.unresolved}
        return {name: fact for name, fact in facts.items() if fact}

    def to_info(self) -> FlagInfo:
        it = self.definition
        value, default = (None if x is REQUIRED else it.masked(x) for x in (self.value, self.default))
        return FlagInfo(it.name, value, default, self.doc, it.writable, it.key, self.type_name, self.origin)


def is_same(first: object, second: object) -> bool:
    """Like `==`, but true is not 1, and NaN is itself."""
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(is_same, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(is_same(first[key], second[key]) for key in first)
    if isinstance(first, bool) != isinstance(second, bool):
        return False
    return first == second or (first != first and second != second)


def _inferred(value: object) -> str:
    if isinstance(value, list):
        items = {_inferred(item) for item in value}
        return f"list[{items.pop() if len(items) == 1 else 'any'}]"
    if isinstance(value, dict):
        return "dict[any, any]"
    if isinstance(value, Unresolved):
        return "any"
    return "string" if isinstance(value, str) else _INFERRED.get(type(value), "any")


def row_of(config: Config, name: str) -> Row:
    """That of a flag by any of its names, or of a group or a part of a value by its dotted key."""
    snapshot = snapshot_of(config)
    return _row(snapshot, *snapshot.lookup(name))


def rows_of(config: Config) -> list[Row]:
    """One for each flag, group by group and in the order of definition."""
    snapshot = snapshot_of(config)
    registry = snapshot.registry
    flags = [registry.root] if registry.is_open else registry.flags_in(registry.root)
    return [_row(snapshot, flag, snapshot.value_of(flag)) for flag in flags]


def leaves_of(config: Config, row: Row, *, into_references: bool = False) -> Iterator[Row]:
    """The rows of what a row's value holds, or else the row itself.

    A list of single values is one leaf. So is an interpolation in a Hydra project, whatever it stands for,
    unless `into_references` is given.
    """
    parts = [] if row.definition.hides(row.value) else list(row.definition.parts(row.value))
    is_list = isinstance(row.value, list | tuple)
    snapshot = snapshot_of(config)
    node = node_at(snapshot.root, row.definition.path) if parts and snapshot.registry.is_open else None
    is_reference = node is not None and node.is_template and not into_references
    if not parts or is_reference or (is_list and all(_is_single(part, value) for part, value in parts)):
        yield row
        return
    defaults = {part.key: it for part, it in row.definition.parts(row.default)}
    for part, value in parts:
        default, origin = defaults.get(part.key, part.default), str(snapshot.origin(part))
        leaf = Row(part, value, default, origin, is_flag=False, written=_written(snapshot, part))
        yield from leaves_of(config, leaf, into_references=into_references)


def leaf_rows(config: Config) -> list[Row]:
    return [leaf for row in rows_of(config) for leaf in leaves_of(config, row) if leaf.definition.path]


def _is_single(definition: Definition, value: object) -> bool:
    return value is None or isinstance(definition.type.choice_for(value), Scalar)


def _row(snapshot: Snapshot, flag: Definition, value: object) -> Row:
    if flag.key in snapshot.registry.flags and flag.key not in snapshot.given:
        return Row(flag, value, value, "default")
    default = REMOVED if snapshot.registry.is_open else snapshot.replaced_default(flag)
    return Row(
        flag,
        value,
        REQUIRED if default is REMOVED else default,
        str(snapshot.origin(flag)),
        flag.key in snapshot.registry.flags,
        written=_written(snapshot, flag),
    )


def _written(snapshot: Snapshot, flag: Definition) -> object:
    """Declared flags have none, since an interpolation's text may hold a secret of theirs."""
    node = node_at(snapshot.root, flag.path) if snapshot.registry.is_open else None
    if node is None or type(node.content) is dict:
        return None
    return node.written() if any(it.is_template for it in node.walk()) else None
