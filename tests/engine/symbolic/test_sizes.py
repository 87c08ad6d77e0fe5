"""Wherever its guards hold, a computation on sizes gives what it gives on plain integers."""

import operator
import random
from itertools import product

import numpy as np
import pytest

from glowcfg.engine import symbolic
from glowcfg.engine.symbolic import Assumptions, Dimension, Guards, SizeNeeded, Valuation

_ARITHMETIC = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod),
    *(min, max, symbolic.smaller, symbolic.larger, symbolic.per_size(operator.xor)),
    lambda a, b: -(-a // b),
    lambda a, b: abs(a),
    lambda a, b: a * b // b,
    lambda a, b: symbolic.settled(a // 8),
]
_QUESTIONS = [operator.eq, operator.ne, operator.lt, operator.ge]


def computed(seed, sizes):
    """A random program with branches. It gives every number that it made, and claims that must be true."""
    choose, claims = random.Random(seed), []
    numbers = [*sizes, choose.randint(-3, 9), choose.randint(1, 5)]
    for _ in range(7):
        a, b, c, d = choose.choices(numbers, k=4)
        first, second = choose.choices(_ARITHMETIC, k=2)
        branches, question = choose.random() < 0.25, choose.choice(_QUESTIONS)
        try:
            numbers.append((first if branches and question(c, d) else second)(a, b))
        except ZeroDivisionError:
            numbers.append(7)
        claims += [(operator.eq, a, b)] if symbolic.same(a, b) else []
        claims += [(operator.lt, a, b)] if symbolic.surely_less(a, b) else []
    return tuple(numbers), claims


def recorded(work, *values):
    assumptions = Assumptions()
    with assumptions.recording():
        result = work([symbolic.read(Dimension("x", axis), value) for axis, value in enumerate(values)])
    return result, Guards(assumptions)


def test_random_programs_agree_with_plain_integers():
    reused = 0
    for seed in range(250):
        first = random.Random(seed).choices(range(8), k=3)
        (numbers, claims), guards = recorded(lambda sizes, seed=seed: computed(seed, sizes), *first)
        assert isinstance(guards.check({"x": first}, {}), Valuation)
        for shape in product((0, 1, 2, 3, 4, 6, 17), repeat=3):
            if isinstance(sizes := guards.check({"x": shape}, {}), Valuation):
                assert sizes.of(numbers) == computed(seed, shape)[0], (seed, shape)
                assert all(holds(*sizes.of((a, b))) for holds, a, b in claims), (seed, shape)
                reused += 1
    assert reused > 5000


@pytest.mark.parametrize(
    "escape",
    [
        *(int, float, range, hash, np.zeros, np.asarray),
        *(lambda n: n / 2, lambda n: n * 0.5, lambda n: n < 2.5, lambda n: [0] * n),
        *(lambda n: np.ones(2) * n, lambda n: np.array([n, 1]), lambda n: np.array([n], np.int64)),
    ],
)
def test_no_value_escapes_unseen(escape):
    with pytest.raises(SizeNeeded) as found:
        recorded(lambda sizes: escape(sizes[1] // 2 + 1), 5, 6)
    assert found.value.sources == {Dimension("x", 1)}


def test_text_holds_no_value():
    texts, _ = recorded(lambda sizes: f"{sizes[0]} {sizes!r} {sizes[0]!s}", 987654)
    assert "987654" not in texts


def test_nothing_may_be_asked_once_the_guards_are_settled():
    [size], _ = recorded(lambda sizes: sizes, 5)
    with pytest.raises(RuntimeError, match="after its compile had ended"):
        assert size < 9
