"""The values that are worked out while importing, because a shape or a branch depends on them."""

from collections.abc import Iterable, Mapping

from glowcfg.engine import ir, reference
from glowcfg.engine.ir import Array
from glowcfg.errors import InputError, ModelError

MAX_COMPUTED_BYTES = 2**30


class ValuesNeeded(InputError):
    """The model cannot be compiled from its inputs' shapes alone."""

    def __init__(self, names: Iterable[str], node: str) -> None:
        self.names = tuple(names)
        inputs = f"input{'s' * (len(self.names) > 1)} " + ", ".join(f"'{name}'" for name in self.names)
        super().__init__(
            f"node '{node}' takes a shape or a branch from the values of {inputs}, "
            "so the model can only be compiled once those are given. Give them with --inputs FILE.npz."
        )


def require_affordable(type: ir.Type) -> None:
    if type.nbytes > MAX_COMPUTED_BYTES:
        raise ModelError(
            f"it needs a {type} tensor of {type.nbytes:,} bytes at compile time, "
            f"where the limit is {MAX_COMPUTED_BYTES:,}"
        )


class KnownValues:
    """Evaluates nodes on demand, and remembers which of the model's inputs that took."""

    def __init__(self, inputs: Mapping[str, Array]) -> None:
        self.deciding: set[str] = set()
        self._inputs = inputs
        self._arrays: dict[ir.Node, Array] = {}

    def of(self, node: ir.Node, asker: str) -> Array:
        if isinstance(node, ir.Constant):
            return node.array
        order = ir.post_order([node], skip=self._arrays.__contains__)
        inputs = [each for each in order if isinstance(each, ir.Placeholder)]
        if missing := [each.name for each in inputs if each.name not in self._inputs]:
            raise ValuesNeeded(missing, asker)
        self.deciding.update(each.name for each in inputs)
        for each in order:
            if isinstance(each, ir.Placeholder):
                # A copy, as a constant may come to view it, and the caller is free to change its own.
                self._arrays[each] = self._inputs[each.name].copy()
                continue
            if not isinstance(each, ir.Constant):
                require_affordable(each.type)
            self._arrays[each] = reference.evaluate(each, *map(self._arrays.__getitem__, each.operands))
        return self._arrays[node]
