"""Collects the steps of a plan. Each kind of node adds its own, in `steps/`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial, singledispatch
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from glowcfg.engine import ir, reference, symbolic
from glowcfg.engine.backends.cpu.linker import Structs
from glowcfg.engine.backends.cpu.plan import KernelStep, Step, Template
from glowcfg.engine.backends.cpu.views import View, WeightBuffer, in_common_axes, offsets
from glowcfg.engine.backends.native import lib
from glowcfg.engine.backends.processor import Processor
from glowcfg.engine.ir import Array, Dims
from glowcfg.engine.memory import aligned_bytes
from glowcfg.engine.passes.builders import inverse, permuted
from glowcfg.engine.symbolic import ceil_div

_TASK_WORK = 8192  # elements; with fewer, handing a task to another thread costs more than it saves
_TASKS_PER_THREAD = 8  # enough for the threads to finish together when one is held up
_LONG_TASK_WORK = 65536  # a longer task is cut further, as the others may have to wait for its end
_MOST_TASKS_PER_THREAD = 32
_SHORT_LINE = 8

Emitted: TypeAlias = View | tuple[View, ...] | None
Fill: TypeAlias = Callable[["Builder"], object]
#: From the bytes of a derived tensor, those of the buffer that it was made from.
Undo: TypeAlias = Callable[[Array], Array]


@singledispatch
def emit(node: ir.Node, plan: "Builder", *operands: View) -> Emitted:
    """Adds a node's steps to the plan, and gives its result, or None if no kernel covers this node.

    No result is empty here, and no operand either, except in joins and embedding bags.
    """
    return None


def constant(payload: ir.Payload, of_type: ir.Type) -> View:
    if payload.transposes:  # packing reads any order, so the transposed form need never exist
        source, shuffle = payload.transposes
        return constant(source, of_type.with_dims(*permuted(of_type.dims, inverse(shuffle)))).transposed(
            shuffle
        )
    held = payload.reshapes or payload
    weight = WeightBuffer(of_type.nbytes, key=held.key, load=lambda: held.array, release=held.release)
    return View.whole(weight, of_type.dtype, of_type.dims)


def literal(values: ArrayLike, dtype: np.dtype[Any]) -> View:
    array = np.asarray(values, dtype)
    return constant(ir.Payload(array), ir.Type.of(array))


def filled(of_type: ir.Type, value: float) -> View:
    """One value, repeated over a whole tensor."""
    return literal(reference.evaluate(ir.Splat(of_type.with_dims(), value)), of_type.dtype).broadcast(
        of_type.dims
    )


class Builder:
    def __init__(self, processor: Processor, node: ir.Node) -> None:
        self.processor = processor
        self.node = node  # the one whose steps are being added
        self.steps: list[Step] = []
        self.homes: dict[ir.Node, View] = {}  # where some results go, as settled before their steps
        self._derived: dict[Hashable, View] = {}
        self._filled: list[Array] = []

    def call(self, kernel: str, units: int, unit_work: int, operations: int = 0, /, **arguments: Any) -> None:
        """Adds a step. `unit_work` is roughly how many elements one unit handles."""
        self.steps.append(
            KernelStep(self.node, kernel, arguments, units, self.grain(units, unit_work), operations)
        )

    def grain(self, units: int, unit_work: int) -> int:
        """How many units a thread takes at a time."""
        return units if self.processor.threads == 1 else _grain(units, unit_work, self.processor.threads)

    def map(self, program: Sequence[Mapping[str, Any]], inputs: Sequence[View], output: View) -> None:
        """Adds a step that runs `gc_instruction`s on each element."""
        if not output.size:
            return
        if not all(view.is_dense for view in (output, *inputs)):
            split = in_common_axes([output, *inputs])
            output, *inputs = in_common_axes([view.transposed(split[0].memory_order) for view in split])
        if not program and self._transpose(inputs[0], output):
            return
        order = _walking_order(output, inputs)
        self.call(
            "map",
            output.size,
            1 + len(program) // 2,
            inputs=Structs("gc_view", [self._walk(view.transposed(order)) for view in inputs]),
            input_count=len(inputs),
            program=Structs("gc_instruction", program),
            program_length=len(program),
            output=self._walk(output.transposed(order)),
        )

    def copy(self, source: View, target: View) -> View:
        self.map([], [source], target)
        return target

    def _transpose(self, source: View, target: View) -> bool:
        """Adds a copy that works in squares, if each side is contiguous along a long axis of its own."""
        down, across = (_long_contiguous_axis(view) for view in (source, target))
        if down is None or across is None or down == across or source.dtype.itemsize != 4:
            return False
        rest = [axis for axis in range(len(source.axes)) if axis not in (down, across)]
        source, target = (view.grouped(rest, [down], [across]) for view in (source, target))
        if len(source.axes[2]) > 1 or len(target.axes[1]) > 1:
            return False
        (batches, rows, columns), lanes = source.dims, self.processor.tile.lanes
        self.call(
            "transpose",
            batches * ceil_div(rows, lanes),
            lanes * columns,
            source=source,
            target=target,
            rows=rows,
            columns=columns,
            column_stride=source.strides[2],
            row_stride=target.strides[1],
            source_batches=offsets(source.axes[0]),
            target_batches=offsets(target.axes[0]),
        )
        return True

    def place_for(self, of_type: ir.Type) -> View:
        """For the present node's result: its home, or else a fresh tensor."""
        return self.homes.get(self.node) or View.fresh(of_type.dtype, of_type.dims)

    def dense(self, view: View) -> View:
        """The same tensor in row-major order, copied only if it must be."""
        return view if view.is_dense else self.mapped(view, [], view.dtype)

    def mapped(self, view: View, program: Sequence[Mapping[str, Any]], dtype: np.dtype[Any]) -> View:
        """A dense tensor that holds what a program makes of each element."""
        target = View.fresh(dtype, view.dims)
        return self.derive(view, repr(program), target, lambda plan: plan.map(program, [view], target))

    def strided(self, view: View) -> View:
        """The same tensor, with one stride for each axis."""
        return view if view.is_strided else self.dense(view)

    def reshaped(self, view: View, dims: Dims) -> View:
        return view.reshaped(dims) or self.reshaped(self.dense(view), dims)

    def derive(self, source: View, recipe: str, target: View, fill: Fill, undo: Undo | None = None) -> View:
        """The fresh tensor that `fill` makes from `source`, unless the same recipe has made it already.

        What comes from a weight is made just once, for all plans, unless it would spell out a broadcast.
        """
        derivation = source.buffer, source.dtype, symbolic.identity((source.axes, source.offset)), recipe
        if derivation in self._derived:
            return self._derived[derivation]
        is_fixed = not symbolic.varies(source.axes, source.offset, target.axes)
        if isinstance(source.buffer, WeightBuffer) and is_fixed and not source.repeats:
            key = recipe, source.buffer.key, source.dtype, derivation[2]
            undo = undo if undo and source.is_whole_buffer else None
            load = partial(_fill_once, self.processor, self.node, source.buffer, target, fill, undo)
            target = replace(target, buffer=WeightBuffer(target.buffer.nbytes, key=key, load=load))
        else:
            fill(self)
        self._derived[derivation] = target
        return target

    def contents(self, weight: WeightBuffer) -> Array:
        """Fills a weight now, and keeps it until the plan takes it over."""
        self._filled.append(array := self.processor.contents(weight.key, weight.load))
        return array

    def finish(self, inputs: Mapping[str, View], outputs: Mapping[str, View]) -> Template:
        return Template(self.processor, self.steps, inputs, outputs)

    def _walk(self, view: View) -> dict[str, Any]:
        runs = view.runs or ((1, 1),)
        if len(runs) > lib.GC_MAX_RANK:
            raise ir.GraphError(f"{self.node.label}: a tensor has more than {lib.GC_MAX_RANK} separate axes")
        dims, strides = (Structs("int64_t", column) for column in zip(*runs, strict=True))
        return {
            "data": view,
            "element_bytes": view.dtype.itemsize,
            "rank": len(runs),
            "dims": dims,
            "strides": strides,
        }


def _fill_once(
    processor: Processor, node: ir.Node, source: WeightBuffer, target: View, fill: Fill, undo: Undo | None
) -> Array:
    plan, memory = Builder(processor, node), aligned_bytes(target.buffer.nbytes)
    fill(plan)
    plan.finish({"target": target}, {}).at(symbolic.NO_SIZES).run({"target": memory})
    source.release(partial(undo, memory) if undo else None)
    return memory


@symbolic.per_size
def _grain(units: int, unit_work: int, threads: int) -> int:
    coarse, fine = (ceil_div(units, threads * tasks) for tasks in (_TASKS_PER_THREAD, _MOST_TASKS_PER_THREAD))
    wanted = min(coarse, max(fine, _LONG_TASK_WORK // unit_work))
    return max(wanted, ceil_div(_TASK_WORK, unit_work))


def _is_long(count: int) -> bool:
    """A size that varies is taken to be."""
    return not symbolic.surely_less(count, _SHORT_LINE)


def _long_contiguous_axis(view: View) -> int | None:
    fitting = (len(axis) == 1 and axis[0][1] == 1 and _is_long(axis[0][0]) for axis in view.axes)
    return next((axis for axis, fits in enumerate(fitting) if fits), None)


def _walking_order(output: View, inputs: Sequence[View]) -> Dims:
    """That of the output's memory, unless the walk would then break off every few elements."""
    order = output.memory_order
    lines = (view.transposed(order).runs[-1:] for view in (output, *inputs))
    if all(_is_long(count) for line in lines for count, _ in line):
        return order
    long_axes = [axis for axis in order if _is_long(output.dims[axis])]
    if not long_axes:
        return order
    innermost = long_axes[-1]
    return (*(axis for axis in order if axis != innermost), innermost)
