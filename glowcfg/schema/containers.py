"""The types that hold other values: lists, tuples, mappings, records, unions and open subtrees."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from glowcfg.schema import words
from glowcfg.schema.definition import MASK, Definition, FlagType, Scalar
from glowcfg.schema.frozen import FrozenList, frozen_subclass, plain_class_of
from glowcfg.schema.hooks import peek, report_text
from glowcfg.schema.node import Style, TreeNode, fields_of, is_position, key_text
from glowcfg.schema.scalars import AnyScalar, Boolean, Choice, Double, Integer, String

#: Text in these styles has not been looked into yet, so brackets in it make a list or a mapping.
_UNREAD = (Style.ARGUMENT, Style.TEXT, Style.VALUE)


class Container(FlagType):
    def unpack(self, node: TreeNode) -> TreeNode:
        if type(node.content) is str and node.style in _UNREAD and words.is_bracketed(node.content):
            return words.parse(node)
        return node


class Listing(Container):
    """What lists and tuples share. Text without brackets has commas between its items."""

    #: False for a list within a list, which needs its brackets.
    splits_text = True
    build: Callable[[Iterable[object]], Sequence[object]] = tuple

    def item_at(self, position: int) -> FlagType | None:
        raise NotImplementedError

    def fits(self, value: object) -> bool:
        if not isinstance(value, list | tuple):
            return False
        return all(_fits(self.item_at(position), item) for position, item in enumerate(value))

    def unpack(self, node: TreeNode) -> TreeNode:
        node = super().unpack(node)
        if (
            type(node.content) is not str
            or not self.splits_text
            or node.style in (Style.WORD, Style.TEXT_WORD)
        ):
            return node
        if node.is_template or node.is_missing or node.content == MASK:
            return node
        return node.holding([node.holding(item, Style.TEXT_WORD) for item in _split(node.content)])

    def member(self, owner: Definition, name: str) -> Definition | None:
        kind = self.item_at(int(name)) if is_position(name) else None
        return owner.inner(int(name), kind) if kind else None

    def members(self, value: Any) -> Iterable[tuple[str, object]]:
        return ((str(position), item) for position, item in enumerate(value))

    def plain_of(self, value: object, members: list[object]) -> object:
        return members


def _split(text: str) -> list[str]:
    """As absl splits a list: an item in double quotes may hold commas."""
    if '"' in text:
        import csv

        try:
            items = next(csv.reader([text], strict=True, skipinitialspace=True))
        except csv.Error:
            raise ValueError("expected commas between the items, and double quotes in pairs.") from None
    else:
        items = text.split(",") if text.strip() else []
    if not all(item.strip() for item in items):
        raise ValueError("expected an item on both sides of each comma.")
    return [item.strip() for item in items]


def _fits(kind: FlagType | None, value: object) -> bool:
    return kind is not None and (kind.nullable if value is None else kind.fits(value))


class List(Listing):
    def __init__(self, item: FlagType, build: Callable[[Iterable[object]], Sequence[object]]) -> None:
        self.item, self.build, self.name = item, build, f"list[{item.name}]"
        self.choices, self.has_secrets = item.choices, item.has_secrets

    @property
    def expected(self) -> str:
        form = "a comma-separated list" if isinstance(self.item, Scalar) and self.splits_text else "a list"
        return f"{form}, each item {self.item.expected}"

    def item_at(self, position: int) -> FlagType:
        return self.item


class Tuple(Listing):
    def __init__(self, items: Sequence[FlagType]) -> None:
        self.items, self.name = items, f"tuple[{', '.join(item.name for item in items)}]"
        self.has_secrets = any(item.has_secrets for item in items)

    @property
    def expected(self) -> str:
        return f"a list of {len(self.items)} items: {'; '.join(item.expected for item in self.items)}"

    def item_at(self, position: int) -> FlagType | None:
        return self.items[position] if position < len(self.items) else None

    def fits(self, value: object) -> bool:
        return isinstance(value, tuple) and len(value) == len(self.items) and super().fits(value)


class Dict(Container):
    def __init__(self, keys: Scalar, values: FlagType) -> None:
        self.keys, self.values, self.name = keys, values, f"dict[{keys.name}, {values.name}]"
        self.has_secrets = values.has_secrets

    @property
    def expected(self) -> str:
        return f"a mapping such as {{key:value}}, each value {self.values.expected}"

    def fits(self, value: object) -> bool:
        return isinstance(value, dict) and all(_fits(self.values, member) for member in value.values())

    def spelling(self, name: str) -> str:
        """The one way to write a key that has several, as `LOUD` and `loud` do, or `01` and `1`."""
        if isinstance(self.keys, Boolean | Choice | Integer):
            with suppress(ValueError):  # the binder reports it
                return self._name_of(self.keys.convert(name))
        return name

    def _name_of(self, key: object) -> str:
        return key_text(key) if isinstance(self.keys, AnyScalar) else self.keys.text(key)

    def unpack(self, node: TreeNode) -> TreeNode:
        node = super().unpack(node)
        if type(node.content) is not dict or isinstance(self.keys, String | AnyScalar):
            return node
        respelt = {self.spelling(name): child for name, child in node.children()}
        return node.holding(respelt) if len(respelt) == len(node.children()) else node

    def member(self, owner: Definition, name: str) -> Definition:
        return owner.inner(self.spelling(name), self.values)

    def members(self, value: Any) -> Iterable[tuple[str, object]]:
        # Through `dict`, since this is no read of the program's.
        return ((self._name_of(key), member) for key, member in dict.items(value))

    def plain_of(self, value: Any, members: list[object]) -> object:
        return dict(zip(map(self.keys.plain, dict.keys(value)), members, strict=True))


class Record(Container):
    """Named fields, as a Group or a dataclass states them."""

    name = "record"

    def __init__(self, kind: type | None, fields: dict[str, Definition], rules: Sequence[str] = ()) -> None:
        self.kind, self.fields, self.rules = kind, fields, rules
        #: The fields that are groups, whose own fields are flags.
        self.groups: dict[str, Record] = {}

    @property
    def has_secrets(self) -> bool:  # type: ignore[override]
        return any(field.holds_secrets for field in self.fields.values())

    @property
    def doc(self) -> str:
        doc = (self.kind.__doc__ or "").strip() if self.kind else ""
        return "" if self.kind and doc.startswith(f"{self.kind.__name__}(") else doc  # a dataclass's own

    @property
    def expected(self) -> str:
        return f"a mapping with the keys {', '.join(self.fields)}"

    def fits(self, value: object) -> bool:
        return plain_class_of(value) is self.kind

    def member(self, owner: Definition, name: str) -> Definition | None:
        field = self.fields.get(name) or self.fields.get(name.replace("-", "_"))
        return owner.inner(field.attribute, field.type, field) if field else None

    def members(self, value: object) -> Iterable[tuple[str, object]]:
        return (value if isinstance(value, dict) else fields_of(value) or {}).items()

    def plain_of(self, value: object, members: list[object]) -> object:
        return dict(zip(dict(self.members(value)), members, strict=True))

    def build(self, values: Mapping[str, object]) -> Any:
        """The immutable object for some converted values. A dataclass may refuse them with a ValueError."""
        kind: Any = self.kind
        is_group = hasattr(kind, "__record__")
        if not is_group and len(values) == len(self.fields):
            return _made(kind, self.secret_fields, values)
        made = object.__new__(kind)
        for name, value in values.items():
            object.__setattr__(made, name, value)
        if not is_group:
            object.__setattr__(made, "__class__", _frozen(kind, self.secret_fields))
        return made

    @property
    def secret_fields(self) -> frozenset[str]:
        return frozenset(name for name, field in self.fields.items() if field.secret)


def describe(holder: object, names: Iterable[str], secrets: frozenset[str]) -> str:
    """The repr of a group or a record."""
    report_text(holder)
    shown = []
    for name in names:
        with suppress(AttributeError):  # it has no value
            value = peek(holder, name)
            shown.append(f"{name}={MASK if name in secrets and value else value!r}")
    return f"{type(holder).__name__}({', '.join(shown)})"


@functools.cache
def _frozen(kind: type, secrets: frozenset[str]) -> type:
    return frozen_subclass(
        kind,
        describe=lambda holder: describe(holder, holder.__dataclass_fields__, secrets),
        reduce=lambda holder: (_made, (kind, secrets, fields_of(holder))),
    )


def _made(kind: type, secrets: frozenset[str], values: Mapping[str, object]) -> object:
    """A frozen instance. If its __post_init__ changes a field, exports and copies start from `values`."""
    try:
        made = kind(**values)
    except ValueError:
        raise
    except Exception as error:  # such as an assert's. A traceback could show a secret.
        raise ValueError(f"{kind.__name__} raised {type(error).__name__}: {error}") from None
    frozen = _frozen(kind, secrets)
    if hasattr(kind, "__post_init__") and any(getattr(made, it) is not values[it] for it in values):
        frozen = type(kind.__name__, (frozen,), {"__slots__": (), "__given__": values})
    object.__setattr__(made, "__class__", frozen)
    return made


class Union(Container):
    """The choice that has the type that Hydra would give a value is tried first, and then each in order."""

    def __init__(self, options: Sequence[FlagType]) -> None:
        self.options, self.name = options, " | ".join(option.name for option in options)
        self.choices = tuple(word for option in options for word in option.choices)
        self.has_secrets = any(option.has_secrets for option in options)

    @property
    def expected(self) -> str:
        return "; or ".join(option.expected for option in self.options)

    def fits(self, value: object) -> bool:
        return any(option.fits(value) for option in self.options)

    def choice_for(self, value: object) -> FlagType:
        return next(option for option in self.options if option.fits(value)).choice_for(value)

    def unpack(self, node: TreeNode) -> TreeNode:
        if type(node.content) is not str or all(isinstance(option, Scalar) for option in self.options):
            return node
        takes_text = any(isinstance(option, String) for option in self.options)
        listing = next((option for option in self.options if isinstance(option, Listing)), None)
        if listing and not takes_text and "," in node.content and not words.is_bracketed(node.content):
            return listing.unpack(node)
        return node if takes_text and node.style is Style.VALUE else super().unpack(node)

    def candidates(self, node: TreeNode) -> Sequence[FlagType]:
        if type(node.content) is dict:
            mappings = [option for option in self.options if isinstance(option, Dict | Record)]
            return sorted(mappings, key=lambda option: not _has_just_these_keys(option, node))
        if type(node.content) is list:
            return [option for option in self.options if isinstance(option, Listing)]
        natural = node.natural
        options = [option for option in self.options if isinstance(option, Scalar | Listing)]
        return sorted(options, key=lambda option: _distance(option, natural))

    def member(self, owner: Definition, name: str) -> Definition | None:
        """Where the choices disagree about a member, it may be any of theirs, and is secret if one is."""
        found = [member for option in self.options if (member := option.member(owner, name))]
        if len({member.type.name for member in found}) > 1:
            found = [member._replace(type=Union([it.type for it in found])) for member in found]
        return max(found, key=lambda member: member.holds_secrets, default=None)

    def tags(self) -> set[str]:
        """The fields, such as `kind: Literal["adam"]`, that tell its records apart."""
        fields = (
            it for option in self.options if isinstance(option, Record) for it in option.fields.values()
        )
        return {it.attribute for it in fields if isinstance(it.type, Choice) and len(it.type.choices) == 1}


def _has_just_these_keys(kind: FlagType, node: TreeNode) -> bool:
    return isinstance(kind, Record) and kind.fields.keys() == node.content.keys()


def _distance(kind: FlagType, natural: object) -> int:
    """How far a union's choice is from the type that Hydra would give a single value."""
    if kind.fits(natural):
        return 0
    if isinstance(kind, Integer | Double) and type(natural) in (int, float):
        return 1
    return 3 if isinstance(kind, Listing) else 2


class Open(Union):
    """Any value at all, typed as Hydra would type it."""

    name = "any"
    nullable = True
    expected = "any value"

    def __init__(self) -> None:
        self.scalar = AnyScalar()
        self.list, self.dict = List(self, FrozenList), Dict(self.scalar, self)
        self.options = (self.scalar, self.list, self.dict)

    def fits(self, value: object) -> bool:
        return True

    def choice_for(self, value: object) -> FlagType:
        if isinstance(value, dict):
            return self.dict
        return self.list if isinstance(value, list) else self.scalar

    def unpack(self, node: TreeNode) -> TreeNode:
        if type(node.content) is not str:
            return node
        if node.style is Style.TEXT and not words.is_bracketed(node.content):
            return node.holding(None) if node.content == "null" else node
        return words.parse(node) if node.style in (Style.ARGUMENT, Style.TEXT) else node

    def candidates(self, node: TreeNode) -> Sequence[FlagType]:
        return [self.choice_for(node.content)]

    def member(self, owner: Definition, name: str) -> Definition:
        return owner.inner(name, self)


OPEN = Open()
