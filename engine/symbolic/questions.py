"""Questions about sizes that leave no guard, for choices in which either answer gives a right result."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from glowcfg.engine.symbolic import polynomials
from glowcfg.engine.symbolic.polynomials import value_of
from glowcfg.engine.symbolic.sizes import Assumptions, Size

_ROUGHNESS = 4  # sizes within this factor count as alike
_NOMINAL = 64  # a short text, and about the least that an image's side can be


def _assumptions(a: int, b: int) -> Assumptions | None:
    if type(a) is Size:
        return a.assumptions
    return b.assumptions if type(b) is Size else None


def _key(number: int) -> Any:
    return (number.serial,) if type(number) is Size else number


def same(a: Any, b: Any) -> bool:
    """Whether two sizes, or tuples of them, are equal in every run. False says nothing."""
    if type(a) is tuple:
        return type(b) is tuple and len(a) == len(b) and all(map(same, a, b))
    if type(a) is not Size and type(b) is not Size:
        return bool(a == b)
    return a is b or (type(difference := a - b) is int and not difference)


def is_loose(size: int) -> bool:
    """Whether it is a multiple of a length of which 0 and 1 have not been told from the rest."""
    if type(size) is not Size or not size.assumptions.loose:
        return False
    match size.assumptions.polynomial(size):
        case [((number,), factor)]:
            return factor > 0 and number in size.assumptions.loose
    return False


def surely_less(a: int, b: int) -> bool:
    """Whether `a` is less than `b` in every run. False says nothing."""
    margin = b - a - 1
    if type(margin) is not Size:
        return margin >= 0
    answers, key = margin.assumptions.answers, (surely_less, margin.serial)
    if key not in answers:
        answers[key] = margin.assumptions.is_surely_natural(margin.polynomial)
    return bool(answers[key])


def exact_quotient(a: int, b: int) -> int | None:
    """`a // b`, if that leaves no remainder in any run. `b` is not 0."""
    if not (known := _assumptions(a, b)):
        return None if a % b else a // b
    key = exact_quotient, _key(a), _key(b)
    if key not in known.answers:
        quotient = polynomials.divide_exactly(known.polynomial(a), known.polynomial(b))
        known.answers[key] = None if quotient is None else known.size(quotient)
    answer: int | None = known.answers[key]
    return answer


def _extreme(pick: Callable[..., int], a: int, b: int) -> int:
    known = _assumptions(a, b)
    if not known:
        return pick(a, b)
    for low, high in ((a, b), (b, a)):
        if surely_less(low, high + 1):
            return low if pick is min else high
    operands = sorted(map(known.polynomial, (a, b)))
    number = known.call(pick, pick, operands)
    lows = [each for each in map(known.lowest, operands) if each is not None]
    known.bound(number, pick(lows) if len(lows) == 2 or (lows and pick is max) else None)
    return known.size(polynomials.variable(number))


def smaller(*sizes: int) -> int:
    """As `min`, which would leave a guard on which of them is the least."""
    return reduce(lambda a, b: _extreme(min, a, b), sizes)


def larger(*sizes: int) -> int:
    """As `max`, likewise."""
    return reduce(lambda a, b: _extreme(max, a, b), sizes)


def settled(size: int) -> int:
    """Its value, under a guard. That suits a count which many shapes share, as `int` does not."""
    if type(size) is not Size:
        return size
    value: int = size.assumptions.value(size.polynomial)
    size.assumptions.is_zero(size.assumptions.polynomial(size - value))
    return value


def at_present(size: int) -> int:
    """Its value for the inputs at hand, without a guard. No bit of any result may depend on it."""
    return int(size.assumptions.value(size.polynomial)) if type(size) is Size else size


def roughly(size: int) -> int:
    """A plain integer of about this size, for a cost model. Its guards allow a wide range of inputs."""
    if type(size) is not Size:
        return size
    known, key = size.assumptions, (roughly, size.serial)
    if key not in known.answers:
        polynomial = known.polynomial(size)
        sources = {number: _typical(known, number) for number in sorted(known.sources_of(polynomial))}
        known.answers[key] = max(_value_at(known, polynomial, sources), 1)
    answer: int = known.answers[key]
    return answer


def nominal(size: int) -> int:
    """As `roughly`, but the same for all inputs, and so without a guard."""
    if type(size) is not Size:
        return size
    known, polynomial = size.assumptions, size.polynomial
    return max(_value_at(known, polynomial, dict.fromkeys(known.sources_of(polynomial), _NOMINAL)), 1)


def _typical(known: Assumptions, number: int) -> int:
    """The middle of the range that a number among the inputs lies in, which is then guarded.

    The ranges end at 8, 32, 128, 512 and so on, so that most images' sides share one.
    """
    known.tighten([number])
    size, top = abs(known.size(polynomials.variable(number))), 2 * _ROUGHNESS
    while size >= top:
        top *= _ROUGHNESS
    return top // 2 if known.values[number] > 0 else -top // 2


def _value_at(known: Assumptions, polynomial: polynomials.Polynomial, sources: dict[int, int]) -> int:
    values: list[Any] = [sources.get(number) for number in range(len(known.variables))]

    def evaluate(each: polynomials.Polynomial) -> Any:
        for number in polynomials.variables(each):
            _, compute, operands = known.variables[number]
            if compute and values[number] is None:
                values[number] = compute(*map(evaluate, operands))
        return value_of(each, values)

    try:
        return int(evaluate(polynomial))
    except ArithmeticError:  # typical sizes need not suit the model
        return 1
