"""The values that are worked out while importing, because a shape or a branch depends on them."""

from collections.abc import Iterable, Mapping

import numpy as np

from glowcfg.engine import ir, reference, symbolic
from glowcfg.engine.ir import Array
from glowcfg.engine.onnx import shape_arithmetic
from glowcfg.engine.onnx.shape_arithmetic import Numbers
from glowcfg.errors import InputError, ModelError

MAX_COMPUTED_BYTES = 2**30


class ValuesNeeded(InputError):
    """The model cannot be compiled from its inputs' shapes alone."""

    def __init__(self, names: Iterable[str], node: str) -> None:
        self.names = tuple(names)
        noun = "inputs" if len(self.names) > 1 else "input"
        inputs = f"{noun} " + ", ".join(f"'{name}'" for name in self.names)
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
        self._numbers: dict[ir.Node, Numbers | None] = {}

    def numbers(self, node: ir.Node, asker: str) -> Numbers:
        """The elements in row-major order. Those that follow from sizes that vary, vary too."""
        numbers = None if isinstance(node, ir.Constant) else self.formulas(node)
        return self.of(node, asker).ravel().tolist() if numbers is None else numbers

    def formulas(self, node: ir.Node) -> Numbers | None:
        """As `numbers`, but None if it would take more than arithmetic on shapes."""
        for each in ir.post_order(
            [node], skip=lambda each: each in self._numbers or not shape_arithmetic.is_small(each)
        ):
            self._numbers[each] = self._formulas(each)
        return self._numbers.get(node)

    def _formulas(self, node: ir.Node) -> Numbers | None:
        if isinstance(node, ir.Placeholder):
            if node.type.kind.is_float or node.name not in self._inputs:
                return None
            self.deciding.add(node.name)
            values = enumerate(self._inputs[node.name].ravel().tolist())
            return [symbolic.read(symbolic.Element(node.name, at), int(value)) for at, value in values]
        if isinstance(node, ir.MultiResult):
            return None
        operands = [numbers for each in node.operands if (numbers := self._numbers.get(each)) is not None]
        if len(operands) < len(node.operands):
            return None
        if symbolic.varies(*map(tuple, operands), *node.attributes.values()):
            return shape_arithmetic.evaluate(node, operands)
        arrays = [
            np.array(symbolic.fixed(tuple(numbers)), each.type.dtype).reshape(each.dims)
            for numbers, each in zip(operands, node.operands, strict=True)
        ]
        return list(reference.evaluate(node, *arrays).ravel().tolist())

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
                self._fix(each)
                # A copy, as a constant may come to view it, and the caller is free to change its own.
                self._arrays[each] = self._inputs[each.name].copy()
                continue
            if not isinstance(each, ir.Constant):
                require_affordable(each.type)
            self._arrays[each] = reference.evaluate(each, *map(self._arrays.__getitem__, each.operands))
        return self._arrays[node]

    def _fix(self, input: ir.Placeholder) -> None:
        """From now on, the function holds only for this input's present shape and values."""
        symbolic.fixed(input.dims)
        source = symbolic.Contents(input.name)
        symbolic.read(source, symbolic.number_at(source, {}, self._inputs), is_fixed=True)
