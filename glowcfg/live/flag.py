"""Defining one flag in one line, from any module."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack, overload

from glowcfg.live.flags import LiveFlags
from glowcfg.schema.annotations import build_definition
from glowcfg.schema.definition import FlagOptions, Required, Statement, caller
from glowcfg.schema.pickling import remember

T = TypeVar("T")


class _Value:
    """Python looks here only while a Flag has no `value` of its own, so most reads are of an attribute."""

    def __get__(self, flag: "Flag[Any] | None", kind: type) -> object:
        return self if flag is None else flag._flags.keep_value(flag.key, vars(flag))


class Flag(Generic[T]):
    """A flag that was defined singly."""

    def __init__(self, key: str, flags: LiveFlags[Any]) -> None:
        vars(self).update(key=key, _flags=flags)

    key: str
    _flags: LiveFlags[Any]

    if TYPE_CHECKING:

        @property
        def value(self) -> T:
            """The present value, with any scoped override."""
            ...
    else:
        value = _Value()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set the {name} of the flag {self.key}. Use set_flags() or override().")

    def __reduce__(self) -> tuple[object, ...]:
        """In another process it reads that process's value."""
        return Flag, (self.key, self._flags)

    def __bool__(self) -> bool:
        raise TypeError(f"the flag {self.key} is neither true nor false. Test its .value.")

    def __repr__(self) -> str:
        return f"Flag({self.key!r})"


class Definer:
    def __init__(self, flags: LiveFlags[Any]) -> None:
        self._flags = flags

    @overload
    def define(
        self, key: str, default: Required, doc: str, *, type: Callable[..., T], **options: Unpack[FlagOptions]
    ) -> Flag[T]: ...
    @overload
    def define(
        self, key: str, default: None, doc: str, *, type: Callable[..., T], **options: Unpack[FlagOptions]
    ) -> Flag[T | None]: ...
    @overload
    def define(
        self, key: str, default: object, doc: str, *, type: Callable[..., T], **options: Unpack[FlagOptions]
    ) -> Flag[T]: ...
    @overload
    def define(
        self, key: str, default: tuple[()], doc: str, **options: Unpack[FlagOptions]
    ) -> Flag[tuple[str, ...]]: ...
    @overload
    def define(
        self, key: str, default: list[T], doc: str, **options: Unpack[FlagOptions]
    ) -> Flag[tuple[T, ...]]: ...
    @overload
    def define(
        self, key: str, default: tuple[T, ...], doc: str, **options: Unpack[FlagOptions]
    ) -> Flag[tuple[T, ...]]: ...
    @overload
    def define(self, key: str, default: T, doc: str, **options: Unpack[FlagOptions]) -> Flag[T]: ...
    def define(
        self, key: str, default: object, doc: str, *, type: object = None, **options: Unpack[FlagOptions]
    ) -> Flag[Any]:
        """Defines `flag` or `group.flag`, at any depth.

        Its type is its default's, unless `type` says otherwise.
        """
        definition = build_definition(key, type, Statement(default, doc, options, caller()))
        self._flags.add(definition)
        remember(definition)
        return Flag(key, self._flags)
