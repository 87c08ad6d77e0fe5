"""What the emulated accelerators share: a table of operators, lowering down to it, and the C kernels."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import ClassVar, TypeAlias

from glowcfg.engine import ir
from glowcfg.engine.backends.backend import DeviceBackend, Executable
from glowcfg.engine.backends.cpu import CpuBackend
from glowcfg.engine.backends.expansions import EXPAND
from glowcfg.engine.flags import GlowConfig
from glowcfg.engine.ir import ElemKind, Node
from glowcfg.engine.journal import Journal
from glowcfg.engine.passes import PassRun, Target
from glowcfg.engine.passes.driver import PASSES, Context
from glowcfg.engine.passes.names import LOWER
from glowcfg.engine.symbolic import NO_SIZES

Operators: TypeAlias = Mapping[type[Node], Collection[ElemKind]]
"""For each kind of node that a device has, the element kinds that its data may be."""

USE_A_CPU = "Set onnxifi.backend_name=CPU, or list a CPU device too in runtime.device_file."


def operators(*rows: tuple[Collection[ElemKind], str]) -> Operators:
    """A table, from rows of element kinds and the names of the node kinds that take them."""
    return {ir.KINDS[name]: kinds for kinds, names in rows for name in names.split()}


def data_of(node: Node) -> Node:
    """The operand whose element kind is the one that a table of operators lists."""
    return node.lhs if isinstance(node, ir.Select) else next(iter(node.operands), node)


def element_name(kind: ElemKind) -> str:
    return kind.dtype.name if kind is ElemKind.of(kind.dtype) else kind.value


def _stand_in(node: Node) -> Node:
    return ir.Placeholder(node.type) if node.operands else node.with_operands()


class Accelerator(DeviceBackend):
    operators: ClassVar[Operators]
    element_kinds: ClassVar[Collection[ElemKind]]

    def objection(self, node: Node) -> str | None:
        """Why the device has no operator for the node just as it is, with the likely fix."""
        if isinstance(node, ir.Storage):
            return None  # the node that reads it is the one to name
        for tensor in (node, *node.operands):
            if (kind := tensor.type.kind) not in self.element_kinds:
                fix = "Set fp16.convert_to_fp16=false." if self._made_half(kind) else USE_A_CPU
                return f"it has no {element_name(kind)} tensors. {fix}"
        if isinstance(node, ir.Result):
            return None
        if (allowed := self.operators.get(type(node))) is None:
            return f"it has no {node.kind} operator. {USE_A_CPU}"
        if (kind := data_of(node).type.kind) in allowed:
            return None
        fix = USE_A_CPU
        if kind is ElemKind.FLOAT and ElemKind.FLOAT16 in allowed:
            fix = "Set fp16=clip, and leave the node out of fp16.keep_fp32."
        choices = ", ".join(map(element_name, allowed))
        return f"its {node.kind} takes {choices}, not {element_name(kind)}. {fix}"

    def _made_half(self, kind: ElemKind) -> bool:
        return kind is ElemKind.FLOAT16 and self.config.fp16.convert_to_fp16

    def lacks(self, node: Node) -> bool:
        """Whether the device has no such operator at any precision, and Glow has a lowering for it."""
        lowered = (kinds for kinds, _ in PASSES[LOWER].rules)
        return type(node) not in self.operators and any(isinstance(node, kinds) for kinds in lowered)

    def needs_lowering(self, node: Node) -> bool:
        """Whether to express the node by other kinds, once its precision is settled."""
        # No lowering helps a tensor that the device cannot hold, and Tile's would lead back to Tile.
        can_hold = all(each.type.kind in self.element_kinds for each in (node, *node.operands))
        return can_hold and not isinstance(node, ir.Tile) and self.objection(node) is not None

    def why_unsupported(self, node: Node) -> str | None:
        """A node counts as supported if all that `transform` would lower it to is."""
        reason = self.objection(node)
        if not reason or self.runs_if_lowered(node, self.needs_lowering):
            return None
        return self.explained(node, reason)

    def explained(self, node: Node, objection: str) -> str:
        """What to tell the user of an objection that stands."""
        return objection

    def runs_if_lowered(self, node: Node, lowers: Callable[[Node], bool]) -> bool:
        if isinstance(node, ir.Save | ir.Result | ir.MultiResult):
            return False
        trial = ir.Module().create_function("trial")
        trial.save(node.with_operands(*map(_stand_in, node.operands)), "result")
        self.lower(trial, lowers)
        return not any(map(self.objection, trial))

    def check(self, function: ir.Function) -> None:
        for node in function.in_order():
            if reason := self.objection(node):
                reason = self.explained(node, reason)
                raise ir.GraphError(f"the {self.kind.name} device cannot run {node.label}: {reason}")

    def transform(self, function: ir.Function, *, parallelize: bool = True) -> list[PassRun]:
        return [self.lower(function, self.needs_lowering)]

    def lower(self, function: ir.Function, lowers: Callable[[Node], bool]) -> PassRun:
        """Lowers the nodes that `lowers` picks, and then those among what they became."""
        return self.apply(function, [LOWER, EXPAND], lowers)

    def apply(
        self,
        function: ir.Function,
        passes: Sequence[str],
        lowers: Callable[[Node], bool] = lambda node: False,
    ) -> PassRun:
        """Runs passes until they change nothing. No pipeline flag stops them, as the device needs them."""
        context = Context(function, self.config, Journal(), Target(self.kind.name, lowers))
        before, started, fired = function.count_kinds().total(), time.perf_counter(), Counter[str]()
        while progress := sum((PASSES[name].run(context) for name in passes), Counter[str]()):
            fired += progress
        after, seconds = function.count_kinds().total(), time.perf_counter() - started
        return PassRun(passes[0], self.kind.name, 0, dict(fired), before, after, seconds)

    def on_kernels(self, function: ir.Function, cores: int = 0) -> Executable:
        """Compiles a private function for the C kernels. No pipeline flag reaches this emulation.

        Each of the device's `cores` is a thread, as far as the processor has them. 0 takes them all.
        """
        kernels = CpuBackend(GlowConfig({}), self.journal, self.processor.limited_to(cores))
        PASSES[LOWER].run(Context(function, kernels.config, Journal(), kernels.target))
        return kernels.build(function)[0](NO_SIZES)
