"""A plan is a compiled model, loaded on its devices. A binding is a plan at one set of sizes."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends import DeviceBackend, Executable
from glowcfg.engine.backends.backend import Performance, Sizable
from glowcfg.engine.flags import flag_key
from glowcfg.engine.ir import Array
from glowcfg.engine.partition import Partition, cost
from glowcfg.engine.partition.units import is_weight
from glowcfg.engine.runtime.compiling.compilation import CompiledModel, Compiler
from glowcfg.engine.runtime.hosting.devices import Device
from glowcfg.engine.runtime.hosting.transfers import Routes, Transfers
from glowcfg.engine.runtime.requests.lookups import Lookup
from glowcfg.engine.symbolic import Valuation

_DISABLE_FREE_COMPILATION_RESOURCE = flag_key("generic.disable_free_compilation_resource")

#: Beyond this much modelled time, a partition may keep a real processor from Ctrl-C for noticeably long.
_LONG_SECONDS = 0.005


@dataclass(eq=False)
class Stage:
    """A partition, as running it needs it."""

    name: str
    inputs: Sequence[ir.Placeholder]
    outputs: Sequence[ir.Placeholder]
    rooflines: Sequence[cost.Roofline]
    performance: Performance
    share: float  # of the device's cores
    timeout_ms: int
    partial: frozenset[str]  # the inputs that it takes without padding
    executables: dict[Device, Sizable] = field(default_factory=dict)
    followers: list["Stage"] = field(default_factory=list)
    awaited: int = 0  # how many stages it follows

    def __post_init__(self) -> None:
        operations = sum(each.operations for each in self.rooflines)
        nbytes = sum(each.dram + sum(each.tensors) for each in self.rooflines)
        self._work = Valuation.reader([operations, nbytes])

    @classmethod
    def of(cls, part: Partition, backend: DeviceBackend) -> "Stage":
        function, key = part.function, part.kind.timeout_flag
        timeout_ms = int(backend.config[key]) if key else 0
        if key and timeout_ms:
            backend.journal.acted(key, f"limited each run on {part.kind.name} devices to {timeout_ms:,} ms")
        partial = frozenset(node.name for node in function.inputs if backend.takes_partial(function, node))
        outputs, rooflines = [save.output for save in function.saves], [*map(cost.roofline, function)]
        timing = rooflines, part.kind.performance, part.share, timeout_ms
        return cls(part.name, function.inputs, outputs, *timing, partial)

    def seconds(self, sizes: Valuation) -> float:
        """The modelled time of one run, without copies."""
        return sum(sizes.of(each).seconds(self.performance) for each in self.rooflines) / self.share

    def is_long(self, sizes: Valuation) -> bool:
        operations, nbytes = self._work(sizes)
        seconds = max(operations / self.performance.operations, nbytes / self.performance.sram_bandwidth)
        return bool(seconds / self.share > _LONG_SECONDS)


class HostPlan:
    """It has no executables if provisioning was skipped."""

    def __init__(self, compiled: CompiledModel, compiler: Compiler, *, takes_memory: bool = True) -> None:
        dag, devices = compiled.dag, {device.id: device for device in compiler.backends}
        self.name, self.links, self.instances = dag.name, dag.links, dag.instances
        self.lookups = compiled.lookups
        self.inputs, self.outputs, self.passes = compiled.inputs, compiled.outputs, compiled.passes
        self.stages = [Stage.of(part, compiler.backends[devices[part.devices[0]]]) for part in dag.partitions]
        self.summary = _summary(compiled)
        #: The weights on each device, as an identity and a size. Other plans of the network share them.
        self.weights = _weights(dag.partitions if takes_memory else (), devices)
        self.weight_bytes = {
            device: sum(nbytes * copies for (_, nbytes), copies in held.items())
            for device, held in self.weights.items()
        }
        traffic = _traffic(dag.partitions if takes_memory else (), devices)
        self._traffic = list(traffic), Valuation.reader(list(traffic.values()))
        self.reserved: Mapping[Device, int] = {}  # the traffic that the devices count
        self.routes = Routes(compiler.backends if dag.links else {}, compiler.config, compiler.journal)
        self.first_devices = [devices[part.devices[0]] for part in dag.partitions]
        self.profiler = compiled.profiler
        self.kept: CompiledModel | None = None
        self.static: dict[str, Array] = {}
        self.is_direct = False  # whether one call on the caller's thread may be all that a run takes
        self.why_fixed = ""  # if it fixes a size that the model leaves open
        self.last_used, self.is_dropped = 0, False
        self._link()

    def take_executables(self, compiled: Sequence[dict[Device, Sizable]]) -> None:
        for stage, executables in zip(self.stages, compiled, strict=True):
            stage.executables = executables
        [stage, *others], [device, *_] = self.stages, self.first_devices
        ends = (*stage.inputs, *stage.outputs)
        self.is_direct = (
            not others
            and len(stage.executables) == 1
            and not (self.profiler or any(each.host_type or each.static for each in ends))
            and [each.name for each in stage.outputs] == list(self.outputs)
            and device.kind.shares_memory
            and not device.description.run_seconds
        )

    def traffic_at(self, sizes: Valuation) -> dict[Device, int]:
        """The bytes of its inputs and outputs, on each device."""
        devices, read = self._traffic
        return dict(zip(devices, read(sizes), strict=True))

    def hold(self, weights: Mapping[str, Array]) -> None:
        """Keeps the values of the static placeholders, in the types that the devices take."""
        static = (node for stage in self.stages for node in stage.inputs if node.name in weights)
        self.static = {
            node.name: reference.from_host(node, weights[node.name]) for node in static if node.static
        }

    def _link(self) -> None:
        makers = {
            each.name: stage for stage in self.stages for each in stage.outputs if each.name in self.links
        }
        for stage in self.stages:
            for maker in dict.fromkeys(makers[each.name] for each in stage.inputs if each.name in makers):
                maker.followers.append(stage)
                stage.awaited += 1


def load(compiled: CompiledModel, compiler: Compiler) -> HostPlan:
    """Gives a compiled model its memory and addresses. That uses it up, unless a flag asks to keep it."""
    plan = HostPlan(compiled, compiler)
    if keep := compiler.config.generic.disable_free_compilation_resource:
        effect = "kept the partitions for Network.save_dag"
        compiler.journal.acted(_DISABLE_FREE_COMPILATION_RESOURCE, effect)
        plan.kept = compiled
    plan.take_executables(compiler.build(compiled, keep=keep))
    return plan


class Binding:
    """Making one is cheap: nothing is compiled."""

    def __init__(self, plan: HostPlan, sizes: Valuation) -> None:
        self.plan, self.sizes, self.traffic = plan, sizes, plan.traffic_at(sizes)
        self.table_bytes = sizes.table_bytes()
        self.executables = {stage: _at_sizes(stage, sizes) for stage in plan.stages}
        self.long_stages = [stage for stage in plan.stages if stage.is_long(sizes)]
        self.device = plan.first_devices[0]  # the one that `direct` runs on
        #: Runs the whole plan, where one call on the caller's thread is all that it takes.
        self.direct: Callable[[Mapping[str, Array]], dict[str, Array]] | None = None
        if plan.is_direct and not self.long_stages:
            self.direct = self.executables[plan.stages[0]][self.device].run
        #: The name, type and shape of each input, unless this holds only for certain values.
        self.signature: Sequence[tuple[str, np.dtype[Any], ir.Dims]] | None = None
        self.copies: dict[str, dict[str, int]] | None = None  # those of the last run that counted them

    @property
    def lookups(self) -> list[Lookup]:
        return [each.at_sizes(self.sizes) for each in self.plan.lookups]

    def takes_as_they_are(self, inputs: Mapping[str, Any]) -> bool:
        """A quick test that most calls pass. Inputs that fail it may still be fine."""
        if self.signature is None or len(inputs) != len(self.signature):
            return False
        for name, dtype, dims in self.signature:
            array = inputs.get(name)
            if not (
                type(array) is np.ndarray
                and array.dtype is dtype
                and array.shape == dims
                and array.flags.carray
            ):
                return False
        return True

    def planned_copies(self) -> dict[str, dict[str, int]]:
        """What a run would copy, on the first device of each partition."""
        plan = self.plan
        transfers = Transfers[ir.Type](
            plan.routes, lambda tensor, rows: (tensor, self.sizes.of(tensor).nbytes)
        )
        for stage, device in zip(plan.stages, plan.first_devices, strict=True):
            for node in stage.inputs:
                if node.name in plan.links:
                    transfers.fetch(node.name, device)
                elif not node.static:
                    transfers.send(node.name, node.type, device)
            for node in stage.outputs:
                if node.name in plan.links:
                    transfers.leave(node.name, node.type, device)
                else:
                    transfers.receive(node.name, node.type, device)
        return transfers.counts


def _at_sizes(stage: Stage, sizes: Valuation) -> dict[Device, Executable]:
    made = {each: each(sizes) for each in dict.fromkeys(stage.executables.values())}
    return {device: made[each] for device, each in stage.executables.items()}


def _summary(compiled: CompiledModel) -> dict[str, Any]:
    """For the report, before backends fuse anything. The Saves between partitions are not the model's."""
    dag = compiled.dag
    counts = [part.function.count_kinds() for part in dag.partitions]
    nodes = sum(counts, Counter[str]()) - Counter(Save=len(dag.links))
    partitions = [
        {
            "name": part.name,
            "backend": part.kind.name,
            "devices": list(part.devices),
            "bytes": part.nbytes,
            "weight_bytes": _weight_bytes(part),
            "nodes": dict(sorted(kinds.items())),
            "cores": part.hints.cores,
        }
        for part, kinds in zip(dag.partitions, counts, strict=True)
    ]
    return {
        "nodes": dict(sorted(nodes.items())),
        "partitions": partitions,
        "scheme": dag.scheme,
        "notes": dag.notes,
    }


def _weight_bytes(part: Partition) -> int:
    return sum(node.type.nbytes for node in part.function if is_weight(node))


def _weights(
    partitions: Sequence[Partition], devices: Mapping[int, Device]
) -> dict[Device, Counter[tuple[Hashable, int]]]:
    held: dict[Device, Counter[tuple[Hashable, int]]] = {}
    for part in partitions:
        tensors = [
            (node.payload.key if isinstance(node, ir.Constant) else node.name, int(node.type.nbytes))
            for node in part.function
            if is_weight(node)
        ]
        for id in part.devices:
            held.setdefault(devices[id], Counter()).update(tensors)
    return held


def _traffic(partitions: Sequence[Partition], devices: Mapping[int, Device]) -> dict[Device, int]:
    nbytes: dict[Device, int] = {}
    for part in partitions:
        for id in part.devices:
            nbytes[devices[id]] = nbytes.get(devices[id], 0) + part.nbytes - _weight_bytes(part)
    return nbytes
