"""A plan: steps with every address settled, as the C executor takes them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from glowcfg.engine import ir, reference, symbolic
from glowcfg.engine.backends.backend import StepCost
from glowcfg.engine.backends.cpu import arena
from glowcfg.engine.backends.cpu.linker import Image, Structs, address_in_run
from glowcfg.engine.backends.cpu.views import Buffer, Table, View, WeightBuffer
from glowcfg.engine.backends.native import ffi, lib
from glowcfg.engine.backends.processor import Processor, Workspace
from glowcfg.engine.ir import Array
from glowcfg.engine.memory import address_of
from glowcfg.engine.reference import embeddings, faults
from glowcfg.engine.symbolic import Valuation

_ABSOLUTE, _ARENA, _FIRST_TENSOR = range(3)  # the bases of a run

Routine: TypeAlias = Callable[[Sequence[Array], Sequence[Array]], None]
"""Fills the second arrays from the first."""


class KernelStep(NamedTuple):
    """A call of the kernel whose arguments are the struct `gc_<kernel>`.

    Among the arguments, a View stands for the address of its first element, and an array for an int64 table.
    Any integer may be a size that varies, and any table may be deferred.
    """

    node: ir.Node
    kernel: str
    arguments: Mapping[str, Any]
    units: int
    grain: int
    operations: int  # multiplications and additions, where the kernel is mostly those

    @property
    def views(self) -> Iterator[View]:
        return _views_in(self.arguments)


class PythonStep(NamedTuple):
    """A node that no one kernel covers, on dense views. Unless it has a `routine`, the reference runs it."""

    node: ir.Node
    operands: Sequence[View]
    results: Sequence[View]
    routine: Callable[[Valuation], Routine] | None = None
    kernel: str = "numpy"  # its name in a profile
    operations: int = 0

    @property
    def views(self) -> Iterator[View]:
        yield from (*self.operands, *self.results)


Step: TypeAlias = KernelStep | PythonStep


class _DenseSpan(NamedTuple):
    """Where a dense view lies in a run."""

    base: int | None
    offset: int
    nbytes: int
    dtype: np.dtype[Any]
    dims: ir.Dims

    @classmethod
    def of(cls, view: View) -> "_DenseSpan":
        offset = view.buffer.offset + view.offset * view.dtype.itemsize
        return cls(view.buffer.base, offset, view.size * view.dtype.itemsize, view.dtype, view.dims)

    def array(self, bases: Any) -> Array:
        memory = ffi.buffer(bases[self.base] + self.offset, self.nbytes)
        return np.frombuffer(memory, self.dtype).reshape(self.dims)


def _views_in(argument: object) -> Iterator[View]:
    if isinstance(argument, View):
        yield argument
    elif isinstance(argument, dict | Structs):
        for member in argument.values() if isinstance(argument, dict) else argument.items:
            yield from _views_in(member)


class Template:
    """Steps over one arena, with blanks for the sizes that vary. Filling those in gives a `Plan`."""

    def __init__(
        self,
        processor: Processor,
        steps: Sequence[Step],
        inputs: Mapping[str, View],
        outputs: Mapping[str, View],
    ) -> None:
        self.processor = processor
        self.inputs = list(enumerate(inputs, _FIRST_TENSOR))
        self.outputs = [
            (base, name, view.dtype)
            for base, (name, view) in enumerate(outputs.items(), _FIRST_TENSOR + len(inputs))
        ]
        for base, view in enumerate([*inputs.values(), *outputs.values()], _FIRST_TENSOR):
            view.buffer.base = base
        self._held: list[object] = []  # the weights and tables that the structs point to
        views = [list(step.views) for step in steps]
        arena_bytes = self._place_buffers(steps, views)
        self.read_sizes = Valuation.reader(
            [arena_bytes, *(n for view in outputs.values() for n in view.dims)]
        )
        self.ranks = [len(view.axes) for view in outputs.values()]
        self.nodes = [step.node for step in steps]
        self.costs = [
            (
                step.kernel,
                step.operations,
                tuple((v.size * v.dtype.itemsize, v.buffer.nbytes) for v in touched),
            )
            for step, touched in zip(steps, views, strict=True)
        ]
        self.python_steps = {
            number: (
                step.routine,
                tuple(map(_DenseSpan.of, step.operands)),
                tuple(map(_DenseSpan.of, step.results)),
            )
            for number, step in enumerate(steps)
            if isinstance(step, PythonStep)
        }
        self.image = Image(Structs("gc_step", [_as_struct(step) for step in steps]))
        #: The numbers of the steps that each call makes: one Python step, or a stretch of kernel steps.
        self.stretches: list[range] = []
        for _, group in groupby(range(len(steps)), lambda at: at if at in self.python_steps else None):
            numbers = list(group)
            self.stretches.append(range(numbers[0], numbers[-1] + 1))

    def at(self, sizes: Valuation) -> "KernelPlan":
        return KernelPlan(self, sizes)

    def _place_buffers(self, steps: Sequence[Step], views: Sequence[Sequence[View]]) -> int:
        scratch: list[list[Buffer]] = []
        for step, touched in zip(steps, views, strict=True):
            symbolic.attribute_to(step.node)
            scratch.append([])
            for view in touched:
                buffer = view.buffer
                if not view.is_inside_buffer:
                    raise ir.GraphError(
                        f"{step.node.label}: the plan reaches outside a buffer. This is a bug."
                    )
                if isinstance(buffer, WeightBuffer):
                    contents = self.processor.contents(buffer.key, buffer.load)
                    if contents.nbytes != buffer.nbytes:
                        raise ir.GraphError(f"{step.node.label}: a weight is not the size that its type says")
                    buffer.base, buffer.offset = _ABSOLUTE, address_of(contents)
                    self._held.append(contents)
                elif isinstance(buffer, Table):
                    buffer.base, buffer.offset = _ABSOLUTE, address_in_run(buffer.contents)
                    self._held.append(buffer.contents)
                elif buffer.base in (None, _ARENA):
                    buffer.base = _ARENA
                    scratch[-1].append(buffer)
        return arena.place(scratch)


def _as_struct(step: Step) -> dict[str, Any]:
    if isinstance(step, PythonStep):
        return {}
    return {
        "kernel": getattr(lib, f"GC_{step.kernel.upper()}"),
        "arguments": Structs(f"gc_{step.kernel}", [step.arguments]),
        "units": step.units,
        "grain": step.grain,
    }


class KernelPlan:
    """A template at one set of sizes. Unless it has Python steps, a run is one call into C."""

    def __init__(self, template: Template, sizes: Valuation) -> None:
        self._template, self._sizes, self._processor = template, sizes, template.processor
        self.arena_bytes, *dims = template.read_sizes(sizes)
        self._inputs, self._outputs, start = template.inputs, [], 0
        for (base, name, dtype), rank in zip(template.outputs, template.ranks, strict=True):
            self._outputs.append((base, name, tuple(dims[start : start + rank]), dtype))
            start += rank
        self._base_count = _FIRST_TENSOR + len(self._inputs) + len(self._outputs)
        self._structs = ffi.from_buffer(template.image.filled(sizes))
        self._stages = [self._stage(stretch) for stretch in template.stretches]

    @property
    def numpy_nodes(self) -> list[ir.Node]:
        template = self._template
        return [template.nodes[at] for at, (routine, *_) in template.python_steps.items() if not routine]

    @property
    def steps(self) -> list[StepCost]:
        costs = map(self._sizes.of, self._template.costs)
        return [
            StepCost(ir.at_sizes(node, self._sizes), kernel, operations, sum(map(min, touched)))
            for node, (kernel, operations, touched) in zip(self._template.nodes, costs, strict=True)
        ]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The inputs must be aligned, in row-major order, and of the types that were compiled for."""
        workspace = self._processor.lend(self.arena_bytes, self._base_count)
        outputs = self._bind(inputs, workspace)
        for stage in self._stages:
            stage(workspace)
        self._processor.idle.append(workspace)
        return outputs

    def time_steps(self, inputs: Mapping[str, Array]) -> list[float]:
        """Runs the plan one step at a time, and gives the seconds that each of `steps` took."""
        stages = [self._stage(range(at, at + 1)) for at in range(len(self._template.nodes))]
        workspace, seconds = self._processor.lend(self.arena_bytes, self._base_count), []
        outputs = self._bind(inputs, workspace)
        for stage in stages:
            start = perf_counter()
            stage(workspace)
            seconds.append(perf_counter() - start)
        del outputs  # they had to outlive the steps that write them
        self._processor.idle.append(workspace)
        return seconds

    def _bind(self, inputs: Mapping[str, Array], workspace: Workspace) -> dict[str, Array]:
        bases, outputs = workspace.bases, {}
        bases[_ARENA] = workspace.arena
        for base, name in self._inputs:
            bases[base] = pointer_to(inputs[name])
        for base, name, dims, dtype in self._outputs:
            output = outputs[name] = np.empty(dims, dtype)
            bases[base] = pointer_to(output)
        return outputs

    def _stage(self, stretch: range) -> Callable[[Workspace], None]:
        template, sizes, first = self._template, self._sizes, stretch.start
        if first not in template.python_steps:
            steps = ffi.cast("gc_step *", self._structs) + first
            return partial(_run_kernels, self._processor, steps, len(stretch), template.nodes, first)
        make, operands, results = template.python_steps[first]
        routine = make(sizes) if make else partial(_evaluate, ir.at_sizes(template.nodes[first], sizes))
        return partial(_run_python, routine, sizes.of(operands), sizes.of(results))


def pointer_to(array: Array) -> Any:
    # Python's buffer protocol has no code for the types that ml_dtypes adds.
    return ffi.from_buffer(array if array.dtype.isbuiltin == 1 else array.view(f"u{array.itemsize}"))


def _run_kernels(
    processor: Processor, steps: Any, count: int, nodes: Sequence[ir.Node], first: int, workspace: Workspace
) -> None:
    fault = workspace.fault
    status = lib.gc_run(processor.isa, processor.pool, steps, count, workspace.bases, fault)
    if not status:
        return
    node = nodes[first + fault.step]
    if status == lib.GC_INDEX_OUT_OF_RANGE:
        raise faults.index_out_of_range(node, fault.value, fault.highest + 1)
    if status == lib.GC_OFFSET_OUT_OF_RANGE:
        raise embeddings.offset_out_of_range(node, fault.value, fault.lowest, fault.highest)
    if status == lib.GC_LENGTH_OUT_OF_RANGE:
        raise embeddings.length_out_of_range(node, fault.value, fault.highest)
    raise faults.division_by_zero(node)


def _run_python(
    routine: Routine, operands: Sequence[_DenseSpan], results: Sequence[_DenseSpan], workspace: Workspace
) -> None:
    routine(
        [each.array(workspace.bases) for each in operands], [each.array(workspace.bases) for each in results]
    )


def _evaluate(node: ir.Node, operands: Sequence[Array], targets: Sequence[Array]) -> None:
    results = reference.evaluate(node, *operands)
    for target, result in zip(targets, results if isinstance(results, tuple) else [results], strict=True):
        target[...] = result
