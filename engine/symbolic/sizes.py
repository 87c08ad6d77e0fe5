"""An integer that carries its formula, and the compile that it belongs to."""

import operator
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from numbers import Integral, Number
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from glowcfg.engine.symbolic import polynomials
from glowcfg.engine.symbolic.knowledge import Knowledge, SizeVariable
from glowcfg.engine.symbolic.polynomials import Polynomial
from glowcfg.engine.symbolic.sources import Source

if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object  # a real subclass of int would give its value away, to C code that never asks


_active: ContextVar["Assumptions | None"] = ContextVar("assumptions", default=None)
_serials = count()


def attribute_to(subject: object) -> None:
    """Names the node that is being worked on, as text or by its `label`, for the report on recompiling."""
    if assumptions := _active.get():
        assumptions.subject = subject


def has_sizes() -> bool:
    """Whether this thread is in a compile in which some size varies."""
    return (assumptions := _active.get()) is not None and assumptions.has_sizes


def read(source: Source, value: int, *, is_fixed: bool = False, is_loose: bool = False) -> int:
    """A number among the inputs, which varies if the compile in progress lets it."""
    assumptions = _active.get()
    return assumptions.read(source, value, is_fixed=is_fixed, is_loose=is_loose) if assumptions else value


class Assumptions(Knowledge):
    """The knowledge of one compile, with the sizes that stand for its polynomials. One thread uses it."""

    def __init__(self, fixed: Collection[Source] | None = ()) -> None:
        """The `fixed` sources are read as plain integers. None fixes all."""
        super().__init__()
        self.serial, self.fixed = next(_serials), fixed
        self.has_sizes = False
        self._sizes: dict[Polynomial, Size] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Afterwards no guard may be added, since nothing would check it."""
        token = _active.set(self)
        try:
            yield
        finally:
            self._is_open, self.subject = False, ""
            _active.reset(token)

    def read(self, source: Source, value: int, *, is_fixed: bool = False, is_loose: bool = False) -> int:
        """The size that stands for a number among the inputs.

        0 and 1 mean too much to vary, so each gets a compile of its own. For a length that `is_loose`, that
        waits until something asks what it equals, which an embedding bag never does.
        """
        number = self.number_of(source, SizeVariable(source), lambda: value)
        variable = polynomials.variable(number)
        is_fixed = is_fixed or self.fixed is None or source in self.fixed
        if is_fixed or (-2 < value < 2 and not is_loose):
            self.guard(variable + polynomials.constant(-value), "==", is_about_0_or_1=not is_fixed)
            return value
        size, self.has_sizes = self.size(variable), True
        if is_loose:
            self.loose.add(number)
            self.bound(number, 0)
        else:
            beyond_1 = self.polynomial(size - 2 if value > 0 else -2 - size)
            self.is_natural(beyond_1, is_about_0_or_1=True)
        return size

    def size(self, polynomial: Polynomial) -> int:
        polynomial = self.simplified(polynomial)
        if polynomials.is_constant(polynomial):
            return polynomials.constant_term(polynomial)
        if polynomial not in self._sizes:
            self._sizes[polynomial] = Size(self, polynomial, len(self._sizes))
        return self._sizes[polynomial]

    def polynomial(self, number: int) -> Polynomial:
        if type(number) is not Size:
            return polynomials.constant(int(number))
        if number.assumptions is not self:
            raise RuntimeError("a size of one compile has reached another")
        return self.simplified(number.polynomial)


def _operation(
    plain: Callable[[Any, Any], Any], general: Callable[[Assumptions, Polynomial, Polynomial], Any]
) -> Callable[["Size", Any], Any]:
    def method(self: "Size", other: Any) -> Any:
        kind = type(other)
        if kind is Size:
            key: Hashable = general, self.serial, None, other.serial
        elif kind is int or isinstance(other, Integral):
            key = general, self.serial, other
        elif isinstance(other, Number | np.ndarray | np.generic):
            return plain(self.__index__(), other)
        else:
            return NotImplemented
        assumptions = self.assumptions
        answer = assumptions.answers.get(key)
        if answer is None:
            answer = general(assumptions, assumptions.polynomial(self), assumptions.polynomial(other))
            answer = assumptions.answers[key] = assumptions.size(answer) if type(answer) is tuple else answer
        return answer

    return method


def _both_ways(
    plain: Callable[[Any, Any], Any], general: Callable[[Assumptions, Polynomial, Polynomial], Any]
) -> tuple[Any, Any]:
    mirrored = _operation(lambda a, b: plain(b, a), lambda known, a, b: general(known, b, a))
    return _operation(plain, general), mirrored


def _remainder(known: Assumptions, a: Polynomial, b: Polynomial) -> Polynomial:
    return polynomials.subtract(a, polynomials.multiply(known.floor_divide(a, b), b))


def _is_at_least(known: Assumptions, a: Polynomial, b: Polynomial) -> bool:
    return known.is_natural(polynomials.subtract(a, b))


def _is_equal(known: Assumptions, a: Polynomial, b: Polynomial) -> bool:
    return known.is_zero(polynomials.subtract(a, b))


def _on_plain_integer(function: Callable[..., Any]) -> tuple[Any, Any]:
    return lambda self, other: function(int(self), other), lambda self, other: function(other, int(self))


class Size(_Integer):
    """An integer that may be another in the next run. Only `Assumptions` makes one."""

    __array_priority__ = 100  # so that NumPy's integers leave arithmetic to us

    def __init__(self, assumptions: Assumptions, polynomial: Polynomial, serial: int) -> None:
        self.assumptions, self.polynomial, self.serial = assumptions, polynomial, serial

    if TYPE_CHECKING:

        def __new__(cls, assumptions: Assumptions, polynomial: Polynomial, serial: int) -> "Size": ...

    __add__, __radd__ = _both_ways(operator.add, lambda _, a, b: polynomials.add(a, b))
    __sub__, __rsub__ = _both_ways(operator.sub, lambda _, a, b: polynomials.subtract(a, b))
    __mul__, __rmul__ = _both_ways(operator.mul, lambda _, a, b: polynomials.multiply(a, b))
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv, Assumptions.floor_divide)
    __mod__, __rmod__ = _both_ways(operator.mod, _remainder)
    __ge__, __le__ = _both_ways(operator.ge, _is_at_least)
    __lt__, __gt__ = _both_ways(operator.lt, lambda known, a, b: not _is_at_least(known, a, b))
    __eq__ = _operation(operator.eq, _is_equal)
    __ne__ = _operation(operator.ne, lambda known, a, b: not _is_equal(known, a, b))
    __truediv__, __rtruediv__ = _on_plain_integer(operator.truediv)
    __pow__, __rpow__ = _on_plain_integer(operator.pow)
    __and__, __rand__ = _on_plain_integer(operator.and_)
    __or__, __ror__ = _on_plain_integer(operator.or_)

    def __neg__(self) -> int:
        return cast(int, 0 - self)

    def __abs__(self) -> int:
        return self if self >= 0 else -self

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __index__(self) -> int:
        number: int = self + 0
        if type(number) is Size:
            raise self.assumptions.needed(number.polynomial)
        return number

    def __hash__(self) -> int:
        """A set would not ask whether two sizes are equal unless their hashes were."""
        return hash(self.__index__())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.__index__(), dtype)

    def __repr__(self) -> str:
        """The formula, and never the value, since text may serve as a key."""
        if type(number := self + 0) is not Size:
            return repr(number)
        return f"<{polynomials.spelled(number.polynomial, 'v{}')} of {self.assumptions.serial}>"

    def __format__(self, specification: str) -> str:
        """With a specification, as in `f"{size:,}"`, it is the present value, for people to read."""
        return format(self.assumptions.value(self.polynomial), specification) if specification else repr(self)


class Deferred:
    """Anything but an integer that is worked out anew for each set of sizes, such as a table."""

    def __init__(self, assumptions: Assumptions, number: int) -> None:
        self.assumptions, self.polynomial = assumptions, polynomials.variable(number)

    def __bool__(self) -> bool:
        raise self.assumptions.needed(self.polynomial)

    __int__ = __float__ = __bool__
