"""Defining one flag in one line, from any module."""

from collections.abc import Callable
from typing import Any, TypeVar, Unpack, overload

from glowcfg.composition.live import Flag, LiveFlags
from glowcfg.flags.definition import FlagOptions, Required, Statement, build_definition, caller
from glowcfg.flags.pickling import remember

T = TypeVar("T")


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
        """Defines `flag` or `group.flag`. Its type is its default's, unless `type` says otherwise."""
        definition = build_definition(key, type, Statement(default, doc, options, caller()))
        self._flags.add(definition)
        remember(definition)
        return Flag(key, self._flags)
