"""Polynomials with whole coefficients, over variables that are known by their numbers."""

from collections.abc import Iterable, Mapping, Sequence
from math import gcd, prod
from typing import Any, TypeAlias

Monomial: TypeAlias = tuple[int, ...]
"""A product of variables, in falling order. The empty one is 1."""

Polynomial: TypeAlias = tuple[tuple[Monomial, int], ...]
"""Monomials with their coefficients, the leading one first. Equal polynomials are equal tuples."""

_MAX_TERMS = 8192  # a product of sums doubles with each, and a compile that meets more fixes its sizes


def collected(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    totals: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        totals[monomial] = totals.get(monomial, 0) + coefficient
    return tuple(sorted((term for term in totals.items() if term[1]), reverse=True))


def constant(value: int) -> Polynomial:
    return (((), value),) if value else ()


def variable(number: int) -> Polynomial:
    return (((number,), 1),)


def constant_term(a: Polynomial) -> int:
    return a[-1][1] if a and not a[-1][0] else 0


def is_constant(a: Polynomial) -> bool:
    return not (a and a[0][0])


def variables(a: Polynomial) -> set[int]:
    return {number for monomial, _ in a for number in monomial}


def add(a: Polynomial, b: Polynomial) -> Polynomial:
    return collected(a + b)


def scale(a: Polynomial, factor: int) -> Polynomial:
    return collected((monomial, coefficient * factor) for monomial, coefficient in a)


def subtract(a: Polynomial, b: Polynomial) -> Polynomial:
    return add(a, scale(b, -1))


def multiply(a: Polynomial, b: Polynomial) -> Polynomial:
    if len(a) * len(b) > _MAX_TERMS:
        raise OverflowError(f"a size's formula has more than {_MAX_TERMS:,} terms")
    return collected((tuple(sorted(m + n, reverse=True)), c * d) for m, c in a for n, d in b)


def divide_exactly(a: Polynomial, b: Polynomial) -> Polynomial | None:
    """The polynomial that gives `a` when it is multiplied by `b`, if there is one."""
    quotient: Polynomial = ()
    while a:
        monomial = _without(a[0][0], b[0][0])
        if monomial is None or a[0][1] % b[0][1]:
            return None
        term = ((monomial, a[0][1] // b[0][1]),)
        quotient, a = add(quotient, term), subtract(a, multiply(term, b))
    return quotient


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for number in factors:
        if number not in rest:
            return None
        rest.remove(number)
    return tuple(rest)


def reduced(a: Polynomial, positive: Iterable[int]) -> Polynomial:
    """One with the same sign everywhere: without a common factor, or a common variable that is positive."""
    for number in positive:
        while (quotient := divide_exactly(a, variable(number))) is not None:
            a = quotient
    common = gcd(*(coefficient for _, coefficient in a))
    return tuple((monomial, coefficient // common) for monomial, coefficient in a)


def substitute(a: Polynomial, replacements: Mapping[int, Polynomial]) -> Polynomial:
    total: Polynomial = ()
    for monomial, coefficient in a:
        term = constant(coefficient)
        for number in monomial:
            term = multiply(term, replacements.get(number, variable(number)))
        total += term
    return collected(total)


def lowest_value(a: Polynomial, lows: Mapping[int, int]) -> int | None:
    """Its least value, if it plainly never falls as its variables rise from their own least values."""
    used = variables(a)
    if not used <= lows.keys():
        return None
    if all(lows[number] >= 0 for number in used) and all(factor > 0 for monomial, factor in a if monomial):
        return evaluate(a, lows)
    shifted = substitute(a, {number: add(variable(number), constant(lows[number])) for number in used})
    rises = all(coefficient > 0 for monomial, coefficient in shifted if monomial)
    return constant_term(shifted) if rises else None


def evaluate(a: Polynomial, values: Sequence[int] | Mapping[int, int]) -> int:
    return sum(coefficient * prod([values[number] for number in monomial]) for monomial, coefficient in a)


def spelled(a: Polynomial, pattern: str) -> str:
    """As Python. `pattern` makes a variable's name from its number."""
    terms = []
    for monomial, coefficient in a:
        factors = [] if coefficient == 1 and monomial else [str(coefficient)]
        terms.append("*".join([*factors, *map(pattern.format, monomial)]))
    return " + ".join(terms) or "0"


def value_of(polynomial: Polynomial, values: Sequence[Any]) -> Any:
    """A lone variable need not be a number."""
    if len(polynomial) == 1 and polynomial[0][1] == 1 and len(polynomial[0][0]) == 1:
        return values[polynomial[0][0][0]]
    return evaluate(polynomial, values)
