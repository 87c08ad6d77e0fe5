"""From Python's annotations and defaults to definitions."""

import collections.abc
import copy
import re
import sys
from contextlib import suppress
from datetime import timedelta
from enum import Enum
from pathlib import Path
from types import FrameType, NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union, cast, get_args, get_origin, get_type_hints

from glowcfg.errors import SettingsError
from glowcfg.origin import DEFAULT
from glowcfg.problems import Problems
from glowcfg.schema import containers, scalars
from glowcfg.schema.binder import Binder
from glowcfg.schema.containers import OPEN, List, Listing, Record
from glowcfg.schema.definition import REQUIRED, Definition, FlagOptions, FlagType, Place, Scalar, Statement
from glowcfg.schema.frozen import FrozenList
from glowcfg.schema.node import MISSING, fields_of, key_text, node_of

if TYPE_CHECKING:
    import dataclasses

#: C gets the value of such a Literal, and of any other its position.
_LITERAL_NAMES: dict[type, str] = {str: "string", int: "int64", float: "double"}
_TYPES = (
    f"Use {', '.join(kind.__name__ for kind in scalars.WITHOUT_OPTIONS)}, int, Int32, UInt32, Int64, UInt64, "
    "float, str, timedelta, an Enum, a Literal, a dataclass, a Group, Any, or a list, tuple, dict or union "
    "of these."
)


def build_definition(
    key: str, annotation: object, statement: Statement, within: tuple[type, ...] = ()
) -> Definition:
    """Checks a statement, default included. With no annotation, the default gives the type."""
    default, doc, options, place = statement
    try:
        _check_options(key, doc, options)
        if annotation is None and (default is None or default is REQUIRED):
            raise ValueError("its default does not tell its type, so state the type.")
        annotation = type_of(default) if annotation is None else annotation
        kind = _AnnotationReader(options, place, within).type_for(annotation)
        if options.get("repeated") and not isinstance(kind, List):
            raise ValueError("a repeated flag is a list, so give it the type tuple[T, ...].")
    except SettingsError:
        raise
    except ValueError as error:
        raise SettingsError(f"{place}: cannot define {key}: {error}") from None
    kind = _nullable(kind) if default is None else kind
    return with_default(Definition(tuple(key.split(".")), key, kind, REQUIRED, doc, options, place), default)


def with_default(definition: Definition, default: object) -> Definition:
    if default is REQUIRED:
        return definition
    problems = Problems()
    value = Binder(problems).bind(definition, node_of(default, DEFAULT))
    if problems.messages:
        raise SettingsError(f"{definition.place}: bad default: {problems.messages[0]}")
    return definition._replace(default=value)


def add_field(
    record: Record, name: str, hint: object, statement: Statement, within: tuple[type, ...] = ()
) -> None:
    """A field that is a Group or a dataclass is a group, unless options make it one flag."""
    partial = statement.default
    is_partial = type(partial) is hint and not statement.options and _lacks_values(partial)
    stated = statement._replace(default=REQUIRED) if is_partial else statement
    field = record.fields[name] = build_definition(name, hint, stated, within)
    if isinstance(field.type, Record) and not field.type.nullable and not field.options:
        group = record.groups[name] = _with_defaults(field.type, partial if is_partial else field.default)
        record.fields[name] = field._replace(type=group, doc=field.doc or group.doc)


def _is_missing(default: object) -> bool:
    """Hydra's dataclasses write a required field's default as `???`."""
    return default is REQUIRED or (isinstance(default, str) and default == MISSING)


def _lacks_values(default: object) -> bool:
    return _is_missing(default) or any(map(_lacks_values, (fields_of(default) or {}).values()))


def _with_defaults(record: Record, instance: object) -> Record:
    """The record whose fields default to those of an instance."""
    if instance is REQUIRED:
        return record
    twin = Record(record.kind, {}, record.rules)
    for name, value in (fields_of(instance) or {}).items():
        required = record.fields[name]._replace(default=REQUIRED)
        twin.fields[name] = required if _lacks_values(value) else with_default(required, value)
        if name in record.groups:
            twin.groups[name] = _with_defaults(record.groups[name], value)
            twin.fields[name] = twin.fields[name]._replace(type=twin.groups[name])
    return twin


def hints_of(kind: type) -> dict[str, Any]:
    with suppress(NameError):
        return get_type_hints(kind, include_extras=True)
    try:
        return get_type_hints(kind, localns=_names_around(kind), include_extras=True)
    except NameError as error:
        raise SettingsError(f"cannot read the annotations of {kind.__name__}: {error}.") from None


def _names_around(kind: type) -> dict[str, Any]:
    """The variables of the function that defines a class, which an annotation in quotes may name."""
    function = kind.__qualname__.rpartition(".<locals>.")[0]
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_qualname != function:
        frame = frame.f_back
    classes = {name: member for name, member in vars(kind).items() if isinstance(member, type)}
    return {**(frame.f_locals if frame else {}), **classes}


def statement_of(field: "dataclasses.Field[Any]", place: Place) -> Statement:
    """What a dataclass's field states."""
    import dataclasses  # late, since it is slow to import

    if stated := field.metadata.get(Statement):
        return cast(Statement, stated)
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    is_required = default is dataclasses.MISSING or _is_missing(default)
    return Statement(REQUIRED if is_required else default, field.metadata.get("help", ""), {}, place)


def rules_of(kind: type) -> tuple[str, ...]:
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    return tuple(name for name, member in members.items() if getattr(member, "is_rule", False))


def type_of(default: object) -> object:
    """The annotation that a default implies."""
    if isinstance(default, tuple | list):
        return tuple.__class_getitem__((type_of(default[0]) if default else str, ...))
    if isinstance(default, dict):
        kinds = {(type_of(key), type_of(value)) for key, value in default.items()}
        return (
            dict.__class_getitem__(kinds.pop()) if len(kinds) == 1 and None not in default.values() else Any
        )
    return Path if isinstance(default, Path) else type(default)


class _AnnotationReader:
    """Reads one flag's annotation. Its limits apply to each single value within it that they suit."""

    def __init__(self, options: FlagOptions, place: Place, within: tuple[type, ...]) -> None:
        self.options, self.place, self.within = options, place, within
        self.unused = {"minimum", "maximum", "unit", "choices"} & options.keys()

    def type_for(self, annotation: object) -> FlagType:
        kind = self._read(annotation)
        if "choices" in self.unused:
            raise ValueError("choices are a list of strings, for a string flag.")
        if "unit" in self.unused:
            raise ValueError("only an integer flag takes a unit.")
        if self.unused:
            raise ValueError("only a numeric flag or a duration takes a minimum or a maximum.")
        return kind

    def _read(self, annotation: Any) -> FlagType:
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if origin is Annotated:
            stated = next((it for it in arguments[1:] if isinstance(it, FlagType)), None)
            return stated or self._read(arguments[0])
        if origin in (Union, UnionType):
            options = [self._read(argument) for argument in arguments if argument is not NoneType]
            _refuse_twins(options)
            kind = options[0] if len(options) == 1 else containers.Union(options)
            return _nullable(kind) if NoneType in arguments else kind
        if origin is Literal:
            return self._literal(arguments)
        if origin is tuple and arguments and arguments[-1] is not ...:
            return containers.Tuple([self._item(argument) for argument in arguments])
        if origin in (tuple, list, collections.abc.Sequence):
            return List(
                self._item(arguments[0] if arguments else Any), FrozenList if origin is list else tuple
            )
        if origin in (dict, collections.abc.Mapping):
            keys = (
                _AnnotationReader({}, self.place, self.within).type_for(arguments[0]) if arguments else OPEN
            )
            if keys is not OPEN and not isinstance(keys, Scalar):
                raise ValueError("the keys of a mapping are single values, such as str or int.")
            values = self._read(arguments[1]) if arguments else OPEN
            return containers.Dict(keys if isinstance(keys, Scalar) else OPEN.scalar, values)
        if annotation in (Any, object):
            return OPEN
        if hasattr(annotation, "__dataclass_fields__") and isinstance(annotation, type):
            return self._dataclass(annotation)
        return getattr(annotation, "__record__", None) or self._scalar(annotation)

    def _item(self, annotation: object) -> FlagType:
        kind = self._read(annotation)
        if isinstance(kind, Listing):
            kind.splits_text = False
        return kind

    def _literal(self, values: tuple[object, ...]) -> FlagType:
        meanings = {key_text(value): value for value in values if value is not None}
        held = {type(value) for value in meanings.values()}
        name = _LITERAL_NAMES.get(held.pop(), "enum") if len(held) == 1 else "enum"
        kind = scalars.Choice(name, meanings)
        return _nullable(kind) if None in values else kind

    def _scalar(self, annotation: Any) -> FlagType:
        if annotation in scalars.INTEGER_NAMES:
            return scalars.Integer(
                scalars.INTEGER_NAMES[annotation], *self._take("minimum", "maximum", "unit")
            )
        if annotation is float:
            return scalars.Double(*self._take("minimum", "maximum"))
        if annotation is timedelta:
            limits = self._take("minimum", "maximum")
            if not all(limit is None or isinstance(limit, timedelta) for limit in limits):
                raise ValueError("the minimum and the maximum of a duration are timedeltas.")
            return scalars.Duration(*limits)
        if annotation is str:
            [choices] = self._take("choices")
            if choices is None:
                return scalars.String()
            if isinstance(choices, str) or not all(isinstance(word, str) for word in choices):
                raise ValueError("choices are a list of strings, for a string flag.")
            return scalars.Choice("string", {word: word for word in choices})
        if hasattr(annotation, "__supertype__"):  # a NewType
            return self._read(annotation.__supertype__)
        if isinstance(annotation, type) and annotation in scalars.WITHOUT_OPTIONS:
            return scalars.WITHOUT_OPTIONS[annotation]()
        if isinstance(annotation, type) and issubclass(annotation, Enum):
            meanings: dict[str, object] = {member.name.lower(): member for member in annotation}
            if len(meanings) < len(annotation):
                meanings = {member.name: member for member in annotation}
            return scalars.Choice("enum", meanings)
        raise ValueError(f"{getattr(annotation, '__name__', annotation)} is no type for a flag. {_TYPES}")

    def _take(self, *names: str) -> list[Any]:
        self.unused -= set(names)
        return [self.options.get(name) for name in names]

    def _dataclass(self, kind: type) -> Record:
        import dataclasses  # late, since it is slow to import

        if kind in self.within:
            raise ValueError(f"{kind.__name__} holds itself. Use Any for a tree of any depth.")
        record, hints = Record(kind, {}, rules_of(kind)), hints_of(kind)
        for field in dataclasses.fields(kind):
            if field.init:
                statement = statement_of(field, self.place)
                add_field(record, field.name, hints[field.name], statement, (*self.within, kind))
        return record


def _refuse_twins(options: list[FlagType]) -> None:
    """No value could choose the second of two records that have the same fields."""
    names: dict[frozenset[tuple[str, str]], str] = {}
    for option in options:
        if isinstance(option, Record) and option.kind:
            shape = frozenset((name, field.type.expected) for name, field in option.fields.items())
            if shape in names:
                raise ValueError(
                    f"{names[shape]} and {option.kind.__name__} have the same fields. To tell them apart, "
                    'give each a field such as kind: Literal["adam"] = "adam".'
                )
            names[shape] = option.kind.__name__


def _nullable(kind: FlagType) -> FlagType:
    if kind.nullable:
        return kind
    twin = copy.copy(kind)
    twin.nullable = True
    return twin


def is_key(name: str) -> bool:
    """Whether a name may be a flag's. One such as `_target_` may, but a private one may not."""
    return name.isidentifier() and (name[0] != "_" or bool(re.fullmatch(r"_[^_].*(?<!_)_", name)))


def _check_options(key: str, doc: object, options: FlagOptions) -> None:
    if not isinstance(doc, str):
        raise ValueError("its doc must be a string.")
    if not all(map(is_key, key.split("."))):
        raise ValueError(
            "a key is `flag` or `group.flag`, in letters, digits and `_`, starting with a letter."
        )
    if unknown := options.keys() - FlagOptions.__optional_keys__:
        known = ", ".join(FlagOptions.__annotations__)
        raise ValueError(f"there is no option {min(unknown)}. The options are {known}.")
    name = options.get("name", key.replace(".", "_"))
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(
            f"its name {name!r} must be usable in C and in a shell: ASCII letters, digits and `_`."
        )
    for names in (options.get("aliases", ()), options.get("renamed_from", ())):
        if isinstance(names, str) or not all(re.fullmatch(r"\w[\w.-]*", other) for other in names):
            raise ValueError("aliases and renamed_from are lists of names.")
