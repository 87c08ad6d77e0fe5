"""The face of a compiled model."""

import os
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import nullcontext
from functools import partial
from itertools import count
from math import isnan
from numbers import Real
from time import perf_counter
from types import MappingProxyType
from typing import Any

from glowcfg.engine.flags import flag_key
from glowcfg.engine.ir import RANDOM_KEY, Array, Function, TensorSpec
from glowcfg.engine.runtime.compiling import dumps, saved_dag
from glowcfg.engine.runtime.compiling.compilation import refuse_absurd_tensors
from glowcfg.engine.runtime.execution import PlanExecution
from glowcfg.engine.runtime.hosting.admission import HostRequest
from glowcfg.engine.runtime.hosting.traces import RequestTrace, now
from glowcfg.engine.runtime.plan import Binding
from glowcfg.engine.runtime.program import ModelProgram
from glowcfg.engine.runtime.report import report_on
from glowcfg.engine.runtime.requests import inputs as gate
from glowcfg.engine.runtime.requests import lookups
from glowcfg.engine.runtime.requests.draws import Draws
from glowcfg.engine.runtime.requests.made_up_inputs import seeded_inputs
from glowcfg.errors import HostError, InputError, ModelError
from glowcfg.files import replacing, user_path

_ENABLE_PARTIAL_TENSORS = flag_key("generic.enable_partial_tensors")


class Network:
    """A compiled model. `glowcfg.compile` and `Host.add` make one. It is safe to use from many threads."""

    def __init__(self, program: ModelProgram) -> None:
        config = program.config
        self._program, self._specs, self._account = program, program.specs, program.account
        self._admission = program.machine.admission
        self._requests = count()
        self._draws = Draws(config.runtime.seed) if RANDOM_KEY in program.specs else None
        self._traces = program.traces
        self._is_plain = not (
            self._traces or config.onnxifi.save_io or config.runtime.sanitize_inputs_percent
        )

    @property
    def inputs(self) -> Mapping[str, TensorSpec]:
        """The model's inputs as it declares them, each with a `dtype` and `dims`. Not the static ones."""
        return MappingProxyType({name: spec for name, spec in self._specs.items() if name != RANDOM_KEY})

    @property
    def outputs(self) -> Mapping[str, TensorSpec]:
        """The model's outputs as it declares them."""
        return MappingProxyType(self._program.model.outputs)

    @property
    def report(self) -> dict[str, Any]:
        """The plan that was used last, and what the flags did. It has no nodes until shapes are bound."""
        if self._traces:
            self._traces.flush()
        return report_on(self._program)

    def run(self, inputs: Mapping[str, Any], *, priority: float = 0) -> dict[str, Array]:
        """The outputs by name, as new arrays. A plan is compiled first if none serves these shapes.

        If the host is busy, the request waits behind those of a lower `priority`.
        """
        if self._draws:
            inputs = self._draws.for_next_run(inputs)
        binding = self._program.latest
        # The copy keeps another thread from swapping an array that has been checked.
        if not (binding and type(inputs) is dict and binding.takes_as_they_are(arrays := inputs.copy())):
            del binding  # its plan may be about to be evicted, and its memory freed
            binding, arrays = self._admit(inputs)
        admission, account, start = self._admission, self._account, perf_counter()
        request, succeeded = HostRequest(), None
        try:
            if not admission.try_enter(account, request):
                admission.wait_turn(account, request, _checked(priority))
            succeeded = False
            outputs = self._serve(binding, arrays, request)
            succeeded = True
        finally:
            request.is_over = True
            admission.leave(account, request, perf_counter() - start, succeeded)
        return outputs

    def submit(self, inputs: Mapping[str, Any], *, priority: float = 0) -> Future[dict[str, Array]]:
        """As `run`, but it returns once the request is accepted. The inputs are copied."""
        if self._draws:
            inputs = self._draws.for_next_run(inputs)
        binding, arrays = self._admit(inputs)
        arrays.update({name: array.copy() for name, array in arrays.items()})
        admission, account, start = self._admission, self._account, perf_counter()
        future: Future[dict[str, Array]] = Future()
        request, unclaimed = HostRequest(), threading.Lock()  # the first to take it settles the future
        request.is_submitted = True

        def end(succeeded: bool | None) -> None:
            request.is_over = True
            admission.leave(account, request, perf_counter() - start, succeeded)

        def serve() -> None:
            if request.is_over or not unclaimed.acquire(blocking=False):
                return None
            if not future.set_running_or_notify_cancel():
                return end(None)
            try:
                outputs = self._serve(binding, arrays, request)
            except BaseException as error:
                end(False)
                return future.set_exception(error)
            end(True)
            return future.set_result(outputs)

        def leave_queue(done: Future[dict[str, Array]]) -> None:
            if done.cancelled():
                end(None)
                if unclaimed.acquire(blocking=False):
                    done.set_running_or_notify_cancel()

        future.add_done_callback(leave_queue)
        try:
            post = partial(self._program.machine.executor.post, serve)
            admission.enqueue(account, request, _checked(priority), post)
        except BaseException:
            request.is_over = True
            raise
        return future

    def prepare(self, inputs: Mapping[str, Any]) -> None:
        """Compiles what `run` would need for these inputs, without running it.

        If shapes depend on computed values, only a run can tell what is needed, so it runs the model.
        """
        if self._draws:
            inputs = self._draws.for_first_run(inputs)
        if self._program.script:
            self.run(inputs)
        else:
            self._program.binding_for(gate.admit(self._specs, inputs, self._program.bound))

    def seeded_inputs(self, dims: Mapping[str, int] | None = None, seed: int = 0) -> dict[str, Array]:
        """Valid made-up inputs, given a size for each symbolic dimension."""
        program, types = self._program, gate.bind(self._specs, dims or {})

        def imported(values: Mapping[str, Array]) -> Function:
            with program.machine.provisioning:
                function = program.planner.imported(types, values).function
            refuse_absurd_tensors(function, program.compiler.cards(program.name))
            return function

        return seeded_inputs(types, imported, seed)

    def save_dag(self, path: str | os.PathLike[str]) -> None:
        """Writes the plan that was used last, with its weights, as a zip archive that `compile` loads."""
        kept = self._program.latest and self._program.latest.plan.kept
        if not kept:
            raise HostError(
                "the host has no copy of the partitions to save. "
                "Compile for known shapes with generic.disable_free_compilation_resource=true."
            )
        with replacing(user_path(path)) as stream:
            saved_dag.write_dag(kept, stream, self._program.config, with_constants=True, as_zip=True)

    def _admit(self, inputs: Mapping[str, Any]) -> tuple[Binding | None, dict[str, Array]]:
        """A script has no one binding: it finds those of its segments as it goes."""
        program = self._program
        try:
            arrays = gate.admit(self._specs, inputs, program.bound)
            if not program.script:
                return program.binding_for(arrays), arrays
            gate.check_shapes(self._specs, {name: array.shape for name, array in arrays.items()})
            return None, arrays
        except (InputError, ModelError):
            self._admission.count_failure(self._account)
            raise

    def _serve(
        self, binding: Binding | None, arrays: dict[str, Array], request: HostRequest
    ) -> dict[str, Array]:
        try:
            if (
                binding
                and binding.direct
                and self._is_plain
                and type(arrays) is dict
                and not request.is_submitted
            ):
                outputs = binding.direct(arrays)
                binding.device.runs += 1
                return outputs
            return self._execute(binding, arrays, request)
        except MemoryError:
            raise ModelError("this machine has too little free memory to run the model.") from None

    def _execute(
        self, binding: Binding | None, arrays: dict[str, Array], request: HostRequest
    ) -> dict[str, Array]:
        program, number = self._program, next(self._requests)
        config, journal = program.config, program.journal
        if not program.workshop.is_provisioned:
            raise HostError(
                f"'{program.name}' is on no device, as generic.skip_provisioning=true stopped after "
                "saving its DAG. Run that file, or leave the flag out."
            )
        rows = arrays.rows if isinstance(arrays, gate.Padded) else {}
        if config.onnxifi.save_io:
            given = {name: array[: rows[name]] if name in rows else array for name, array in arrays.items()}
            dumps.dump_tensors(f"input_{number}.onnx", given, journal)
        percent = config.runtime.sanitize_inputs_percent
        sanitizes = number * percent % 100 < percent  # evenly spaced, from the first run on
        trace, start = self._traces.begin() if self._traces else None, now()

        run = partial(self._run_plan, request, rows, sanitizes, trace)
        outputs = run(binding, arrays) if binding else program.perform(arrays, run)
        if trace and self._traces:
            trace.on_host("HostManager::runNetwork", "Request", start, network=program.name)
            self._traces.add(trace)
        if config.onnxifi.save_io:
            dumps.dump_tensors(f"output_{number}.onnx", outputs, journal)
        return outputs

    def _run_plan(
        self,
        request: HostRequest,
        rows: Mapping[str, int],
        sanitizes: bool,
        trace: RequestTrace | None,
        binding: Binding,
        arrays: dict[str, Array],
    ) -> dict[str, Array]:
        program, device = self._program, binding.device
        short = self._unpadded(binding, arrays, rows) if rows else {}
        if sanitizes:
            lookups.sanitize(binding.lookups, arrays, rows)
        if binding.direct and not (trace or rows):
            with device.turn if request.is_submitted else nullcontext():
                outputs = binding.direct(arrays)
            device.runs += 1
            return outputs
        outputs = PlanExecution(request, binding, arrays, short, program.machine.choosing, trace).run()
        if binding.plan.profiler:
            binding.plan.profiler({**arrays, **program.workshop.weights})
        return outputs

    def _unpadded(
        self, binding: Binding, arrays: Mapping[str, Array], rows: Mapping[str, int]
    ) -> dict[str, int]:
        """The partial inputs that devices get without their padding."""
        program, by_host = self._program, lookups.settle_padding(binding.lookups, arrays, rows)
        able = {name for stage in binding.plan.stages for name in stage.partial if name in rows} - by_host
        short = {name: rows[name] for name in able if rows[name] < len(arrays[name])}
        if program.config.generic.enable_partial_tensors or not short:
            return short
        program.journal.acted(_ENABLE_PARTIAL_TENSORS, f"padded {', '.join(short)} on the host")
        return {}


def program_of(network: Network) -> ModelProgram:
    """What is behind a network, for glowcfg's own tools."""
    return network._program


def _checked(priority: float) -> float:
    if not isinstance(priority, Real) or isnan(priority):
        raise InputError(f"the priority is {priority!r}; expected a number, where lower goes first.")
    return priority
