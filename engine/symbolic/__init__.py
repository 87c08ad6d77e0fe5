"""Sizes that vary from run to run, so that one compile serves many shapes.

A `Size` stands where an `int` would. Arithmetic on it builds a formula. A comparison is answered for the
inputs at hand, and leaves a guard: the plan serves other inputs only if they give the same answer. Whatever
needs a real `int` raises `SizeNeeded`, and the model is then compiled with that size fixed.

So code that knows nothing of this package is right as it stands. The functions here serve to leave fewer
guards, and each does the plain thing when it is given plain integers.
"""

from glowcfg.engine.symbolic.formulas import (
    deferred,
    fixed,
    identity,
    per_size,
    sizes_in,
    substituted,
    varies,
)
from glowcfg.engine.symbolic.guards import NO_SIZES, Guards, Valuation
from glowcfg.engine.symbolic.knowledge import Guard, SizeNeeded
from glowcfg.engine.symbolic.questions import (
    at_present,
    exact_quotient,
    is_loose,
    larger,
    nominal,
    roughly,
    same,
    settled,
    smaller,
    surely_less,
)
from glowcfg.engine.symbolic.rounding import ceil_div, round_up
from glowcfg.engine.symbolic.sizes import (
    Assumptions,
    Deferred,
    Size,
    attribute_to,
    has_sizes,
    read,
)
from glowcfg.engine.symbolic.sources import Contents, Dimension, Element, Source, number_at

__all__ = [
    "NO_SIZES",
    "Assumptions",
    "Contents",
    "Deferred",
    "Dimension",
    "Element",
    "Guard",
    "Guards",
    "Size",
    "SizeNeeded",
    "Source",
    "Valuation",
    "at_present",
    "attribute_to",
    "ceil_div",
    "deferred",
    "exact_quotient",
    "fixed",
    "has_sizes",
    "identity",
    "is_loose",
    "larger",
    "nominal",
    "number_at",
    "per_size",
    "read",
    "roughly",
    "round_up",
    "same",
    "settled",
    "sizes_in",
    "smaller",
    "substituted",
    "surely_less",
    "varies",
]
