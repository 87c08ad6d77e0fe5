"""An integer that carries its formula, and the record of all that a compile assumed about such integers."""

import operator
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from math import gcd
from numbers import Integral, Number
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, cast

import numpy as np

from glowcfg.engine.symbolic import polynomials
from glowcfg.engine.symbolic.polynomials import Polynomial
from glowcfg.engine.symbolic.sources import Source

Relation: TypeAlias = Literal["==", "!=", ">="]

if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object  # a real subclass of int would give its value away, to C code that never asks


class SizeNeeded(Exception):
    """Some code needs a plain integer. The compile must start again, with these sources fixed."""

    def __init__(self, sources: frozenset[Source], subject: str) -> None:
        super().__init__(f"{subject or 'the partitioner'} needs its sizes to be fixed")
        self.sources, self.subject = sources, subject


class SizeVariable(NamedTuple):
    """Either a number that is read from a `source` among the inputs, or `compute(*operands)`."""

    source: Source | None = None
    compute: Callable[..., Any] | None = None
    operands: tuple[Polynomial, ...] = ()


class Guard(NamedTuple):
    """The polynomial stands in this relation to 0."""

    polynomial: Polynomial
    relation: Relation
    subject: str  # the node that asked
    variables: int  # how many there were by then
    is_about_0_or_1: bool = False  # whether it only keeps those values of a size apart from the rest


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


class Assumptions:
    """The variables and guards of one compile. One thread uses it."""

    def __init__(self, fixed: Collection[Source] | None = ()) -> None:
        """The `fixed` sources are read as plain integers. None fixes all."""
        self.serial, self.fixed = next(_serials), fixed
        self.has_sizes = False
        self.variables: list[SizeVariable] = []
        self.values: list[Any] = []  # of the variables, for the inputs at hand
        self.guards: dict[tuple[Polynomial, Relation], Guard] = {}
        self.subject: object = ""
        self.answers: dict[Hashable, Any] = {}  # most questions are asked thousands of times
        self.loose: set[int] = set()  # the variables that may still be 0 or 1
        self._numbers: dict[Hashable, int] = {}
        self._sizes: dict[Polynomial, Size] = {}
        self._lows: dict[int, int] = {}
        self._replacements: dict[int, Polynomial] = {}  # for variables that a guard made equal to others
        self._is_open = True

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
        number = self._number(source, SizeVariable(source), lambda: value)
        variable = polynomials.variable(number)
        is_fixed = is_fixed or self.fixed is None or source in self.fixed
        if is_fixed or (-2 < value < 2 and not is_loose):
            self._guard(variable + polynomials.constant(-value), "==", is_about_0_or_1=not is_fixed)
            return value
        size, self.has_sizes = self.size(variable), True
        if is_loose:
            self.loose.add(number)
            self.bound(number, 0)
        else:
            beyond_1 = self.polynomial(size - 2 if value > 0 else -2 - size)
            self.is_natural(beyond_1, is_about_0_or_1=True)
        return size

    def tighten(self, numbers: Collection[int]) -> None:
        """From now on, each of these that was loose is 0, or is 1, or is 2 or more."""
        for number in sorted(self.loose.intersection(numbers)):
            self.loose.remove(number)
            self.answers.clear()
            size, value = self.size(polynomials.variable(number)), self.values[number]
            if value < 2:
                self.is_zero(self.polynomial(size - value))
            else:
                self.is_natural(self.polynomial(size - 2))

    def call(self, key: Hashable, compute: Callable[..., Any], operands: Sequence[Polynomial]) -> int:
        """The number of the variable that is `compute(*operands)`. `key` must identify `compute`."""
        variable = SizeVariable(None, compute, tuple(operands))
        return self._number((key, *operands), variable, lambda: compute(*map(self.value, operands)))

    def _number(self, key: Hashable, variable: SizeVariable, value: Callable[[], Any]) -> int:
        if key not in self._numbers:
            self._require_open()
            self.values.append(value())
            self.variables.append(variable)
            self._numbers[key] = len(self.variables) - 1
        return self._numbers[key]

    def size(self, polynomial: Polynomial) -> int:
        polynomial = self._simplified(polynomial)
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
        return self._simplified(number.polynomial)

    def _simplified(self, polynomial: Polynomial) -> Polynomial:
        if self._replacements.keys().isdisjoint(polynomials.variables(polynomial)):
            return polynomial
        return polynomials.substitute(polynomial, self._replacements)

    def value(self, polynomial: Polynomial) -> Any:
        """For the inputs at hand. Nothing that decides a result may depend on it without a guard."""
        return value_of(polynomial, self.values)

    def lowest(self, polynomial: Polynomial) -> int | None:
        """A bound that the guards so far prove."""
        return polynomials.lowest_value(polynomial, self._lows)

    def bound(self, number: int, low: int | None) -> None:
        """Notes that a variable is never less than `low`."""
        if low is not None and low > self._lows.get(number, low - 1):
            self._lows[number] = low

    def is_surely_natural(self, polynomial: Polynomial) -> bool:
        low = self.lowest(polynomial)
        return low is not None and low >= 0

    def is_natural(self, polynomial: Polynomial, *, is_about_0_or_1: bool = False) -> bool:
        """Whether it is 0 or more."""
        answer: bool = self.value(polynomial) >= 0
        holding = polynomial if answer else polynomials.subtract(polynomials.constant(-1), polynomial)
        if not self.is_surely_natural(holding):
            self._guard(holding := self._reduced(holding), ">=", is_about_0_or_1=is_about_0_or_1)
            (monomial, factor), rest = holding[0], holding[1:]
            if len(monomial) == 1 and factor > 0 and polynomials.is_constant(rest):
                self.bound(monomial[0], -(polynomials.constant_term(rest) // factor))
        return answer

    def is_zero(self, polynomial: Polynomial) -> bool:
        if self.loose and not self._equates_loose_sizes(polynomial):
            self.tighten(polynomials.variables(polynomial))
            polynomial = self._simplified(polynomial)
        if polynomials.is_constant(polynomial):
            return not polynomial
        polynomial = self._reduced(polynomial)
        if self.value(polynomial) == 0:
            self._guard(polynomial, "==")
            self._eliminate(polynomial)
            return True
        if not any((self.lowest(polynomials.scale(polynomial, sign)) or 0) > 0 for sign in (1, -1)):
            self._guard(polynomial, "!=")
        return False

    def _equates_loose_sizes(self, polynomial: Polynomial) -> bool:
        """As a bag's indices and weights must be."""
        factors = [
            factor for monomial, factor in polynomial if len(monomial) == 1 and monomial[0] in self.loose
        ]
        return len(polynomial) == 2 and sorted(factors) == [-1, 1] and self.value(polynomial) == 0

    def _reduced(self, polynomial: Polynomial) -> Polynomial:
        positive = (each for each in polynomials.variables(polynomial) if self._lows.get(each, 0) > 0)
        return polynomials.reduced(polynomial, positive)

    def _guard(self, polynomial: Polynomial, relation: Relation, *, is_about_0_or_1: bool = False) -> None:
        if (polynomial, relation) not in self.guards:
            self._require_open()
            self.guards[polynomial, relation] = Guard(
                polynomial, relation, self._asker, len(self.variables), is_about_0_or_1
            )

    def _eliminate(self, zero: Polynomial) -> None:
        """Writes one variable in terms of the others from now on, as a sum rather than a difference."""
        solutions = []
        for monomial, factor in zero:
            rest = polynomials.scale(polynomials.subtract(zero, ((monomial, factor),)), -factor)
            if len(monomial) == 1 and abs(factor) == 1 and monomial[0] not in polynomials.variables(rest):
                solutions.append((monomial[0], rest))
        if solutions:
            number, rest = min(solutions, key=lambda each: any(factor < 0 for _, factor in each[1]))
            earlier = self._replacements.items()
            self._replacements = {key: polynomials.substitute(old, {number: rest}) for key, old in earlier}
            self._replacements[number] = rest
            self.answers.clear()

    def floor_divide(self, a: Polynomial, b: Polynomial) -> Polynomial:
        if self.is_zero(b):
            raise ZeroDivisionError("integer division or modulo by zero")
        if (quotient := polynomials.divide_exactly(a, b)) is not None:
            return quotient
        if not polynomials.is_constant(b):
            number = self.call("//", operator.floordiv, [a, b])
            self.bound(number, 0 if self.is_surely_natural(a) and self.is_surely_natural(b) else None)
            return polynomials.variable(number)
        if (divisor := polynomials.constant_term(b)) < 0:
            return self.floor_divide(polynomials.scale(a, -1), polynomials.constant(-divisor))
        if a[0][1] < 0:  # the same quotient, as that of a positive number rounded up
            opposite = polynomials.subtract(polynomials.constant(divisor - 1), a)
            return polynomials.scale(self.floor_divide(opposite, b), -1)
        return self._divided(a, divisor)

    def _divided(self, a: Polynomial, divisor: int) -> Polynomial:
        """Takes out the terms that divide, so that equal quotients are more often spelled alike."""
        whole = polynomials.collected((m, c // divisor) for m, c in a if not m or c % divisor == 0)
        rest = polynomials.subtract(a, polynomials.scale(whole, divisor))
        if polynomials.is_constant(rest):
            return whole
        common = gcd(divisor, *(c for m, c in rest if m))
        rest, divisor = polynomials.collected((m, c // common) for m, c in rest), divisor // common
        number = self.call("//", operator.floordiv, [rest, polynomials.constant(divisor)])
        self.bound(number, None if (low := self.lowest(rest)) is None else low // divisor)
        return polynomials.add(whole, polynomials.variable(number))

    def sources_of(self, polynomial: Polynomial) -> set[int]:
        """The variables behind it that are read from the inputs."""
        found = polynomials.variables(polynomial)
        for number in range(max(found, default=-1), -1, -1):
            if number in found:
                found.update(*map(polynomials.variables, self.variables[number].operands))
        return {number for number in found if not self.variables[number].compute}

    def needed(self, polynomial: Polynomial) -> SizeNeeded:
        sources = (self.variables[number].source for number in self.sources_of(polynomial))
        return SizeNeeded(frozenset(filter(None, sources)), self._asker)

    @property
    def _asker(self) -> str:
        return str(getattr(self.subject, "label", self.subject))

    def _require_open(self) -> None:
        if not self._is_open:
            raise RuntimeError("a size was asked about after its compile had ended")


def value_of(polynomial: Polynomial, values: Sequence[Any]) -> Any:
    """A lone variable need not be a number."""
    if len(polynomial) == 1 and polynomial[0][1] == 1 and len(polynomial[0][0]) == 1:
        return values[polynomial[0][0][0]]
    return polynomials.evaluate(polynomial, values)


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
