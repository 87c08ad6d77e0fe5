"""Checking a compile's guards against new inputs, and working out its sizes for them.

Both are done for each new shape, so they are turned into Python functions once. The text of those holds
only numbers that were computed here, and nothing from a model.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from glowcfg.engine.symbolic import polynomials
from glowcfg.engine.symbolic.formulas import substituted
from glowcfg.engine.symbolic.knowledge import Guard
from glowcfg.engine.symbolic.polynomials import value_of
from glowcfg.engine.symbolic.sizes import Assumptions, Deferred, Size
from glowcfg.engine.symbolic.sources import Dimension, Shapes, Values, number_at
from glowcfg.errors import Error

_ValueT = TypeVar("_ValueT")


def _function(parameters: str, lines: Sequence[str], **names: object) -> Callable[..., Any]:
    namespace: dict[str, Any] = dict(names)
    exec("\n    ".join([f"def function({parameters}):", *lines]), namespace)
    function: Callable[..., Any] = namespace.pop("function")
    return function


def _spelled(polynomial: polynomials.Polynomial) -> str:
    return polynomials.spelled(polynomial, "v[{}]")


class Valuation:
    """The values of a compile's variables, for one set of inputs."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = values

    def of(self, value: _ValueT) -> _ValueT:
        """A size, or a tuple or record that holds some, in plain integers."""
        return substituted(value, lambda size: value_of(size.polynomial, self.values))

    def table_bytes(self) -> int:
        """The memory of the arrays that were worked out for these sizes."""
        return sum({id(each): each.nbytes for each in self.values if type(each) is np.ndarray}.values())

    @staticmethod
    def reader(sizes: Sequence[int | Deferred]) -> Callable[["Valuation"], list[Any]]:
        """A quicker way to `of`, for a list that is asked for again and again."""
        if not any(isinstance(each, Size | Deferred) for each in sizes):
            return lambda _: list(sizes)
        texts = (
            _spelled(each.polynomial) if isinstance(each, Size | Deferred) else str(int(each))
            for each in sizes
        )
        return _function("sizes", ["v = sizes.values", f"return [{', '.join(texts)}]"])


NO_SIZES = Valuation(())


class Guards:
    """Tells the inputs for which a compile would have gone just as it did."""

    def __init__(self, assumptions: Assumptions) -> None:
        variables, self._guards = assumptions.variables, list(assumptions.guards.values())
        self.sources = [each.source for each in variables if each.source]
        checks: dict[int, list[str]] = {}
        for index, guard in enumerate(self._guards):
            line = f"if not {_spelled(guard.polynomial)} {guard.relation} 0: return {index}"
            checks.setdefault(guard.variables, []).append(line)
        # A variable is computed only once all the guards that came before it hold.
        lines = [f"v = [0] * {len(variables)}"]
        for number, (source, _, operands) in enumerate(variables):
            if isinstance(source, Dimension):
                lines.append(f"v[{number}] = shapes[f[{number}].input][{source.axis}]")
            elif source:
                lines.append(f"v[{number}] = number_at(f[{number}], shapes, values)")
            else:
                lines.append(f"v[{number}] = f[{number}]({', '.join(map(_spelled, operands))})")
            lines += checks.get(number + 1, [])
        makers = [each.source or each.compute for each in variables]
        self._check = _function("shapes, values", [*lines, "return v"], f=makers, number_at=number_at)

    def check(self, shapes: Shapes, values: Values) -> Valuation | Guard | None:
        """The sizes; or the first guard that fails; or None if the sizes cannot even be worked out."""
        try:
            outcome = self._check(shapes, values)
        except (ArithmeticError, LookupError, ValueError, Error):
            return None
        return self._guards[outcome] if isinstance(outcome, int) else Valuation(outcome)
