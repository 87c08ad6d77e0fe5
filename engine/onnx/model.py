"""A loaded model, which gives a function for each set of input shapes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from glowcfg.engine import ir
from glowcfg.engine.ir import Array, TensorSpec
from glowcfg.engine.onnx.graph import Graph
from glowcfg.engine.onnx.importer import Importer
from glowcfg.engine.onnx.operators.bags import recognise_bags
from glowcfg.errors import InputError, ModelError


class Imported(NamedTuple):
    function: ir.Function
    deciding: tuple[str, ...]  # the function holds only for these inputs' present values


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    metadata: dict[str, str]
    #: The file or address that it came from, with no revision; None for a message.
    source: Path | str | None = field(default=None, kw_only=True)

    @property
    def static(self) -> list[str]:
        """The inputs that are bound once, as weights."""
        return []

    def import_function(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Imported:
        """A fresh function, in a module of its own. Imports share the weights' payloads.

        An optional input that `types` leaves out takes the model's default. `values` holds as many of the
        inputs' values as are at hand; `ValuesNeeded` is raised if a shape depends on another.
        """
        raise NotImplementedError

    def discard_weights(self) -> None:
        """For a model that is not imported again. Its weights may be keeping their packed forms alive."""


@dataclass(frozen=True, eq=False)
class StandardModel(Model):
    graph: Graph

    def discard_weights(self) -> None:
        self.graph.weights.clear()

    def import_function(self, types: Mapping[str, ir.Type], values: Mapping[str, Array]) -> Imported:
        for name, spec in self.inputs.items():
            if name not in types and not spec.optional:
                raise InputError(f"input '{name}' is missing; expected {spec}")
        function = ir.Module().create_function(self.name)
        inputs = {name: ir.Placeholder(types[name]).named(name) for name in self.inputs if name in types}
        for placeholder in inputs.values():
            function.add(placeholder)
        importer = Importer(values)
        try:
            results = dict(zip(self.graph.outputs, importer.run_main(self.graph, inputs), strict=True))
        except ModelError as error:
            if clash := _clash(self.inputs, types):
                raise InputError(f"{clash} With these sizes, {error}") from None
            raise
        for name, result in results.items():
            if not isinstance(result, ir.Node):
                raise ModelError(f"output '{name}' is not a tensor")
            function.save(result, name)
        recognise_bags(function)
        return Imported(function, tuple(name for name in inputs if name in importer.known.deciding))


def _clash(specs: Mapping[str, TensorSpec], types: Mapping[str, ir.Type]) -> str | None:
    """Says which symbol has two sizes. That is the likely cause if a node then fails."""
    bound: dict[str, tuple[int, str]] = {}
    for name in (name for name in specs if name in types):
        for size, symbol in zip(types[name].dims, specs[name].dims or (), strict=False):
            if not isinstance(symbol, str):
                continue
            first_size, first_input = bound.setdefault(symbol, (size, name))
            if size != first_size:
                return (
                    f"input '{name}' has shape {list(types[name].dims)}; expected {specs[name]}, "
                    f"where {symbol} is {first_size} as in input '{first_input}'."
                )
    return None
