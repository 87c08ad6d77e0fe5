"""A plan: a model for one set of input types, loaded on its devices."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends import Backend, Executable
from glowcfg.engine.ir import Array
from glowcfg.engine.partition import Partition
from glowcfg.engine.partition.units import is_weight
from glowcfg.engine.runtime.compilation import Compiler, Partitioned
from glowcfg.engine.runtime.devices import Device
from glowcfg.engine.runtime.lookups import Lookup
from glowcfg.engine.runtime.transfers import Routes, Transfers

#: Beyond this much modelled time, a partition may keep a real processor from Ctrl-C for noticeably long.
_LONG_SECONDS = 0.005


@dataclass(eq=False)
class Stage:
    """A partition, as running it needs it."""

    name: str
    inputs: Sequence[ir.Placeholder]
    outputs: Sequence[ir.Placeholder]
    seconds: float  # modelled
    timeout_ms: int
    partial: frozenset[str]  # the inputs that it takes without padding
    executables: dict[Device, Executable] = field(default_factory=dict)
    followers: list["Stage"] = field(default_factory=list)
    awaited: int = 0  # how many stages it follows

    @classmethod
    def of(cls, part: Partition, backend: Backend) -> "Stage":
        function, key = part.function, part.kind.timeout_flag
        if timeout_ms := int(str(backend.config[key])) if key else 0:
            backend.journal.acted(key, f"limited each run on {part.kind.name} devices to {timeout_ms:,} ms")
        partial = frozenset(node.name for node in function.inputs if backend.takes_partial(function, node))
        outputs = [save.output for save in function.saves]
        return cls(part.name, function.inputs, outputs, part.seconds, timeout_ms, partial)

    @property
    def is_long(self) -> bool:
        return self.seconds > _LONG_SECONDS


class Plan:
    """It has no executables if provisioning was skipped."""

    def __init__(self, partitioned: Partitioned, compiler: Compiler, lookups: Sequence[Lookup]) -> None:
        dag, devices = partitioned.dag, {device.id: device for device in compiler.backends}
        self.name, self.links, self.instances, self.lookups = dag.name, dag.links, dag.instances, lookups
        self.inputs, self.outputs, self.passes = partitioned.inputs, partitioned.outputs, partitioned.passes
        self.stages = [Stage.of(part, compiler.backends[devices[part.devices[0]]]) for part in dag.partitions]
        self.summary = _summary(partitioned, self.stages)
        self.footprint = _footprint(dag.partitions, devices)
        self.routes = Routes(compiler.backends if dag.links else {}, compiler.config, compiler.journal)
        self.copies = self._planned_copies([devices[part.devices[0]] for part in dag.partitions])
        self.observer = partitioned.observer
        self.kept: Partitioned | None = None
        self.static: dict[str, Array] = {}
        #: Runs the whole plan, where one call on the caller's thread is all that it takes.
        self.direct: Callable[[Mapping[str, Array]], dict[str, Array]] | None = None
        self.device = devices[dag.partitions[0].devices[0]]  # the one that `direct` runs on
        self.last_used = 0
        #: The name, type and shape of each input, unless the plan holds only for certain values.
        self.signature: Sequence[tuple[str, np.dtype[Any], ir.Dims]] | None = None
        self._link()

    def load(self, compiled: Sequence[dict[Device, Executable]]) -> None:
        for stage, executables in zip(self.stages, compiled, strict=True):
            stage.executables = executables
        [stage, *others], device = self.stages, self.device
        is_alone = not others and len(stage.executables) == 1 and not stage.is_long
        is_plain = not (
            self.observer or any(each.host_type or each.static for each in (*stage.inputs, *stage.outputs))
        )
        is_in_order = [each.name for each in stage.outputs] == list(self.outputs)
        if (
            is_alone
            and is_plain
            and is_in_order
            and device.kind.shares_memory
            and not device.description.run_seconds
        ):
            self.direct = stage.executables[device].run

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

    def _planned_copies(self, devices: Sequence[Device]) -> dict[str, dict[str, int]]:
        """What a run would copy, on the first device of each partition."""
        transfers = Transfers[ir.Type](self.routes, lambda tensor, rows: (tensor, tensor.nbytes))
        for stage, device in zip(self.stages, devices, strict=True):
            for node in stage.inputs:
                if node.name in self.links:
                    transfers.fetch(node.name, device)
                elif not node.static:
                    transfers.send(node.name, node.type, device)
            for node in stage.outputs:
                if node.name in self.links:
                    transfers.leave(node.name, node.type, device)
                else:
                    transfers.receive(node.name, node.type, device)
        return transfers.counts


def _summary(partitioned: Partitioned, stages: Sequence[Stage]) -> dict[str, Any]:
    """For the report, before backends fuse anything. The Saves between partitions are not the model's."""
    dag = partitioned.dag
    counts = [part.function.count_kinds() for part in dag.partitions]
    nodes = sum(counts, Counter[str]()) - Counter(Save=len(dag.links))
    partitions = [
        {
            "name": part.name,
            "backend": part.kind.name,
            "devices": list(part.devices),
            "bytes": part.nbytes,
            "weight_bytes": sum(node.type.nbytes for node in part.function if is_weight(node)),
            "nodes": dict(sorted(kinds.items())),
            "cores": part.hints.cores,
            "modelled_ms": stage.seconds * 1000,
        }
        for part, stage, kinds in zip(dag.partitions, stages, counts, strict=True)
    ]
    return {
        "nodes": dict(sorted(nodes.items())),
        "partitions": partitions,
        "scheme": dag.scheme,
        "notes": dag.notes,
    }


def _footprint(
    partitions: Sequence[Partition], devices: Mapping[int, Device]
) -> dict[Device, Counter[tuple[Hashable, int]]]:
    """The tensors on each device, as an identity and a size. Plans for other shapes share the weights."""
    footprint: dict[Device, Counter[tuple[Hashable, int]]] = {}
    for part in partitions:
        weights = [node for node in part.function if is_weight(node)]
        tensors: list[tuple[Hashable, int]] = [
            (node.payload.key if isinstance(node, ir.Constant) else node.name, node.type.nbytes)
            for node in weights
        ]
        tensors.append((object(), part.nbytes - sum(nbytes for _, nbytes in tensors)))
        for id in part.devices:
            footprint.setdefault(devices[id], Counter()).update(tensors)
    return footprint
