"""The names that a profile gives to values, which hold for any input shape, pipeline and backend."""

from collections.abc import Collection, Mapping

from glowcfg.engine import ir
from glowcfg.engine.ir import Node

_REORDERING = (ir.Reshape, ir.Transpose, ir.Broadcast, ir.Tile)  # these have just their operand's values


def name_tensors(function: ir.Function) -> dict[Node, str]:
    """Names for the float32 values of a newly imported function that depend on its inputs.

    A model's node gives `NODE:0`. If it takes several steps, the others are `NODE/KIND:0`.
    """
    varying: dict[Node, None] = dict.fromkeys(function.inputs)
    for node in function.in_order():
        if any(operand in varying for operand in node.operands):
            varying[node] = None
    skipped = (*_REORDERING, ir.Save, ir.MultiResult)
    nodes = [
        node for node in varying if node.type.kind is ir.ElemKind.FLOAT and not isinstance(node, skipped)
    ]
    by_rank = sorted(nodes, key=lambda node: isinstance(node, ir.Computation))
    main_kinds = {_owner(node): node.kind for node in by_rank}
    names = {}
    for node in nodes:
        step = "" if main_kinds[_owner(node)] == node.kind else f"/{node.kind}"
        names[node] = f"{_owner(node)}{step}:{node.index if isinstance(node, ir.Result) else 0}"
    return names


def _owner(node: Node) -> str:
    return node.name if isinstance(node, ir.Placeholder) or not node.origins else node.origins[0]


def _beneath_reordering(node: Node) -> Node:
    while isinstance(node, _REORDERING):
        node = node.input
    return node


class TensorNames:
    """Follows the names as passes replace each value by an equal one."""

    def __init__(
        self, function: ir.Function, inputs: Mapping[str, str] | None = None, profiled: Collection[str] = ()
    ) -> None:
        """A part of a model starts at tensors that nodes made. `inputs` names those that have a name."""
        self._names = name_tensors(function)
        for loop in function.of_kind(ir.Recurrence):
            self._name_as_unrolled(_owner(loop), profiled)
        if inputs is not None:
            for node in function.inputs:
                if self._names.pop(node, None) and node.name in inputs:
                    self._names[node] = inputs[node.name]
        function.listeners.append(self.pass_on)

    def _name_as_unrolled(self, cell: str, profiled: Collection[str]) -> None:
        """A profile is of the unrolled cell, so only it tells which kind of step has the cell's name."""
        for node in [each for each in self._names if _owner(each) == cell]:
            del self._names[node]
            step = node
            if isinstance(node, ir.Result) and isinstance(node.source, ir.Recurrence):
                step = node.source.body.nodes[node.index]
            if (name := f"{cell}/{step.kind}:0") in profiled:
                self._names[node] = name
            elif step is not node:
                self._names[node] = f"{cell}:0"

    def keep_only(self, names: Collection[str]) -> None:
        self._names = {node: name for node, name in self._names.items() if name in names}

    def of(self, node: Node) -> str | None:
        """The name of a tensor among whose values are all those of `node`."""
        return self._names.get(_beneath_reordering(node))

    def pass_on(self, old: Node, new: Node) -> None:
        if name := self.of(old):
            heirs = [_beneath_reordering(new)]
            for heir in heirs:
                if heir not in self._names:
                    self._names[heir] = name
                    heirs += map(_beneath_reordering, heir.inputs if isinstance(heir, ir.Concat) else ())
