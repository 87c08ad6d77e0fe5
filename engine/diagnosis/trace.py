"""A copy of the configured graph that knows where each of the model's tensors went.

It is compiled in just the way that a run's is. The network that `run` uses is never tapped, so looking inside
cannot change its answer.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.diagnosis.baseline import Baseline
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.partition import Dag
from glowcfg.engine.reference.quantization import real, stored
from glowcfg.engine.runtime import ModelProgram
from glowcfg.engine.runtime.compiling.compilation import Observer
from glowcfg.engine.runtime.planner import Planner
from glowcfg.engine.runtime.script_runner import run_script
from glowcfg.engine.symbolic import NO_SIZES, Valuation

#: Passes move these about or cancel them, and they are cheap to apply again to what is left.
_WRAPPERS = (ir.ConvertTo, ir.Quantize, ir.Dequantize, ir.Reshape, ir.Transpose, ir.Slice, ir.Clip)
_MAX_WRAPPERS = 5


class Probe(NamedTuple):
    """A tensor of the model is `core`, a node of the configured graph, with `wrappers` applied in turn."""

    core: Node
    wrappers: tuple[Node, ...]


class _Follower(Observer):
    """Follows the model's tensors, by their names, through every replacement that a compile makes."""

    def __init__(self, tensors: Sequence[Node]) -> None:
        self._tensors = tensors
        self.stands_for: defaultdict[Node, dict[Node, tuple[Node, ...]]] = defaultdict(dict)

    def imported(self, function: ir.Function) -> None:
        self.stands_for.clear()
        for tensor in self._tensors:
            if (twin := function.find(tensor.name)) and twin.origins == tensor.origins:
                self._record(tensor, twin, ())
        function.listeners.append(self._follow)

    def cut(self, function: ir.Function, dag: Dag) -> None:
        for part in (each.function for each in dag.partitions if each.function is not function):
            part.listeners.append(self._follow)
            for node in part:
                if (original := function.find(node.name)) and original is not node:
                    self.stands_for[node] = dict(self.stands_for.get(original, {}))

    def _follow(self, old: Node, new: Node) -> None:
        for tensor, wrappers in self.stands_for.pop(old, {}).items():
            self._record(tensor, new, wrappers)

    def _record(self, tensor: Node, node: Node, wrappers: tuple[Node, ...]) -> None:
        while len(wrappers) <= _MAX_WRAPPERS:
            known = self.stands_for[node].get(tensor)
            if known is None or len(wrappers) < len(known):
                self.stands_for[node][tensor] = wrappers
            if not isinstance(node, _WRAPPERS):
                return
            node, wrappers = node.input, (node, *wrappers)


def _joined(dag: Dag, sizes: Valuation) -> dict[Node, Node]:
    """A copy of each node at these sizes. One partition's copies read another's directly."""
    copies: dict[Node, Node] = {}
    ends: dict[str, Node] = {}  # the model's inputs, and the values that cross between partitions
    for function in (each.function for each in dag.partitions):
        for node in function.inputs:
            copies[node] = ends.setdefault(node.name, ir.at_sizes(node, sizes))
        copies = ir.copies_at_sizes(function.saves, sizes, copies)
        ends |= {
            save.output.name: copies[save.input] for save in function.saves if save.output.name in dag.links
        }
    return copies


class Trace:
    def __init__(self, program: ModelProgram, inputs: Mapping[str, Array]) -> None:
        self.baseline, self.config = Baseline(program.model, inputs), program.config
        # Of a mixed host's devices, a CPU or an Interpreter is the one that can run every node.
        self._backend = max(program.compiler.backends.values(), key=lambda each: each.kind.shares_memory)
        self._given: dict[Node, Array] = {}
        self._found: dict[Node, Probe] = {}
        script = program.script
        if script and not script.has_loops:
            run_script(
                script,
                inputs,
                lambda part, given: self._run(program.planners[part], given),
                program.loop_limits,
            )
        else:  # only an unrolled loop has a node for each trip's tensors
            self._add(program.planner, inputs)
        #: The model's tensors that the configured graph still computes, in the model's order.
        self.probes = {
            tensor: probe
            for tensor in self.baseline.tensors
            if (probe := self._found.get(tensor)) and not self._lost_its_negatives(tensor, probe)
        }

    def _add(self, planner: Planner, inputs: Mapping[str, Array]) -> list[ir.Save]:
        """Compiles the model, or one part of it, and finds its probes. Gives the Saves of its outputs."""
        follower, found = _Follower(self.baseline.tensors), self._found
        types = {name: ir.Type.of(array) for name, array in inputs.items()}
        compiled, _, sizes = planner.lower(types, inputs, follower)
        copies = _joined(compiled.dag, sizes)
        nodes = list(dict.fromkeys(copies.values()))
        for node in nodes:
            if isinstance(node, ir.Placeholder):
                self._given[node] = reference.from_host(node, inputs[node.name])
        for node, copy in copies.items():
            for tensor, wrappers in follower.stands_for.get(node, {}).items():
                is_alike = sizes.of((wrappers[-1] if wrappers else node).dims) == tensor.dims
                if is_alike and (tensor not in found or len(wrappers) < len(found[tensor].wrappers)):
                    found[tensor] = Probe(copy, tuple(ir.at_sizes(each, sizes) for each in wrappers))
        return [each for each in nodes if isinstance(each, ir.Save) and each.output.name in compiled.outputs]

    def _run(self, planner: Planner, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The parts after this one are compiled for what it really gives."""
        saves = self._add(planner, inputs)
        values = self.values([save.input for save in saves])
        return {save.output.name: reference.to_host(save.output, values[save.input]) for save in saves}

    def _lost_its_negatives(self, tensor: Node, probe: Probe) -> bool:
        """A quantized result takes the range of the Relu or Clip after it, and is right only after that."""
        held = probe.core, *probe.core.operands, *probe.wrappers
        users = self.baseline.function.users(tensor)
        return any(node.type.kind.is_quantized for node in held) and all(
            isinstance(user, ir.Relu | ir.Clip) for user in users
        )

    def tensors(self, wanted: Collection[Node]) -> dict[Node, Array]:
        """What the configured graph makes of these tensors of the model."""
        cores = self.values([self.probes[tensor].core for tensor in wanted])
        values = {}
        for tensor in wanted:
            node, wrappers = self.probes[tensor]
            value = cores[node]
            for wrapper in wrappers:
                node = wrapper.with_operands(node)
                value = reference.evaluate(node, value)
            with np.errstate(all="ignore"):
                values[tensor] = (
                    value if node.type == tensor.type else stored(real(value, node.type), tensor.type)
                )
        return values

    def values(self, nodes: Collection[Node]) -> dict[Node, Array]:
        """The values of nodes of the configured graph, from the device's own kernels where it can."""
        given = self._given
        values = {node: given[node] for node in nodes if node in given}
        if wanted := [node for node in dict.fromkeys(nodes) if node not in values]:
            try:
                results = self._on_device(wanted, given)
            except ir.GraphError:  # the device does not hand out a tensor of that type
                results = reference.evaluate_graph(wanted, given)
            values.update(zip(wanted, results, strict=True))
        return values

    def _on_device(self, wanted: Sequence[Node], given: Mapping[Node, Array]) -> list[Array]:
        part, copies = ir.Module().create_function("probes"), ir.copy_nodes(wanted, {})
        names = [part.save(copies[node], f"{node.name}.probe").output.name for node in wanted]
        executable = self._backend.build(part)[0](NO_SIZES)
        outputs = executable.run({node.name: given[node] for node in part.inputs})
        return [outputs[name] for name in names]
