"""A plan: steps with every address settled, as the C executor takes them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends.cpu import arena
from glowcfg.engine.backends.cpu.native import ffi, lib
from glowcfg.engine.backends.cpu.processor import Processor
from glowcfg.engine.backends.cpu.views import Buffer, View, Weight
from glowcfg.engine.ir import Array
from glowcfg.engine.memory import address_of
from glowcfg.engine.reference import embeddings, faults

_ABSOLUTE, _ARENA, _FIRST_TENSOR = range(3)  # the bases of a run


@dataclass(frozen=True)
class Structs:
    """An array of one of the structs in `native/api.h`."""

    name: str
    items: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class KernelStep:
    """A call of the kernel whose arguments are the struct `gc_<kernel>`.

    Among the arguments, a View stands for the address of its first element, and an array for an int64 table.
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


@dataclass(frozen=True)
class NumpyStep:
    """A node that no kernel covers, run by the reference on dense views."""

    node: ir.Node
    operands: Sequence[View]
    results: Sequence[View]

    @property
    def views(self) -> Iterator[View]:
        yield from (*self.operands, *self.results)


class StepCost(NamedTuple):
    """What a profile says of a step, apart from its time."""

    node: ir.Node
    kernel: str
    operations: int
    nbytes: int  # of the memory that it may touch; of a table, that is all of it

    @classmethod
    def of(cls, step: KernelStep | NumpyStep) -> "StepCost":
        nbytes = sum(min(view.size * view.dtype.itemsize, view.buffer.nbytes) for view in step.views)
        if isinstance(step, NumpyStep):
            return cls(step.node, "numpy", 0, nbytes)
        return cls(step.node, step.kernel, step.operations, nbytes)


def _views_in(argument: object) -> Iterator[View]:
    if isinstance(argument, View):
        yield argument
    elif isinstance(argument, dict | Structs):
        for member in argument.values() if isinstance(argument, dict) else argument.items:
            yield from _views_in(member)


class Plan:
    """Steps over one arena. Unless some are NumPy steps, a run is one call into C."""

    def __init__(
        self,
        processor: Processor,
        steps: Sequence[KernelStep | NumpyStep],
        inputs: Mapping[str, View],
        outputs: Mapping[str, View],
    ) -> None:
        self.numpy_nodes = [step.node for step in steps if isinstance(step, NumpyStep)]
        self.steps = [StepCost.of(step) for step in steps]
        self._processor = processor
        self._inputs = list(enumerate(inputs, _FIRST_TENSOR))
        self._outputs = [
            (base, name, view.dims, view.dtype)
            for base, (name, view) in enumerate(outputs.items(), _FIRST_TENSOR + len(inputs))
        ]
        for base, view in enumerate([*inputs.values(), *outputs.values()], _FIRST_TENSOR):
            view.buffer.base = base
        self._bases = ffi.new("char *[]", _FIRST_TENSOR + len(inputs) + len(outputs))
        self._fault = ffi.new("gc_fault *")
        self._held: list[object] = []  # all that the C structs point to
        self.arena_bytes = self._place_buffers(steps)
        self._linked = [self._link(step) for step in steps]
        self._stages = list(self._stages_of(len(steps)))

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The inputs must be aligned, in row-major order, and of the types that were compiled for."""
        with self._processor.lock:
            outputs = self._bind(inputs)
            for stage in self._stages:
                stage(self._bases, self._fault)
        return outputs

    def time_steps(self, inputs: Mapping[str, Array]) -> list[float]:
        """Runs the plan one step at a time, and gives the seconds that each of `steps` took."""
        stages, seconds = list(self._stages_of(1)), []
        with self._processor.lock:
            outputs = self._bind(inputs)
            for stage in stages:
                start = perf_counter()
                stage(self._bases, self._fault)
                seconds.append(perf_counter() - start)
            del outputs  # they had to outlive the steps that write them
        return seconds

    def _bind(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        bases, outputs = self._bases, {}
        bases[_ARENA] = self._processor.arena_start
        for base, name in self._inputs:
            bases[base] = _pointer_to(inputs[name])
        for base, name, dims, dtype in self._outputs:
            output = outputs[name] = np.empty(dims, dtype)
            bases[base] = _pointer_to(output)
        return outputs

    def _place_buffers(self, steps: Sequence[KernelStep | NumpyStep]) -> int:
        scratch: list[list[Buffer]] = []
        for step in steps:
            scratch.append([])
            for view in step.views:
                buffer = view.buffer
                if not view.is_inside_buffer:
                    raise ir.GraphError(
                        f"{step.node.label}: the plan reaches outside a buffer. This is a bug."
                    )
                if isinstance(buffer, Weight):
                    contents = self._processor.contents(buffer)
                    if contents.nbytes != buffer.nbytes:
                        raise ir.GraphError(f"{step.node.label}: a weight is not the size that its type says")
                    buffer.base, buffer.offset = _ABSOLUTE, address_of(contents)
                    self._held.append(contents)
                elif buffer.base in (None, _ARENA):
                    buffer.base = _ARENA
                    scratch[-1].append(buffer)
        return arena.place(scratch)

    def _link(self, step: KernelStep | NumpyStep) -> Any:
        if isinstance(step, NumpyStep):
            return step
        kernel = getattr(lib, f"GC_{step.kernel.upper()}")
        return kernel, self._to_c(Structs(f"gc_{step.kernel}", [step.arguments])), step.units, step.grain

    def _stages_of(self, size: int) -> Iterator[Callable[[Any, Any], None]]:
        """The calls that make a run. Each covers one NumPy step, or up to `size` kernel steps."""
        numbered = enumerate(zip(self.steps, self._linked, strict=True))
        for (is_numpy, _), group in groupby(
            numbered, lambda each: (each[1][0].kernel == "numpy", each[0] // size)
        ):
            steps, linked = zip(*(each for _, each in group), strict=True)
            if is_numpy:
                yield from (partial(_run_numpy, step) for step in linked)
            else:
                nodes = [step.node for step in steps]
                yield partial(_run_kernels, self._processor, ffi.new("gc_step[]", linked), nodes)

    def _to_c(self, argument: Any) -> Any:
        if isinstance(argument, View):
            return argument.buffer.base, _byte_offset(argument)
        if isinstance(argument, dict):
            return {name: self._to_c(member) for name, member in argument.items() if member is not None}
        if isinstance(argument, Structs):
            self._held.append(ffi.new(f"{argument.name}[]", [self._to_c(item) for item in argument.items]))
        elif isinstance(argument, np.ndarray):
            self._held.append(ffi.from_buffer("int64_t[]", np.ascontiguousarray(argument, np.int64)))
        else:
            return argument
        return self._held[-1]


def _byte_offset(view: View) -> int:
    return view.buffer.offset + view.offset * view.dtype.itemsize


def _pointer_to(array: Array) -> Any:
    # Python's buffer protocol has no code for the types that ml_dtypes adds.
    return ffi.from_buffer(array if array.dtype.isbuiltin == 1 else array.view(f"u{array.itemsize}"))


def _run_kernels(processor: Processor, steps: Any, nodes: Sequence[ir.Node], bases: Any, fault: Any) -> None:
    status = lib.gc_run(processor.isa, processor.pool, steps, len(nodes), bases, fault)
    if not status:
        return
    node = nodes[fault.step]
    if status == lib.GC_INDEX_OUT_OF_RANGE:
        raise faults.index_out_of_range(node, fault.value, fault.highest + 1)
    if status == lib.GC_OFFSET_OUT_OF_RANGE:
        raise embeddings.offset_out_of_range(node, fault.value, fault.lowest, fault.highest)
    if status == lib.GC_LENGTH_OUT_OF_RANGE:
        raise embeddings.length_out_of_range(node, fault.value, fault.highest)
    raise faults.division_by_zero(node)


def _run_numpy(step: NumpyStep, bases: Any, fault: Any) -> None:
    def array_at(view: View) -> Array:
        memory = ffi.buffer(bases[view.buffer.base] + _byte_offset(view), view.size * view.dtype.itemsize)
        return np.frombuffer(memory, view.dtype).reshape(view.dims)

    results = reference.evaluate(step.node, *map(array_at, step.operands))
    for view, result in zip(step.results, results if isinstance(results, tuple) else [results], strict=True):
        array_at(view)[...] = result
