"""A copy of the configured graph that knows where each of the model's tensors went.

The network that `run` uses is never tapped, so looking inside cannot change its answer.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glowcfg.engine import ir, reference
from glowcfg.engine.backends import Backend
from glowcfg.engine.diagnosis.baseline import Baseline, bound, imported
from glowcfg.engine.ir import Array, Node
from glowcfg.engine.onnx import Model
from glowcfg.engine.passes import optimize, specialize
from glowcfg.engine.precision import Precision
from glowcfg.engine.reference.quantization import real, stored

#: Passes move these about or cancel them, and they are cheap to apply again to what is left.
_WRAPPERS = (ir.ConvertTo, ir.Quantize, ir.Dequantize, ir.Reshape, ir.Transpose, ir.Slice, ir.Clip)
_MAX_WRAPPERS = 5


class Probe(NamedTuple):
    """A tensor of the model is `core`, a node of the configured graph, with `wrappers` applied in turn."""

    core: Node
    wrappers: tuple[Node, ...]


class Trace:
    def __init__(self, model: Model, inputs: Mapping[str, Array], backend: Backend) -> None:
        self.baseline, self.config = Baseline(model, inputs), backend.config
        self._backend, self._inputs = backend, inputs
        self._function = function = imported(model, inputs)
        self._stands_for: defaultdict[Node, dict[Node, tuple[Node, ...]]] = defaultdict(dict)
        for tensor in (tensors := self.baseline.tensors):
            if twin := function.find(tensor.name):
                self._record(tensor, twin, ())
        function.listeners.append(self._follow)

        config, journal = backend.config, backend.journal
        conversion = Precision(model, config, journal).begin(function, backend.target)
        optimize(function, config, backend.target, journal, precision=conversion.settle)
        backend.transform(function)
        conversion.finish()

        found: dict[Node, Probe] = {}
        for node in ir.post_order(function.saves):
            for tensor, wrappers in self._stands_for.get(node, {}).items():
                if tensor not in found or len(wrappers) < len(found[tensor].wrappers):
                    found[tensor] = Probe(node, wrappers)
        #: The model's tensors that the configured graph still computes, in the model's order.
        self.probes = {
            tensor: found[tensor]
            for tensor in tensors
            if tensor in found and not self._lost_its_negatives(tensor, found[tensor])
        }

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
        given = bound(self._function, self._inputs)
        values = {node: given[node] for node in nodes if node in given}
        if wanted := [node for node in dict.fromkeys(nodes) if node not in values]:
            try:
                results = self._on_device(wanted, given)
            except ir.GraphError:  # the device does not hand out a tensor of that type
                results = reference.evaluate_graph(wanted, given)
            values.update(zip(wanted, results, strict=True))
        return values

    def _on_device(self, wanted: Sequence[Node], given: Mapping[Node, Array]) -> list[Array]:
        backend, part = self._backend, ir.Module().create_function(self._function.name)
        copies: dict[Node, Node] = {}
        for node in ir.post_order(wanted):
            copies[node] = node
            if not isinstance(node, ir.Storage):
                operands = (copies[operand] for operand in node.operands)
                copies[node] = node.with_operands(*operands).named(node.name, node.origins)
        names = [part.save(copies[node], f"{node.name}.probe").output.name for node in wanted]
        specialize(part, backend.config, backend.target, backend.journal)
        outputs = backend.compile(part).run({node.name: given[node] for node in part.inputs})
        return [outputs[name] for name in names]

    def _follow(self, old: Node, new: Node) -> None:
        for tensor, wrappers in self._stands_for.pop(old, {}).items():
            self._record(tensor, new, wrappers)

    def _record(self, tensor: Node, node: Node, wrappers: tuple[Node, ...]) -> None:
        while len(wrappers) <= _MAX_WRAPPERS:
            known = self._stands_for[node].get(tensor)
            if known is None or len(wrappers) < len(known):
                self._stands_for[node][tensor] = wrappers
            if not isinstance(node, _WRAPPERS):
                return
            node, wrappers = node.input, (node, *wrappers)
