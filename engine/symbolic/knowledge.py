"""What a compile knows about its variables, as polynomials, and the guards that it took to know it."""

import operator
from collections.abc import Callable, Collection, Hashable, Sequence
from math import gcd
from typing import Any, Literal, NamedTuple, TypeAlias

from glowcfg.engine.symbolic import polynomials
from glowcfg.engine.symbolic.polynomials import Polynomial, value_of
from glowcfg.engine.symbolic.sources import Source

Relation: TypeAlias = Literal["==", "!=", ">="]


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


class Knowledge:
    """Answers questions for the inputs at hand. An answer that does not follow from others leaves a guard."""

    def __init__(self) -> None:
        self.variables: list[SizeVariable] = []
        self.values: list[Any] = []  # of the variables, for the inputs at hand
        self.guards: dict[tuple[Polynomial, Relation], Guard] = {}
        self.subject: object = ""
        self.answers: dict[Hashable, Any] = {}  # most questions are asked thousands of times
        self.loose: set[int] = set()  # the variables that may still be 0 or 1
        self._numbers: dict[Hashable, int] = {}
        self._lows: dict[int, int] = {}
        self._replacements: dict[int, Polynomial] = {}  # for variables that a guard made equal to others
        self._is_open = True

    def tighten(self, numbers: Collection[int]) -> None:
        """From now on, each of these that was loose is 0, or is 1, or is 2 or more."""
        for number in sorted(self.loose.intersection(numbers)):
            self.loose.remove(number)
            self.answers.clear()
            value = self.values[number]
            excess = self.simplified(polynomials.variable(number) + polynomials.constant(-min(value, 2)))
            if value < 2:
                self.is_zero(excess)
            else:
                self.is_natural(excess)

    def call(self, key: Hashable, compute: Callable[..., Any], operands: Sequence[Polynomial]) -> int:
        """The number of the variable that is `compute(*operands)`. `key` must identify `compute`."""
        variable = SizeVariable(None, compute, tuple(operands))
        return self.number_of((key, *operands), variable, lambda: compute(*map(self.value, operands)))

    def number_of(self, key: Hashable, variable: SizeVariable, value: Callable[[], Any]) -> int:
        if key not in self._numbers:
            self._require_open()
            self.values.append(value())
            self.variables.append(variable)
            self._numbers[key] = len(self.variables) - 1
        return self._numbers[key]

    def simplified(self, polynomial: Polynomial) -> Polynomial:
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
            self.guard(holding := self._reduced(holding), ">=", is_about_0_or_1=is_about_0_or_1)
            (monomial, factor), rest = holding[0], holding[1:]
            if len(monomial) == 1 and factor > 0 and polynomials.is_constant(rest):
                self.bound(monomial[0], -(polynomials.constant_term(rest) // factor))
        return answer

    def is_zero(self, polynomial: Polynomial) -> bool:
        if self.loose and not self._equates_loose_sizes(polynomial):
            self.tighten(polynomials.variables(polynomial))
            polynomial = self.simplified(polynomial)
        if polynomials.is_constant(polynomial):
            return not polynomial
        polynomial = self._reduced(polynomial)
        if self.value(polynomial) == 0:
            self.guard(polynomial, "==")
            self._eliminate(polynomial)
            return True
        if not any((self.lowest(polynomials.scale(polynomial, sign)) or 0) > 0 for sign in (1, -1)):
            self.guard(polynomial, "!=")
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

    def guard(self, polynomial: Polynomial, relation: Relation, *, is_about_0_or_1: bool = False) -> None:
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
