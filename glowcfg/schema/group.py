"""Classes whose bodies state flags."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Never, TypeVar, get_origin

from glowcfg.errors import SettingsError
from glowcfg.schema.annotations import add_field, hints_of, is_key, rules_of, statement_of
from glowcfg.schema.containers import Record, describe
from glowcfg.schema.definition import REQUIRED, Definition, Place, Statement, caller
from glowcfg.schema.frozen import to_omegaconf
from glowcfg.schema.hooks import attributes_of, copied_attributes
from glowcfg.schema.node import fields_of

if TYPE_CHECKING:
    from omegaconf import DictConfig

Check = TypeVar("Check", bound=Callable[[Any], None])


def rule(method: Check) -> Check:
    """Marks a method of a Group or a Config that checks several flags together, and raises a ValueError."""
    vars(method)["is_rule"] = True
    return method


class NoValueError(SettingsError, AttributeError):
    """A flag was read that has no value."""


def _defined_twice(name: str, first: Place | str, second: Place | str) -> SettingsError:
    return SettingsError(f"{name} is defined twice: at {first}, and at {second}.")


class _ClassBody(dict[str, object]):
    """A class body, in which Python would let a second flag replace the first without a word."""

    def __setitem__(self, name: str, member: object) -> None:
        if isinstance(first := self.get(name), Statement) and isinstance(member, Statement):
            raise _defined_twice(name, first.place, member.place)
        super().__setitem__(name, member)


class _Declarations(type):
    @classmethod
    def __prepare__(cls, name: str, bases: tuple[type, ...], /, **keywords: object) -> _ClassBody:
        return _ClassBody(__place__=caller())

    if not TYPE_CHECKING:  # which would take any attribute of the class for granted

        def __getattr__(cls, name):
            if name in cls.__record__.fields:
                raise NoValueError(
                    f"{cls.__name__}.{name} has no value until settings are parsed. Read it from the "
                    f"configuration that parsing returns, or from glowcfg.current({cls.__name__})."
                )
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")


class _WithAttributes:
    """Has the real `__dict__`, which Declared hides."""


class Declared(_WithAttributes, metaclass=_Declarations):
    """Turns a class body into a record. Values are ordinary attributes, and as quick to read."""

    __record__: ClassVar[Record] = Record(None, {})
    __place__: ClassVar[Place]

    if not TYPE_CHECKING:
        __dict__ = property(copied_attributes)

    def __init_subclass__(cls) -> None:
        record = Record(cls, {}, rules_of(cls))
        inherited = [base.__record__ for base in cls.__bases__ if issubclass(base, Declared)]
        for base in inherited:
            for field in base.fields.values():
                _inherit(record, field, base.groups.get(field.key))
        hints = hints_of(cls)
        for name in dict.fromkeys([*hints, *vars(cls)]):
            _declare(cls, record, name, hints.get(name))
        cls.__record__ = record

    def __setattr__(self, name: str, value: Never) -> None:
        raise AttributeError(
            f"cannot set {name}: a configuration is immutable. Use replace() or set_flags()."
        )

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"cannot delete {name}: a configuration is immutable.")


def _declare(cls: type[Declared], record: Record, name: str, hint: object) -> None:
    """Adds to the record what the class body says of one name, if that makes it a flag or a group."""
    member, first = vars(cls).get(name, REQUIRED), record.fields.get(name)
    if first and name in record.groups and member is REQUIRED:
        if isinstance(hint, type) and hint is not record.groups[name].kind:
            other = Record(None, {})
            add_field(other, name, hint, Statement(REQUIRED, "", {}, cls.__place__))
            _inherit(record, other.fields[name], other.groups.get(name))
    elif first and isinstance(member, Statement):
        raise _defined_twice(name, first.place, member.place)
    elif first and name in vars(cls):
        raise SettingsError(
            f"{cls.__name__}.{name} would hide the flag at {first.place}. To replace its default, pass "
            "defaults={...} when parsing."
        )
    elif isinstance(member, Statement) or (not first and hint and is_key(name) and not _is_constant(hint)):
        add_field(record, name, hint, _statement(member, cls.__place__))
        if name in vars(cls):
            delattr(cls, name)


def _statement(member: Any, place: Place) -> Statement:
    """That of a call of `flag`, a call of `dataclasses.field` or a bare default."""
    if isinstance(member, Statement):
        return member
    if type(member).__module__ == "dataclasses":
        return statement_of(member, place)
    return Statement(member, "", {}, place)


def _is_constant(hint: object) -> bool:
    return ClassVar in (hint, get_origin(hint))


def _inherit(record: Record, field: Definition, group: Record | None) -> None:
    """A subclass of a group may take its place, but an unrelated one would drop its flags."""
    name, first = field.key, record.fields.get(field.key)
    if first and first is not field:
        held = record.groups.get(name)
        if not (group and group.kind and held and held.kind):
            raise _defined_twice(name, first.place, field.place)
        if issubclass(held.kind, group.kind):
            return
        if not issubclass(group.kind, held.kind):
            raise _defined_twice(
                name, *(f"{it.__module__}.{it.__qualname__}" for it in (held.kind, group.kind))
            )
    record.fields[name] = field
    if group:
        record.groups[name] = group


class Group(Declared):
    """Flags that belong together. The attribute that holds the group gives it its name."""

    def __init__(self) -> None:
        raise NoValueError(
            f"{type(self).__name__} has no values of its own. Read it as an attribute of a Config."
        )

    def to_dict(self) -> dict[str, Any]:
        """Nested plain data, as JSON holds it and with secrets masked."""
        fields = self.__record__.fields
        return {name: fields[name].plain(value) for name, value in vars(self).items()}

    def to_omegaconf(self) -> "DictConfig":
        """The values as `hydra.utils.instantiate` takes them. Secrets are not masked."""
        return to_omegaconf(self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes_of(self).update(state)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and fields_of(self) == fields_of(other)

    def __hash__(self) -> int:
        return hash(frozenset((fields_of(self) or {}).items()))

    def __repr__(self) -> str:
        return describe(self, self.__record__.fields, self.__record__.secret_fields)
