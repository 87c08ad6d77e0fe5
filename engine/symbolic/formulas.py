"""Sizes inside other values, and plain functions that are put off until the sizes are known."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, ParamSpec, TypeAlias, TypeVar, cast

from glowcfg.engine.symbolic import polynomials
from glowcfg.engine.symbolic.sizes import Assumptions, Deferred, Size

_ParametersT = ParamSpec("_ParametersT")
_ValueT = TypeVar("_ValueT")
_Filler: TypeAlias = Callable[[Iterator[Any]], Any]


@cache
def _member_names(kind: Any) -> tuple[str, ...]:
    """Those of a record that is compared by them, as a type or a window is."""
    is_record = kind.__eq__ is not object.__eq__ and is_dataclass(kind)
    return tuple(each.name for each in fields(kind)) if is_record else ()


def _members(value: Any) -> dict[Any, Any]:
    kind: Any = type(value)
    return {name: getattr(value, name) for name in _member_names(kind)}


def sizes_in(value: object) -> Iterator[Size | Deferred]:
    """All that varies within a number, a tuple or a record."""
    if isinstance(value, Size):
        if isinstance(number := value + 0, Size):  # a guard may have settled it since
            yield number
    elif isinstance(value, Deferred):
        yield value
    elif type(value) is not int:
        for member in value if isinstance(value, tuple) else _members(value).values():
            if type(member) is not int:
                yield from sizes_in(member)


def varies(*values: object) -> bool:
    return next(sizes_in(values), None) is not None


def substituted(value: _ValueT, lookup: Callable[[Any], Any]) -> _ValueT:
    """A copy, with `lookup(size)` for each size within it."""
    if type(value) is int:
        return value
    if isinstance(value, Size | Deferred):
        return cast(_ValueT, lookup(value))
    if isinstance(value, tuple):
        members = [substituted(member, lookup) for member in value]
        return cast(_ValueT, tuple(members) if type(value) is tuple else type(value)(*members))
    if named := _members(value):
        changes = {name: substituted(member, lookup) for name, member in named.items()}
        return cast(_ValueT, replace(cast(Any, value), **changes))
    return value


def identity(value: object) -> Hashable:
    """A key for a cache. Values with equal keys are equal at all sizes; the reverse need not hold."""
    return substituted(value, _identity)


def _identity(size: Size | Deferred) -> Hashable:
    number = size + 0 if isinstance(size, Size) else size
    return (number.assumptions.serial, number.polynomial) if isinstance(number, Size | Deferred) else number


def _put_off(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Assumptions, int]:
    operands: list[Size | Deferred] = []

    def mark(size: Size | Deferred) -> object:
        number = size + 0 if isinstance(size, Size) else size
        if not isinstance(number, Size | Deferred):
            return number
        operands.append(number)
        return number

    arguments = substituted(arguments, mark)
    assumptions, key = operands[0].assumptions, (function, identity(arguments))
    is_flat = len(operands) == len(arguments) and all(
        a is b for a, b in zip(operands, arguments, strict=True)
    )
    compute = function if is_flat else _Call(function, arguments)
    return assumptions, assumptions.call(key, compute, [each.polynomial for each in operands])


class _Call:
    """A function of the values of the sizes that lie within some arguments. It runs for each new shape."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._function, self._arguments = function, arguments
        self._fill: _Filler | None = None  # made on first use, since most of these are duplicates

    def __call__(self, *values: Any) -> Any:
        fill = self._fill = self._fill or _filler(self._arguments)
        return self._function(*(fill(iter(values)) if fill else self._arguments))


def _filler(value: Any) -> _Filler | None:
    """What makes a copy with the next values in place of its sizes. None if it holds no size."""
    if isinstance(value, Size | Deferred):
        return next
    members: Mapping[Any, Any] = dict(enumerate(value)) if isinstance(value, tuple) else _members(value)
    fillers = [(key, fill) for key, member in members.items() if (fill := _filler(member))]

    def fill_tuple(values: Iterator[Any]) -> Any:
        copy = list(value)
        for at, fill in fillers:
            copy[at] = fill(values)
        return tuple(copy) if type(value) is tuple else type(value)(*copy)

    def fill_record(values: Iterator[Any]) -> Any:
        return replace(value, **{name: fill(values) for name, fill in fillers})

    if not fillers:
        return None
    return fill_tuple if isinstance(value, tuple) else fill_record


def deferred(function: Callable[..., _ValueT], *arguments: Any) -> _ValueT | Deferred:
    """`function(*arguments)`, now or else for each set of sizes. It must depend on nothing else.

    The arguments are hashable, and may hold sizes and other deferred values.
    """
    if varies(arguments):
        return Deferred(*_put_off(function, arguments))
    return function(*substituted(arguments, int))


def per_size(function: Callable[_ParametersT, int]) -> Callable[_ParametersT, int]:
    """Makes a function that gives an integer take sizes, without a guard for any of its decisions.

    It is called with plain integers for each set of sizes, as by `deferred`.
    """

    def general(*arguments: Any) -> int:
        if not varies(arguments):
            return cast(Callable[..., int], function)(*substituted(arguments, int))
        assumptions, number = _put_off(function, arguments)
        return assumptions.size(polynomials.variable(number))

    return cast(Callable[_ParametersT, int], general)


def fixed(value: _ValueT) -> _ValueT:
    """The same in plain integers. It raises `SizeNeeded` if any size within it varies."""
    return substituted(value, int)
