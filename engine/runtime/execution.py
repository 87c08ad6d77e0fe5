"""Takes one request through a plan's partitions. Those that are ready together run together.

As in the host's queue, an interrupt leaves nothing to undo: a claim on a device lapses with its request.
"""

import threading
import time
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from queue import SimpleQueue

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array
from glowcfg.engine.runtime.hosting.admission import HostRequest
from glowcfg.engine.runtime.hosting.devices import Device
from glowcfg.engine.runtime.hosting.traces import RequestTrace, now
from glowcfg.engine.runtime.hosting.transfers import Transfers
from glowcfg.engine.runtime.plan import Binding, Stage
from glowcfg.errors import DeviceTimeoutError


class PlanExecution:
    """The thread that calls `run` makes the copies. `short` gives the rows of inputs that travel unpadded."""

    def __init__(
        self,
        request: HostRequest,
        binding: Binding,
        inputs: Mapping[str, Array],
        short: Mapping[str, int],
        choosing: threading.Lock,
        trace: RequestTrace | None,
    ) -> None:
        self._request, self._binding, self._plan = request, binding, binding.plan
        self._inputs, self._short = inputs, short
        self._choosing, self._trace = choosing, trace
        self._transfers = Transfers(binding.plan.routes, _copy, trace)
        self._finished: SimpleQueue[tuple[Stage, Device, dict[str, Array] | BaseException]] = SimpleQueue()
        self._going_on = threading.Lock()  # held until the request ends, so that a device can wait for that

    def run(self) -> dict[str, Array]:
        """The first error ends the request at once, and no further partition starts."""
        plan, outputs = self._plan, dict[str, Array]()
        awaited = {stage: stage.awaited for stage in plan.stages}
        ready, running = [stage for stage in plan.stages if not stage.awaited], 0
        with self._going_on:
            while ready or running:
                running += len(ready)
                while ready:
                    self._start(ready.pop(0), is_alone=running == 1)
                stage, device, results = self._finished.get()
                if isinstance(results, BaseException):
                    try:
                        raise results
                    finally:
                        del results  # the error's traceback holds this frame, and must not be held by it
                running -= 1
                outputs |= self._collect(stage, device, results)
                for follower in stage.followers:
                    awaited[follower] -= 1
                    if not awaited[follower]:
                        ready.append(follower)
        self._binding.copies = self._transfers.counts
        return {name: outputs[name] for name in plan.outputs}

    def _start(self, stage: Stage, is_alone: bool) -> None:
        with self._choosing:
            loads = {each: each.load() for each in stage.executables}
            device = min(loads, key=lambda each: (loads[each], -self._resident(stage, each)))
            device.claims.add((self._request, id(stage)))
        is_alone = is_alone and not (loads[device] and device.makes_wait(self._request))
        job = partial(self._work, stage, device, self._gather(stage, device))
        # A thread that is inside the kernels notices neither a deadline nor Ctrl-C.
        must_watch = stage.timeout_ms or (
            stage in self._binding.long_stages and threading.current_thread() is threading.main_thread()
        )
        if is_alone and not must_watch:
            job()
        else:
            device.queue.post(job)

    def _resident(self, stage: Stage, device: Device) -> int:
        """The bytes that need no copy if the stage runs on this device."""
        if device not in self._plan.routes.resident:
            return 0
        linked = (
            self._transfers.on_devices[node.name] for node in stage.inputs if node.name in self._plan.links
        )
        return sum(array.nbytes for array, source in linked if source is device)

    def _gather(self, stage: Stage, device: Device) -> dict[str, Array]:
        arrays = {}
        for node in stage.inputs:
            name = node.name
            if name in self._plan.links:
                arrays[name] = self._transfers.fetch(name, device)
            elif node.static:
                arrays[name] = self._plan.static[name]
            else:
                rows = self._short.get(name) if name in stage.partial else None
                arrays[name] = self._transfers.send(
                    name, reference.from_host(self._sized(node), self._inputs[name]), device, rows
                )
        return arrays

    def _collect(self, stage: Stage, device: Device, results: Mapping[str, Array]) -> dict[str, Array]:
        outputs = {}
        for node in stage.outputs:
            if node.name in self._plan.links:
                self._transfers.leave(node.name, results[node.name], device)
            else:
                received = self._transfers.receive(node.name, results[node.name], device)
                outputs[node.name] = reference.to_host(self._sized(node), received)
        return outputs

    def _sized(self, node: ir.Placeholder) -> ir.Placeholder:
        return ir.at_sizes(node, self._binding.sizes) if node.host_type else node

    def _work(self, stage: Stage, device: Device, arrays: Mapping[str, Array]) -> None:
        results: dict[str, Array] | BaseException
        try:
            with device.turn if device.makes_wait(self._request) else nullcontext():
                results = self._timed(stage, device, arrays)
        except BaseException as error:  # the request's own thread raises it
            results = error
        with self._choosing:
            device.claims.discard((self._request, id(stage)))
        self._finished.put((stage, device, results))
        del results

    def _timed(self, stage: Stage, device: Device, arrays: Mapping[str, Array]) -> dict[str, Array]:
        if not stage.timeout_ms:
            return self._compute(stage, device, arrays)
        limit, start = stage.timeout_ms / 1000, time.monotonic()
        watchdog = threading.Timer(limit, self._finished.put, [(stage, device, _too_slow(stage, device))])
        watchdog.daemon = True
        watchdog.start()
        try:
            results = self._compute(stage, device, arrays)
        finally:
            watchdog.cancel()
        if time.monotonic() - start > limit:
            raise _too_slow(stage, device)
        return results

    def _compute(self, stage: Stage, device: Device, arrays: Mapping[str, Array]) -> dict[str, Array]:
        start = now()
        if self._has_ended(device.description.run_seconds):
            return {}
        results = self._binding.executables[stage][device].run(arrays)
        device.runs += 1
        if self._trace:
            self._trace.on_device(device, start, stage.name)
        return results

    def _has_ended(self, patience: float) -> bool:
        if self._going_on.acquire(timeout=patience):
            self._going_on.release()
            return True
        return self._request.is_over


def _too_slow(stage: Stage, device: Device) -> DeviceTimeoutError:
    return DeviceTimeoutError(
        f"{device} did not finish '{stage.name}' within {stage.timeout_ms:,} ms. "
        f"Raise {device.kind.timeout_flag}, or set it to 0 for no limit."
    )


def _copy(array: Array, rows: int | None) -> tuple[Array, int]:
    if rows is None:
        return array.copy(), array.nbytes
    buffer = np.zeros_like(array)
    buffer[:rows] = array[:rows]
    return buffer, array[:rows].nbytes
