"""Compiling for as many shapes at once as a model allows.

The first attempt lets every open dimension vary. If some node needs a plain number, the next attempt fixes
the sizes behind it, and at worst all. Each attempt is a function of the inputs alone, and a plan keeps the
guards of every attempt that led to it. So the plan that serves a request is the one that would have been
compiled for it, and its result does not depend on what ran before.
"""

from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from glowcfg.engine import ir, symbolic
from glowcfg.engine.ir import Array, Dims, TensorSpec
from glowcfg.engine.journal import Journal
from glowcfg.engine.runtime.requests.inputs import is_static
from glowcfg.engine.symbolic import Assumptions, Guard, Guards, SizeNeeded, Source, Valuation

_ResultT = TypeVar("_ResultT")
_MAX_LESSONS = 64


class Lesson(NamedTuple):
    """An attempt that failed, as it will again for any inputs that pass its guards."""

    layout: Hashable
    fixed: frozenset[Source]
    guards: Guards
    needed: frozenset[Source] | None  # None if all
    cause: str


@dataclass(frozen=True)
class Reach:
    """The inputs that a compile serves."""

    layout: Hashable
    guards: Guards
    lessons: Sequence[Lesson]
    shaping: frozenset[str]  # the inputs for whose very values it was compiled
    cause: str  # why any size is fixed that the model leaves open

    def sizes_for(self, shapes: Mapping[str, Dims], values: Mapping[str, Array]) -> Valuation | None:
        """For inputs of its layout. None if it does not serve them."""
        sizes = self.guards.check(shapes, values)
        if not isinstance(sizes, Valuation):
            return None
        return sizes if all(_holds(each, shapes, values) for each in self.lessons) else None

    def objection(self, shapes: Mapping[str, Dims], values: Mapping[str, Array]) -> str:
        """Why it does not serve them. Empty if that is only to be expected."""
        failed = self.guards.check(shapes, values)
        if isinstance(failed, Guard) and failed.is_about_0_or_1:
            return ""
        if isinstance(failed, Guard) and failed.subject:
            return f"{failed.subject} is compiled differently for other sizes or values"
        return self.cause


class Generalized(NamedTuple, Generic[_ResultT]):
    result: _ResultT
    reach: Reach
    sizes: Valuation  # for the inputs that it was compiled for


def _holds(lesson: Lesson, shapes: Mapping[str, Dims], values: Mapping[str, Array]) -> bool:
    return isinstance(lesson.guards.check(shapes, values), Valuation)


class Generalizer:
    """Serves one graph. It remembers failed attempts, so as not to repeat them for each shape."""

    def __init__(self, specs: Mapping[str, TensorSpec], journal: Journal, why_fixed: str) -> None:
        """`why_fixed` is empty unless the settings allow no size to vary."""
        self._specs, self._journal, self._why_fixed = specs, journal, why_fixed
        self._is_open = not all(spec.optional or is_static({name: spec}) for name, spec in specs.items())
        self._lessons: deque[Lesson] = deque(maxlen=_MAX_LESSONS)
        self.exact: Mapping[str, Dims] | None = None  # shapes that the user named, in which nothing varies

    def layout_of(self, shapes: Mapping[str, Dims]) -> Hashable:
        """Which inputs are given, their ranks, and whether they are the exact ones."""
        return *shapes, *map(len, shapes.values()), shapes == self.exact

    def compile(
        self,
        types: Mapping[str, ir.Type],
        values: Mapping[str, Array],
        work: Callable[[Mapping[str, ir.Type]], _ResultT],
    ) -> Generalized[_ResultT]:
        """Calls `work` with types like these, in which as many sizes vary as it can take."""
        shapes = {name: each.dims for name, each in types.items()}
        layout, effects = self.layout_of(shapes), dict(self._journal.effects)
        fixed: frozenset[Source] | None = None if self._why_fixed else frozenset()
        if fixed is not None and shapes == self.exact:
            fixed = frozenset(
                symbolic.Dimension(name, axis) for name in shapes for axis in range(len(shapes[name]))
            )
        lessons: list[Lesson] = []
        while True:
            known = (each for each in self._lessons if (each.layout, each.fixed) == (layout, fixed))
            lesson = next((each for each in known if _holds(each, shapes, values)), None)
            if lesson is None:
                assumptions = Assumptions(fixed)
                try:
                    with assumptions.recording():
                        result = work(self._varying(types))
                    break
                except Exception as error:
                    if fixed is None or not assumptions.has_sizes:
                        raise
                    # Even a fault of the model's is met again with plain numbers, for a clear message.
                    lesson = Lesson(layout, fixed, Guards(assumptions), *_moral(error, fixed))
                self._journal.effects = dict(effects)
            lessons.append(lesson)
            fixed = None if lesson.needed is None else lesson.fixed | lesson.needed
        self._lessons += [each for each in lessons if all(each is not old for old in self._lessons)]
        guards, cause = Guards(assumptions), self._why_fixed if self._is_open else ""
        cause = lessons[-1].cause if lessons else cause
        values_read = (each for each in guards.sources if not isinstance(each, symbolic.Dimension))
        baked = (
            each
            for each in values_read
            if fixed is None or each in fixed or isinstance(each, symbolic.Contents)
        )
        reach = Reach(layout, guards, lessons, frozenset(each.input for each in baked), cause)
        return Generalized(result, reach, Valuation(assumptions.values))

    def _varying(self, types: Mapping[str, ir.Type]) -> dict[str, ir.Type]:
        namesakes: dict[str, int] = {}
        varying = {}
        for name, given in types.items():
            dims = []
            for axis, value in enumerate(given.dims):
                declared = all_declared[axis] if (all_declared := self._specs[name].dims) else None
                source, is_list = symbolic.Dimension(name, axis), given.rank == 1
                size = symbolic.read(source, value, is_fixed=isinstance(declared, int), is_loose=is_list)
                if isinstance(declared, str) and size == namesakes.setdefault(declared, size):
                    size = namesakes[declared]
                dims.append(size + 0)
            varying[name] = given.with_dims(*dims)
        return varying


def _moral(error: Exception, fixed: frozenset[Source]) -> tuple[frozenset[Source] | None, str]:
    if not isinstance(error, SizeNeeded):
        return None, f"it could not be compiled for sizes that vary ({type(error).__name__}: {error})"
    return (None if error.sources <= fixed else error.sources), str(error)
